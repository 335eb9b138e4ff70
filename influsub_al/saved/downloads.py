"""Fetches what a row's URL points to. Whoever can add a row chooses these URLs, so they are not trusted."""

import ipaddress
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname, urlopen

import httpx

from influsub_al.errors import InputError

MAX_BYTES = 50_000_000
MAX_SECONDS = 20
MAX_REDIRECTS = 5
AT_ONCE = 4


class FileProblem(InputError):
    """One file cannot be had. The others can."""


class Fetcher:
    def __init__(self, *, private: bool = False, files: str | None = None) -> None:
        self.private = private
        self.files = Path(files).resolve() if files else None
        # Connections are pooled by address, so a kept one could carry another host's request unverified.
        self._http = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))

    def __call__(self, locations: list[str]) -> list[bytes | InputError]:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            return list(threads.map(self._content_or_problem, locations))

    def _content_or_problem(self, location: str) -> bytes | InputError:
        try:
            return self._fetch(location.strip())
        except FileProblem as problem:
            return problem
        except InputError:
            raise  # an outage, which is no fault of this file
        except Exception as error:
            # The error's own text can quote the URL, and a signed URL is a secret.
            return FileProblem(f"it could not be read ({type(error).__name__})")

    def _fetch(self, location: str) -> bytes:
        scheme = urlsplit(location[:100]).scheme
        if scheme == "data":
            _check_size(len(location) * 3 // 4)
            with urlopen(location) as inline:
                return bytes(inline.read())
        if scheme in ("http", "https"):
            return self._download(httpx.URL(location))
        return self._read_file(url2pathname(urlsplit(location).path) if scheme == "file" else location)

    def _read_file(self, name: str) -> bytes:
        if self.files is None:
            raise FileProblem("it is not a web address, and local files need --allow-files FOLDER")
        path = (self.files / name).resolve()
        if not path.is_relative_to(self.files) or not path.is_file():
            raise FileProblem("it is not a file inside the --allow-files folder")
        _check_size(path.stat().st_size)
        return path.read_bytes()

    def _download(self, url: httpx.URL) -> bytes:
        asked, deadline = [url], time.monotonic() + MAX_SECONDS
        while len(asked) <= MAX_REDIRECTS + 1:
            started = time.monotonic()
            reply = self._open(asked)
            deadline += time.monotonic() - started  # each request has a time limit of its own
            try:
                if not reply.has_redirect_location:
                    return _read_body(reply, deadline)
                asked.append(asked[-1].join(reply.headers["location"]))
            finally:
                reply.close()
        raise FileProblem(f"it redirects more than {MAX_REDIRECTS} times")

    def _open(self, asked: list[httpx.URL]) -> httpx.Response:
        """The last of these addresses, to which the others have redirected."""
        return self._get(asked[-1], private=self.private)

    def _get(self, url: httpx.URL, *, private: bool) -> httpx.Response:
        # Connect to the address that was checked: a second look-up could give another.
        request = httpx.Request(
            "GET",
            url.copy_with(host=_address(url, private=private)),
            headers={"Host": url.netloc.decode(), "User-Agent": "influsub-al"},
            extensions={"sni_hostname": url.raw_host.decode(), "timeout": httpx.Timeout(10).as_dict()},
        )
        return self._http.send(request, stream=True)


def _address(url: httpx.URL, *, private: bool) -> str:
    found = socket.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    addresses = sorted((ipaddress.ip_address(entry[4][0]) for entry in found), key=lambda ip: ip.version)
    unwrapped = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
    if not private and not all(address.is_global for address in unwrapped):
        raise FileProblem(f"{url.host} is a private address, which needs --allow-private-urls")
    return str(addresses[0])


def _read_body(reply: httpx.Response, deadline: float) -> bytes:
    if not reply.is_success:
        raise FileProblem(f"its server answered {reply.status_code}")
    _check_size(int(reply.headers.get("content-length", 0)))
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        _check_size(len(body))
        if time.monotonic() > deadline:
            raise FileProblem(f"its download takes more than {MAX_SECONDS} s")
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FileProblem(f"it is larger than {MAX_BYTES // 1_000_000} MB")
