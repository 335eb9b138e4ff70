"""`influsub serve`: the loop and its HTTP server, from start to stop."""

import io
import logging
import socket
import sys
import tempfile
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
from influsub_al.label_studio import attachment
from influsub_al.label_studio.api import Api, Json, is_loopback, parse_url
from influsub_al.label_studio.versions import SUGGESTED
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.server import commands
from influsub_al.server.folder import open_state
from influsub_al.server.loop import AUDIT_REQUEST, Loop, Signals
from influsub_al.server.options import Options
from influsub_al.server.project import Project
from influsub_al.server.reporter import Reporter
from influsub_al.server.routes import create_app

log = logging.getLogger("influsub")

PREDICT_SECONDS = 60  # Label Studio waits for 100
PREDICT_STEP = 128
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

    def __init__(
        self,
        api: Api,
        options: Options,
        listening: Listening,
        folder: Path | None = None,
        *,
        invite: bool = True,
    ) -> None:
        self.api, self.options, self.listening, self._folder = api, options, listening, folder
        self._invite = invite  # off for a caller that prints a link of its own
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
        project.labeller.pool.load_encoders()
        self.state.put("options", asdict(self.options))
        self.state.make_default()
        fields = ", ".join(field.name for field in project.config.fields)
        log.info(
            "Learning %s from %s, on %d tasks.",
            project.config.control.name,
            fields,
            len(project.mirror.tasks),
        )
        for column in project.labeller.pool.columns.values():
            if column.kind and not column.unread:  # the loop reports the others, as they change
                log.info("Column %s: %s.", column.name, column.note)
        self.loop = Loop(project, self.reporter, self.signals, self._connect)
        # A round's matrices are small, and threads that wait for a core beside Label Studio cost seconds.
        with threadpool_limits(1, "blas"):
            try:
                self.loop.run()
            finally:
                self.loop.encoding.stop()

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
        if self._invite:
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

    def request_audit(self, terms: Terms | None, *, again: bool = False) -> None:
        """With no terms, cancels the audit that is under way."""
        is_pending = self.state.get(AUDIT_REQUEST)  # first: the loop clears it only once its facts are new
        audit, under_way = self.status().get("audit"), self.loop and self.loop.audit_under_way
        if is_pending or (terms and under_way):
            raise InputError("An audit is already being started or answered.")
        if terms and audit and not again:
            raise InputError('There is a finished audit. To start another, send "again": true.')
        if not terms and not under_way:
            raise InputError("No audit is under way.")
        self.state.put(AUDIT_REQUEST, {"terms": asdict(terms)} if terms else {"cancel": under_way})
        self.signals.send()

    def predict(self, tasks: list[Json]) -> list[Any]:
        """Label Studio's `results`. A task that is unusable, or cannot be encoded in time, gets none."""
        results: list[Any] = [[] for _ in tasks]
        if not self.loop or not (model := self.loop.project.labeller.learner.own):
            return results
        project, deadline = self.loop.project, time.monotonic() + PREDICT_SECONDS
        for start in range(0, len(tasks), PREDICT_STEP):
            some = tasks[start : start + PREDICT_STEP]
            X, problems = model.features.transform_tasks(some, self.state, project.fetch)
            usable = [start + at for at in range(len(some)) if at not in problems]
            for at, (label, confidence) in zip(usable, model.guess(X) if usable else [], strict=True):
                results[at] = {
                    "result": project.config.control.write(label),
                    "model_version": self.model_version,
                }
                if confidence is not None:
                    results[at]["score"] = confidence
            if time.monotonic() > deadline:
                break
        return results

    def thumbnail(self, task: int) -> bytes:
        if not (image := self.loop and self.loop.project.labeller.pool.image(task)):
            raise InputError(f"Task {task} has no image.")
        image.thumbnail(THUMBNAIL)
        image.save(output := io.BytesIO(), "JPEG", quality=85)
        return output.getvalue()

    def export(self) -> bytes:
        """The CSV file of `influsub export`. It reads the project anew, so the loop goes on undisturbed."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "labels.csv"
            commands.export(
                Project(self.api, self.options, self.state, Reporter().progress, keep_data=True), file
            )
            return file.read_bytes()
