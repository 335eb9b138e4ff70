"""Label Studio's REST API, with its tokens, paging and retries."""

import ipaddress
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from influsub_al.errors import InputError

Json = dict[str, Any]

TIMEOUT = httpx.Timeout(120, connect=5)
ATTEMPTS = 7
FIRST_DELAY, MAX_DELAY = 0.1, 60
RENEW_SECONDS = 240  # an access token lasts for 300
PAGE_SIZE = 5_000
IDS_PER_REQUEST = 300  # they travel in the URL


class LabelStudioError(InputError):
    """Label Studio did not answer (`status` is None) or refused."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def parse_url(url: str, option: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip().rstrip("/"))
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query:
        raise InputError(f"{option} must look like http://localhost:8080, with no login or query in it.")
    return parsed


def where(column: str, operator: str, value: Any, kind: str = "Number") -> Json:
    """One condition of a Data Manager filter."""
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}


class Api:
    """One project's API. Replies stay plain JSON."""

    def __init__(self, url: str, token: str, project: int = 0, link_url: str | None = None) -> None:
        self.address = parse_url(url, "--url")
        self.url = str(self.address)
        self.project = project
        self.link_url = str(parse_url(link_url, "--link-url")) if link_url else self.url
        self.server_time = 0.0  # at its last reply, by its own clock
        self._token = token.strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise InputError(
                "Set LABEL_STUDIO_API_KEY to your token, from Account & Settings in Label Studio."
            )
        local = is_loopback(self.address.host)
        # Label Studio's own server stalls a kept-alive connection for 40 ms on each reply.
        self.http = httpx.Client(
            timeout=TIMEOUT, trust_env=not local, headers={"Connection": "close"} if local else None
        )
        self._access, self._renew_at = "", 0.0

    def authorization(self) -> dict[str, str]:
        """The header for Label Studio's own host. A personal access token buys a short-lived one."""
        if self._token.count(".") != 2:
            return {"Authorization": f"Token {self._token}"}
        if time.monotonic() > self._renew_at:
            address, body = f"{self.url}/api/token/refresh/", {"refresh": self._token}
            reply = self._send_patiently(self.http.build_request("POST", address, json=body), repeatable=True)
            if not reply.is_success:
                raise self._refusal("POST", "token/refresh/", reply.status_code, _reason(reply))
            try:
                self._access, self._renew_at = reply.json()["access"], time.monotonic() + RENEW_SECONDS
            except (ValueError, KeyError, TypeError):
                raise self._not_label_studio() from None
        return {"Authorization": f"Bearer {self._access}"}

    def send(
        self, request: httpx.Request, *, repeatable: bool = True, stream: bool = False
    ) -> httpx.Response:
        """With the token. `repeatable` says that it does no harm if the request is carried out twice."""
        for _ in range(2):
            request.headers.update(self.authorization())
            reply = self._send_patiently(request, repeatable=repeatable, stream=stream)
            if reply.status_code != 401:
                break
            reply.close()
            self._renew_at = 0.0  # the server may keep its tokens for less long than usual
        return reply

    def _send_patiently(
        self, request: httpx.Request, *, repeatable: bool, stream: bool = False
    ) -> httpx.Response:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                reply = self.http.send(request, stream=stream)
            except httpx.HTTPError as error:
                was_cut = isinstance(error, httpx.ReadError | httpx.RemoteProtocolError)
                if was_cut and repeatable and attempt == 1:  # a proxy may close a connection that we reuse
                    continue
                raise self.unreachable(error) from None
            status = reply.status_code
            # On SQLite, a write that meets an annotator's fails at once, with 500.
            may_pass = status in (502, 504) or (status == 500 and request.method not in ("GET", "POST"))
            if attempt == ATTEMPTS or not (status in (429, 503) or (may_pass and repeatable)):
                break
            reply.close()
            time.sleep(min(_asked_delay(reply) or FIRST_DELAY * 2**attempt, MAX_DELAY))
        return reply

    def request(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        request = self.http.build_request(method, f"{self.url}/api/{path}", json=body, params=params)
        # A second copy of a prediction changes no order; one of a task or a webhook would be a fault.
        reply = self.send(request, repeatable=method != "POST" or "predictions" in path)
        if not reply.is_success and (method, reply.status_code) != ("DELETE", 404):
            raise self._refusal(method, path, reply.status_code, _reason(reply))
        if date := reply.headers.get("date"):
            self.server_time = parsedate_to_datetime(date).timestamp()
        try:
            return reply.json() if reply.content and reply.is_success else None
        except ValueError:
            raise self._not_label_studio() from None

    def unreachable(self, error: Exception) -> LabelStudioError:
        return LabelStudioError(f"Label Studio at {self.url} does not answer ({error}).")

    def _not_label_studio(self) -> LabelStudioError:
        return LabelStudioError(f"{self.url} does not answer like Label Studio. Give its home page as --url.")

    def _refusal(self, method: str, path: str, status: int, reason: str) -> LabelStudioError:
        if status == 401:
            message = (
                "Label Studio rejected the token in LABEL_STUDIO_API_KEY. Legacy tokens are off by default: "
                "make a Personal Access Token under Account & Settings."
            )
        elif status == 404 and path == f"projects/{self.project}/":
            message = f"Label Studio at {self.url} has no project {self.project} for this token."
        else:
            message = f"Label Studio answered {status} to {method} /api/{path}: {reason}"
        return LabelStudioError(message.replace(self._token, "[token]"), status)

    def settings(self, include: str) -> Json:
        """The named fields of the project. The others take time to count in a large one."""
        settings: Json = self.request("GET", f"projects/{self.project}/", include=include)
        return settings

    def change_settings(self, **values: Any) -> None:
        self.request("PATCH", f"projects/{self.project}/", values, include="id")

    def page(self, include: str, conditions: Sequence[Json], size: int, **query: Any) -> Json:
        query |= {"filters": {"conjunction": "and", "items": conditions}, "ordering": ["tasks:id"]}
        nested = {"annotations", "predictions"} & set(include.split(","))
        page: Json = self.request(
            "GET",
            "tasks/",
            project=self.project,
            include=include,
            fields="all" if nested else "task_only",
            resolve_uri="false",
            review="true",  # else a project can be set to send every listed task to its own ML backend
            page_size=size,
            query=json.dumps(query, separators=(",", ":")),
        )
        return page

    def tasks(self, include: str, *conditions: Json) -> Iterator[Json]:
        """Paged by id, so that a task deleted meanwhile cannot make a page skip another."""
        after: list[Json] = []
        while True:
            page = self.page(include, [*conditions, *after], PAGE_SIZE)
            yield from page["tasks"]
            if len(page["tasks"]) >= page["total"] or not page["tasks"]:
                return
            after = [where("id", "greater", page["tasks"][-1]["id"])]

    def tasks_by_id(self, include: str, ids: Sequence[int]) -> Iterator[Json]:
        wanted = sorted(ids)
        while wanted:
            chosen = {"all": False, "included": wanted[:IDS_PER_REQUEST]}
            page = self.page(include, [], IDS_PER_REQUEST, selectedItems=chosen)
            yield from page["tasks"]
            capped = 0 < len(page["tasks"]) < page["total"]
            wanted = wanted[wanted.index(page["tasks"][-1]["id"]) + 1 if capped else IDS_PER_REQUEST :]

    def link(self, task: int | None = None) -> str:
        return f"{self.link_url}/projects/{self.project}/data" + (f"?task={task}" if task else "")


def _reason(reply: httpx.Response) -> str:
    if reply.is_redirect:
        return f"it has moved to {reply.headers['location']}; give that address as --url"
    try:
        body = reply.json()
        return str(body.get("validation_errors") or body["detail"])[:300]
    except (ValueError, KeyError, AttributeError):
        return reply.reason_phrase


def _asked_delay(reply: httpx.Response) -> float:
    """Retry-After holds seconds or a date."""
    asked = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return (
            int(asked)
            if asked.isdecimal()
            else max(parsedate_to_datetime(asked).timestamp() - time.time(), 0)
        )
    return 0


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
