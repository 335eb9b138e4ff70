"""Fetches what a task's URL points to. Whoever can add a task chooses these URLs, so they are not trusted."""

import base64
import ipaddress
import re
import socket
import time
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname, urlopen

import httpx

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api, LabelStudioError

MAX_BYTES = 50_000_000
MAX_SECONDS = 20
MAX_REDIRECTS = 5
CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
MEDIA_PATH = re.compile(r"/(data|storage-data|static|samples|(tasks|projects)/\d+/(resolve|presign))/")


class Fetcher:
    """Raises InputError for a bad URL or file, and LabelStudioError while Label Studio itself is away."""

    def __init__(self, api: Api | None = None, *, private: bool = False, files: str | None = None) -> None:
        self.api, self.private = api, private
        self.files = Path(files).resolve() if files else None
        # Connections are pooled by address, so a kept one could carry another host's request unverified.
        self._http = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))

    def __call__(self, location: str) -> bytes:
        try:
            return self._fetch(location.strip())
        except InputError:
            raise
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            # The error's own text can quote the URL, and a signed URL is a secret.
            raise InputError(f"it could not be read ({type(error).__name__})") from error

    def _fetch(self, location: str) -> bytes:
        scheme = urlsplit(location[:100]).scheme
        if scheme == "data":
            _check_size(len(location) * 3 // 4)
            with urlopen(location) as inline:
                return bytes(inline.read())
        if self.api and (path := _served_as(self.api, location, scheme)):
            return self._download(httpx.URL(self.api.url + path))
        if scheme in ("http", "https"):
            return self._download(httpx.URL(location))
        return self._read_file(url2pathname(urlsplit(location).path) if scheme == "file" else location)

    def _read_file(self, name: str) -> bytes:
        if self.files is None:
            raise InputError("it is not a web address, and local files need --allow-files FOLDER")
        path = (self.files / name).resolve()
        if not path.is_relative_to(self.files) or not path.is_file():
            raise InputError("it is not a file inside the --allow-files folder")
        _check_size(path.stat().st_size)
        return path.read_bytes()

    def _download(self, url: httpx.URL) -> bytes:
        deadline = time.monotonic() + MAX_SECONDS
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._open(url)
            try:
                if not reply.has_redirect_location:
                    return _read_body(reply, deadline)
                url = url.join(reply.headers["location"])
            finally:
                reply.close()
        raise InputError(f"it redirects more than {MAX_REDIRECTS} times")

    def _open(self, url: httpx.URL) -> httpx.Response:
        if self.api and _is_media_of(self.api.address, url):
            request = self.api.http.build_request(
                "GET", url, headers=self.api.authorization(), timeout=MAX_SECONDS
            )
            try:
                reply = self.api.http.send(request, stream=True)
            except httpx.ConnectError as error:
                raise self.api.unreachable(error) from None
            if reply.status_code == 401:
                reply.close()
                raise LabelStudioError("Label Studio rejected the token for a task's file.", 401)
            return reply
        # Connect to the address that was checked: a second look-up could give another.
        request = httpx.Request(
            "GET",
            url.copy_with(host=self._address(url)),
            headers={"Host": url.netloc.decode(), "User-Agent": "influsub-al"},
            extensions={"sni_hostname": url.raw_host.decode(), "timeout": httpx.Timeout(10).as_dict()},
        )
        return self._http.send(request, stream=True)

    def _address(self, url: httpx.URL) -> str:
        found = socket.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
        addresses = sorted((ipaddress.ip_address(entry[4][0]) for entry in found), key=lambda ip: ip.version)
        unwrapped = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
        if not self.private and not all(address.is_global for address in unwrapped):
            raise InputError(f"{url.host} is a private address, which needs --allow-private-urls")
        return str(addresses[0])


def _served_as(api: Api, location: str, scheme: str) -> str | None:
    """The path at which Label Studio itself serves this file, if it does."""
    if scheme in CLOUD_SCHEMES:
        return (
            f"/projects/{api.project}/resolve/?fileuri={base64.urlsafe_b64encode(location.encode()).decode()}"
        )
    if location.startswith("upload/"):  # where it keeps its uploads in a bucket
        return f"/storage-data/uploaded/?filepath={quote(location)}"
    for start in (api.link_url, api.address.path.rstrip("/"), ""):
        if location.startswith(start) and MEDIA_PATH.match(location, len(start)):
            return location[len(start) :]
    return None


def _is_media_of(server: httpx.URL, url: httpx.URL) -> bool:
    """Only these get the token: a task must not make us call the API in the user's name."""
    prefix = server.path.rstrip("/")
    return (
        (url.scheme, url.host, url.port) == (server.scheme, server.host, server.port)
        and url.path.startswith(prefix)
        and bool(MEDIA_PATH.match(url.path, len(prefix)))
        and ".." not in unquote(url.path).split("/")
    )


def _read_body(reply: httpx.Response, deadline: float) -> bytes:
    if not reply.is_success:
        raise InputError(f"its server answered {reply.status_code}")
    _check_size(int(reply.headers.get("content-length", 0)))
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        _check_size(len(body))
        if time.monotonic() > deadline:
            raise InputError(f"its download takes more than {MAX_SECONDS} s")
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES // 1_000_000} MB")
