"""Label Studio's REST API, through the SDK's client."""

import ipaddress
import json
import re
import time
from collections.abc import Iterator, Sequence
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from influsub_al.errors import InputError

Json = dict[str, Any]

TIMEOUT = httpx.Timeout(120, connect=5)
ATTEMPTS = 4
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
    """One project's API. Replies stay plain JSON: the SDK's typed models are too slow for a whole pool."""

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
        self._sdk: Any = None

    def _client(self) -> Any:
        if self._sdk is None:
            self._sdk = LabelStudio(
                base_url=self.url, api_key=self._token, httpx_client=self.http, timeout=TIMEOUT.read
            )._client_wrapper
        return self._sdk

    def authorization(self) -> dict[str, str]:
        """The header for Label Studio's own host. The SDK renews it from a personal access token."""
        try:
            return {"Authorization": self._client().get_headers()["Authorization"]}
        except httpx.HTTPError as error:
            raise self.unreachable(error) from None
        except ApiError as error:
            raise self._refusal("POST", "token/refresh/", error.status_code or 401, "") from None
        except ValueError:
            raise self._not_label_studio() from None

    def request(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        for attempt in range(ATTEMPTS):
            self.authorization()
            try:
                reply = self._client().httpx_client.request(
                    f"api/{path}", method=method, json=body, params=params, request_options={"max_retries": 0}
                )
            except httpx.HTTPError as error:
                raise self.unreachable(error) from None
            if reply.status_code == 401 and not attempt:
                self._sdk = None  # the access token may have expired by the server's clock only
            elif reply.status_code == 500 and method != "POST":
                time.sleep(0.2)  # on SQLite, a write that meets an annotator's fails at once
            else:
                break
        if not reply.is_success:
            raise self._refusal(method, path, reply.status_code, _reason(reply))
        if date := reply.headers.get("date"):
            self.server_time = parsedate_to_datetime(date).timestamp()
        try:
            return reply.json() if reply.content else None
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
