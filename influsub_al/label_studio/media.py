"""A task's files: those that Label Studio serves or signs for, and any others."""

import base64
import re
from urllib.parse import quote, unquote, urlsplit

import httpx

from influsub_al.label_studio.api import Api, LabelStudioError, is_loopback
from influsub_al.saved.downloads import MAX_SECONDS, Fetcher, FileProblem

CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
STORAGE = r"storage-data|(tasks|projects)/\d+/(resolve|presign)"
STORAGE_PATH = re.compile(rf"/({STORAGE})/")
MEDIA_PATH = re.compile(rf"/(data|static|samples|{STORAGE})/")
LOCAL_FILE = re.compile(r"https?://[^?]*(/data/local-files/\?d=.*)", re.DOTALL)


class TaskFetcher(Fetcher):
    """Raises LabelStudioError while Label Studio itself is away."""

    def __init__(self, api: Api, *, private: bool = False, files: str | None = None) -> None:
        super().__init__(private=private, files=files)
        self.api = api

    def _fetch(self, location: str) -> bytes:
        path = self._served_as(location)
        return self._download(httpx.URL(self.api.url + path)) if path else super()._fetch(location)

    def _served_as(self, location: str) -> str | None:
        """The path at which Label Studio itself serves this file, if it does."""
        api, start = self.api, urlsplit(location[:200])
        if start.scheme in CLOUD_SCHEMES:
            encoded = base64.urlsafe_b64encode(location.encode()).decode()
            return f"/projects/{api.project}/resolve/?fileuri={encoded}"
        if location.startswith("upload/"):  # where it keeps its uploads in a bucket
            return f"/storage-data/uploaded/?filepath={quote(location)}"
        if local := LOCAL_FILE.fullmatch(location):  # under LABEL_STUDIO_HOST, a name that we need not know
            return local[1]
        sub_path = api.address.path.rstrip("/")
        prefixes = [api.link_url, api.url, sub_path, ""]
        is_same_machine = is_loopback(start.hostname or "") and is_loopback(api.address.host)
        if is_same_machine and start.port == api.address.port:  # localhost for 127.0.0.1, or the reverse
            prefixes.append(f"{start.scheme}://{start.netloc}{sub_path}")
        for prefix in prefixes:
            if location.startswith(prefix) and MEDIA_PATH.match(location, len(prefix)):
                return location[len(prefix) :]
        return None

    def _open(self, asked: list[httpx.URL]) -> httpx.Response:
        if not self._is_own(asked[-1], MEDIA_PATH):
            # Label Studio sends us to a storage only if the project's owner has set that storage up.
            is_storage = len(asked) > 1 and self._is_own(asked[-2], STORAGE_PATH)
            return self._get(asked[-1], private=self.private or is_storage)
        try:
            reply = self.api.send(
                self.api.http.build_request("GET", asked[-1], timeout=MAX_SECONDS), stream=True
            )
        except LabelStudioError:
            self.api.settings("id")  # this raises too, unless the trouble is with the one file
            raise FileProblem("Label Studio does not deliver it") from None
        if reply.status_code == 401 or reply.status_code >= 429:
            reply.close()
            self.api.settings("id")
        return reply

    def _is_own(self, url: httpx.URL, paths: re.Pattern[str]) -> bool:
        """Only these get the token: a task must not make us call the API in the user's name."""
        server = self.api.address
        prefix = server.path.rstrip("/")
        return (
            (url.scheme, url.host, url.port) == (server.scheme, server.host, server.port)
            and url.path.startswith(prefix)
            and bool(paths.match(url.path, len(prefix)))
            and ".." not in unquote(url.path).split("/")
        )
