"""The HTTP side: Label Studio's ML backend protocol and the status page. It never waits for the loop."""

import json
import secrets
from collections.abc import Collection
from contextlib import suppress
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Json, is_loopback
from influsub_al.label_studio.attachment import basic_authorization
from influsub_al.labelling.finishing.terms import Terms

if TYPE_CHECKING:
    from influsub_al.server.backend import Backend

MAX_BODY_BYTES = 128_000_000
SMALL_BODY_BYTES = 200_000
PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(backend: "Backend", password: str | None, own_names: Collection[str]) -> FastAPI:
    async def admit(request: Request) -> None:
        _check_caller(request, password, own_names)

    app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
    _add_protocol(app, backend)
    _add_page(app, backend)
    return app


def _check_caller(request: Request, password: str | None, own_names: Collection[str]) -> None:
    if password:
        given = request.headers.get("authorization", "")
        if not secrets.compare_digest(given.encode(), basic_authorization(password).encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="influsub", charset="UTF-8"'}
            raise HTTPException(401, "Log in as influsub, with INFLUSUB_PASSWORD.", challenge)
    elif not (is_loopback(host := request.url.hostname or "") or host in own_names):
        # Another site's page can point its own name at 127.0.0.1.
        raise HTTPException(403, "Without a password, this server answers only as localhost.")
    origin = request.headers.get("origin", "").partition("://")[2] if "origin" in request.headers else None
    same_site = origin in (None, request.url.netloc) or request.headers.get("sec-fetch-site") == "same-origin"
    if request.method == "POST" and not same_site:
        raise HTTPException(403, "Requests from other sites' pages are refused.")


def _add_protocol(app: FastAPI, backend: "Backend") -> None:
    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "UP", "model_class": "influsub-al"})

    @app.post("/setup")
    async def setup(request: Request) -> Response:
        _check_project(_parse(await _body(request)), backend)  # its address and token are not used
        return _json({"model_version": backend.model_version})

    @app.get("/versions")
    async def versions() -> Response:
        return _json({"versions": [backend.model_version]})

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        body = await run_in_threadpool(_parse, await _body(request))
        _check_project(body, backend)
        tasks = body.get("tasks")
        if not isinstance(tasks, list) or not all(
            isinstance(task, dict) and isinstance(task.get("data"), dict) for task in tasks
        ):
            raise HTTPException(400, '"tasks" must be a list of objects, each with a "data" object.')
        try:
            return _json(
                {"results": await run_in_threadpool(backend.predict, [task["data"] for task in tasks])}
            )
        except InputError as error:
            raise HTTPException(503, str(error)) from error

    @app.post("/train")
    async def train() -> Response:
        backend.signals.send(train=True)
        return _json({"status": "ok"})

    @app.post("/webhook")
    async def webhook(request: Request) -> Response:
        """Only a nudge: what happened is read from the API."""
        body, action = await _body(request), None
        with suppress(HTTPException):
            action = _parse(body).get("action") if len(body) < SMALL_BODY_BYTES else None
        if action == "START_TRAINING" or (action is None and b'"START_TRAINING"' in body[:100]):
            backend.signals.send(train=True)
        elif action == "ANNOTATION_CREATED":
            backend.signals.send(submits=backend.signals.submits + 1)
        else:
            backend.signals.send(project_changed=True)
        return _json({"status": "ok"})


def _add_page(app: FastAPI, backend: "Backend") -> None:
    async def asset(request: Request) -> Response:
        name, kind = PAGE[request.scope["route"].path]
        return Response((files(__package__) / "page" / name).read_bytes(), media_type=kind, headers=HEADERS)

    for path in PAGE:
        app.get(path)(asset)

    @app.get("/status")
    async def status() -> Response:
        return _json(backend.status())

    @app.get("/thumbnail/{task}")
    def thumbnail(task: int) -> Response:
        try:
            image = backend.thumbnail(task)
        except InputError as error:
            raise HTTPException(404, str(error)) from error
        return Response(image, media_type="image/jpeg", headers=HEADERS)

    @app.get("/export.csv")
    def export() -> Response:
        try:
            content = backend.export()
        except InputError as error:
            raise HTTPException(503, str(error)) from error
        download = {"Content-Disposition": 'attachment; filename="labels.csv"'}
        return Response(content, media_type="text/csv", headers=HEADERS | download)

    @app.post("/dismiss/{task}")
    async def dismiss(task: int) -> Response:
        backend.signals.dismissed.append(task)
        backend.signals.send()
        return _json({"status": "ok"})

    @app.post("/audit")
    async def audit(request: Request) -> Response:
        body = _parse(await _body(request) or b"{}")
        again, cancel = body.pop("again", False), body.pop("cancel", False)
        try:
            terms = Terms(**body)
        except InputError as error:
            raise HTTPException(400, str(error)) from error
        except TypeError as error:
            raise HTTPException(400, "An audit takes the numbers precision, size and tolerance.") from error
        try:
            backend.request_audit(None if cancel else terms, again=bool(again))
        except InputError as error:
            raise HTTPException(409, str(error)) from error
        return _json({"status": "ok"})


def _json(content: Any) -> Response:
    return Response(json.dumps(content), media_type="application/json", headers=HEADERS)


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"A request may have {MAX_BODY_BYTES // 1_000_000} MB at most.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _parse(body: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(body), dict):
            return parsed
    raise HTTPException(400, "The body must be a JSON object.")


def _check_project(body: Json, backend: "Backend") -> None:
    asked = str(body.get("project") or "").partition(".")[0]
    if asked not in ("", str(backend.api.project)):
        raise HTTPException(400, f"This backend serves project {backend.api.project} only.")
