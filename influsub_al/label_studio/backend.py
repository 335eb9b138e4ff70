"""`influsub serve`: the loop and its HTTP server, from start to stop."""

import io
import logging
import socket
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import uvicorn
from threadpoolctl import threadpool_limits

from influsub_al import __version__
from influsub_al.errors import InputError
from influsub_al.features.images import open_image
from influsub_al.label_studio import attachment
from influsub_al.label_studio.api import Api, Json, is_loopback, parse_url
from influsub_al.label_studio.loop import Loop, Signals
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.project import Project
from influsub_al.label_studio.queue import SUGGESTED
from influsub_al.label_studio.reporter import Reporter
from influsub_al.label_studio.server import create_app
from influsub_al.label_studio.state import open_state

log = logging.getLogger("influsub")

PREDICT_SECONDS = 60  # Label Studio waits for 100
PREDICT_STEP = 32
THUMBNAIL = (128, 128)


@dataclass(frozen=True)
class Listening:
    host: str = "127.0.0.1"
    port: int = 9090
    password: str | None = field(default=None, repr=False)
    public_url: str | None = None
    connect: bool = True

    def __post_init__(self) -> None:
        if not self.password and not is_loopback(self.host):
            raise InputError(
                f"To listen on {self.host or 'all addresses'}, set a password in INFLUSUB_PASSWORD: "
                "the status page shows the project's tasks."
            )
        if self.public_url:
            parse_url(self.public_url, "--public-url")


class Backend:
    """Entering it claims the state and starts the server; `run` then works until it is stopped."""

    def __init__(self, api: Api, options: Options, listening: Listening, folder: Path | None = None) -> None:
        self.api, self.options, self.listening, self._folder = api, options, listening, folder
        self.reporter, self.signals = Reporter(), Signals()
        self.loop: Loop | None = None
        self.connection: Json = {"connected": False, "why_not": None}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.state = open_state(self.api, self._folder)
            stack.callback(self.state.close)
            if not self.state.claim():
                raise InputError(
                    f"Another `influsub serve` is already running for project {self.api.project}."
                )
            self.state.put("stop", False)
            self._start_server(stack)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start_server(self, stack: ExitStack) -> None:
        host, port = self.listening.host, self.listening.port
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, port), family=family))
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {host}, port {port} ({error}). Try another --port."
            ) from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{shown}:{listener.getsockname()[1]}"
        self.public_url = parse_url(self.listening.public_url or self.url, "--public-url")
        app = create_app(self, self.listening.password, [self.public_url.host])
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join, 3)
        stack.callback(setattr, server, "should_exit", True)

    def run(self) -> None:
        """Raises InputError for a project that cannot be served. Later failures are reported and retried."""
        sys.setswitchinterval(0.001)  # an annotator's Submit waits for the webhook, which waits for the GIL
        project = Project(self.api, self.options, self.state, self.reporter.progress)
        self.state.put("options", asdict(self.options))
        self.state.make_default()
        fields = ", ".join(field.name for field in project.config.fields)
        log.info(
            "Learning %s from %s, on %d tasks.",
            project.config.control.name,
            fields,
            len(project.mirror.tasks),
        )
        self.loop = Loop(project, self.reporter, self.signals, self._connect)
        # A round's matrices are small, and threads that wait for a core beside Label Studio cost seconds.
        with threadpool_limits(1, "blas"):
            try:
                self.loop.run()
            finally:
                project.pool.close()

    def _connect(self) -> None:
        listening = self.listening
        if not listening.connect:
            why_not: str | None = "--no-connect was given"
        elif not listening.public_url and not is_loopback(self.api.address.host):
            why_not = "it runs on another machine, and --public-url does not say how it can reach this one"
        else:
            why_not = attachment.connect(self.api, str(self.public_url), listening.password)
        self.connection = {"connected": not why_not, "why_not": why_not}
        if why_not:
            log.info(
                "Polling every %g s, which runs the whole loop. Connecting as an ML backend would add "
                "rounds that start at once, Start Training and Retrieve Predictions. "
                "Label Studio is not connected: %s.",
                self.options.poll,
                why_not,
            )
        else:
            log.info("Connected to Label Studio as an ML backend, with a webhook.")
        log.info('The queue is up. Open %s and press "Label All Tasks".', self.api.link())

    @property
    def model_version(self) -> str:
        return f"{SUGGESTED}{self.loop.queue.number if self.loop else 0}"

    def status(self) -> Json:
        return {
            "version": __version__,
            "doing": self.reporter.doing,
            "last_error": self.reporter.last_error,
            "notices": list(self.reporter.notices.values()),
            "connection": self.connection,
        } | (self.loop.status if self.loop else {})

    def predict(self, tasks: list[Json]) -> list[Any]:
        """Label Studio's `results`. A task that is unusable, or cannot be encoded in time, gets none."""
        if not self.loop or not (model := self.loop.project.model):
            return [[] for _ in tasks]
        deadline, version = time.monotonic() + PREDICT_SECONDS, self.model_version
        rows = [model.config.row(data) for data in tasks]
        encoded = model.encoder.encode(rows, self.state, None)
        missing = [at for at, outcome in enumerate(encoded) if outcome is None]
        for start in range(0, len(missing), PREDICT_STEP):
            if time.monotonic() < deadline:
                some = missing[start : start + PREDICT_STEP]
                outcomes = model.encoder.encode(
                    [rows[at] for at in some], self.state, self.loop.project.fetch
                )
                for at, outcome in zip(some, outcomes, strict=True):
                    encoded[at] = outcome
        usable = {at: outcome for at, outcome in enumerate(encoded) if isinstance(outcome, dict)}
        results: list[Any] = [[] for _ in tasks]
        for at, (label, confidence) in zip(usable, model.guess(list(usable.values())), strict=True):
            results[at] = {"result": model.config.control.write(label), "model_version": version}
            if confidence is not None:
                results[at]["score"] = confidence
        return results

    def thumbnail(self, task: int) -> bytes:
        if self.loop and (found := self.loop.project.mirror.tasks.get(task)):
            for one in self.loop.project.config.fields:
                if one.form == "image" and found.row[one.name]:
                    image, output = (
                        open_image(self.loop.project.fetch(str(found.row[one.name]))),
                        io.BytesIO(),
                    )
                    image.thumbnail(THUMBNAIL)
                    image.save(output, "JPEG", quality=85)
                    return output.getvalue()
        raise InputError(f"Task {task} has no image.")
