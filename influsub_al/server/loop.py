"""The backend's main loop. Each step can be repeated, so after any failure it just goes on."""

import gc
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from influsub_al.errors import InputError
from influsub_al.label_studio import attachment
from influsub_al.label_studio.api import Json
from influsub_al.label_studio.queue import Queue
from influsub_al.labelling.finishing.progress import VOIDED
from influsub_al.labelling.prior_facts import describe_priors, describe_unused
from influsub_al.labelling.status import describe_gaps
from influsub_al.server.background import EncodingThread, ReviewThread
from influsub_al.server.project import Project
from influsub_al.server.reporter import Reporter
from influsub_al.server.rounds import Rounds

log = logging.getLogger("influsub")

IDLE_SECONDS = 0.3
REFRESH_SECONDS = 1
REFRESH_PAUSE = 4  # times as long as the last refresh took
MAX_RETRY_SECONDS = 5
POLLING_SHARE = 0.1  # of Label Studio's time, at most
TIDY_SECONDS = 60
GAPS_SECONDS = 30
# What the page or `influsub audit` asks of whichever process holds the state, and that process's reply.
AUDIT_REQUEST, AUDIT_ERROR = "audit request", "audit error"


class Signals:
    """Requests from the server's thread to the loop."""

    def __init__(self) -> None:
        self.wake = threading.Event()
        self.submits = 0  # counts up for ever, so that the two threads need no lock
        self.project_changed = self.train = self.stop = False
        self.dismissed: deque[int] = deque()

    def send(self, **requests: Any) -> None:
        vars(self).update(requests)
        self.wake.set()


class Loop:
    def __init__(
        self,
        project: Project,
        reporter: Reporter,
        signals: Signals,
        connect: Callable[[], None] | None = None,
    ) -> None:
        self.project, self.reporter, self.signals = project, reporter, signals
        self.queue = Queue(project.api)
        self.rounds = Rounds(project, self.queue, reporter)
        self.encoding, self.review = EncodingThread(signals.wake.set), ReviewThread()
        self.title = ""
        self.ready = False  # the first round is over
        self.status: Json = {}
        self.audit_under_way: int | None = None  # its number, for the server's thread
        self._connect = connect
        self._attached = self._has_run = False
        self._backlogs = 0  # of encoding, since the last fit to the whole pool
        self._poll_at = self._refresh_at = self._tidy_at = self._gaps_at = 0.0
        self._submits = 0
        self._shown: object = None
        self._logged_gaps: set[str] = set()

    def run(self) -> None:
        gc.freeze()  # a full collection over every task would hold up a webhook
        failures = 0
        while not self.signals.stop:
            self.signals.wake.clear()
            try:
                if self.project.state.get("stop"):
                    log.info("Stopping, as `influsub detach` asked.")
                    return
                busy = self.step()
            except Exception as error:
                failures, self._poll_at = failures + 1, 0.0
                self.reporter.fail(error, ongoing=True)
                self.reporter.progress("Trying again shortly")
                time.sleep(min(failures / 2, MAX_RETRY_SECONDS))
                continue
            failures = 0
            self.reporter.recover()
            if not busy:
                self.reporter.progress(*self._idle_text())
                self.signals.wake.wait(IDLE_SECONDS)

    def step(self) -> bool:
        """Does the most urgent thing, and says whether there was any."""
        project, rounds = self.project, self.rounds
        self._listen()
        project.sync()
        labeller = project.labeller
        self.encoding.keep_up(labeller)
        backlogs, busy = bool(labeller.pool.backlog) + bool(labeller.pool.late), True
        self._backlogs = max(self._backlogs, backlogs)
        if reason := rounds.due():
            self._round(reason)
        elif self._has_run and (not self.ready or (self._connect and labeller.picks)):
            self._after_first_round()
        elif backlogs < self._backlogs:
            self._backlogs = backlogs
            rounds.train()  # fits the features to the whole pool now, so that the next round need not
        elif not backlogs and (request := project.state.get(AUDIT_REQUEST)):
            self._audit(request)
        elif self.ready and time.monotonic() > self._tidy_at:
            self._tidy_at = time.monotonic() + (REFRESH_SECONDS if self.queue.tidy() else TIDY_SECONDS)
        else:
            busy = False
            self.review.keep_up(labeller)
        self._show()
        return busy

    def _round(self, reason: str) -> None:
        if not self._attached:
            self._attach(self.project.api.settings(attachment.SETTINGS))
        self.project.state.put("control", self.project.config.control.name)  # in case the config gains others
        if self.project.labeller.standing.was_voided:
            self.reporter.notice("voided", VOIDED)
        self.rounds.run(reason)
        self._has_run, self._shown = True, None

    def _after_first_round(self) -> None:
        # Only now: connecting to a project that has no queue would take over its model_version.
        if self._connect and self.project.labeller.picks:
            self._connect()
            self._connect = None
        self.ready = True

    def _audit(self, request: Json) -> None:
        """The request is cleared only when its queue is up, which is what `influsub audit` waits for."""
        labeller, state, error = self.project.labeller, self.project.state, None
        try:
            audit = labeller.standing.audit
            if "terms" in request:
                labeller.audit(**request["terms"])
            elif audit and request.get("cancel") == audit.check.number:  # a second click drops no other
                labeller.cancel_audit()
        except InputError as refusal:
            self.reporter.fail(refusal)
            error = str(refusal)
        state.put(AUDIT_REQUEST, {"error": request.get("error", error)})  # a retry must not do it again
        self._round("audit")
        state.put(AUDIT_ERROR, request.get("error", error))
        self._show()
        state.put(AUDIT_REQUEST, None)

    def _listen(self) -> None:
        signals, project = self.signals, self.project
        while signals.dismissed:
            project.labeller.reviewer.dismiss(signals.dismissed.popleft())
            self._shown = None
        if signals.train or signals.project_changed or time.monotonic() >= self._poll_at:
            if signals.train:
                self.rounds.requested = "training requested"
            signals.train = signals.project_changed = False
            self._read_submits()
            self._poll()
        elif (unread := signals.submits - self._submits) and (
            unread >= self.rounds.labels_until_next or time.monotonic() >= self._refresh_at
        ):
            self._read_submits()
            started = time.monotonic()
            project.mirror.refresh()
            self._refresh_at += REFRESH_PAUSE * (time.monotonic() - started)

    def _read_submits(self) -> None:
        """Only a batch's last label is urgent. Reading each one at once would slow Label Studio down."""
        self._submits, self._refresh_at = self.signals.submits, time.monotonic() + REFRESH_SECONDS

    def _poll(self) -> None:
        project, started = self.project, time.monotonic()
        project.state.restore_if_wiped()
        settings = project.api.settings(attachment.SETTINGS)
        self.title = settings["title"]
        if project.follow_config(settings["label_config"]):
            self.rounds.restart("labelling config changed")
            started = time.monotonic()
        project.reconcile()
        if self._attached:
            self._attach(settings)
            self._guard_queue(settings)
        now = time.monotonic()
        self._poll_at = now + max(project.options.poll, min((now - started) / POLLING_SHARE, 10))

    def _attach(self, settings: Json) -> None:
        state = self.project.state
        remembered = state.get("settings_before")
        before, changed = attachment.attach(self.project.api, settings, remembered)
        if before != remembered:
            state.put("settings_before", before)
        if not self._attached:
            log.info(attachment.describe(before))
        elif changed:
            self._notice_undone(" and ".join(changed))
        hidden = not settings["show_collab_predictions"] and self.project.options.prelabels
        self.reporter.notice(
            "hidden", 'Pre-labels are hidden: "Use predictions to prelabel tasks" is off.' * hidden
        )
        self._attached = True

    def _guard_queue(self, settings: Json) -> None:
        if self.rounds.requested or not self.project.labeller.picks:
            return
        if settings["model_version"] != self.queue.version:
            self._notice_undone("model_version")
            self.rounds.requested = "settings changed"
        elif not self.queue.is_whole(self.project.mirror.tasks):
            self.rounds.requested = "predictions deleted"

    def _notice_undone(self, setting: str) -> None:
        self.reporter.notice(
            "undone",
            f"Someone changed the project's {setting}, which the queue needs, and we set it again "
            f"at {time.strftime('%H:%M')}. To end active learning, run `influsub detach`.",
        )

    def _show(self) -> None:
        """Makes the page's facts anew if they have changed, and logs what is being left out."""
        project, labeller, control = self.project, self.project.labeller, self.project.config.control
        showing = (
            project.revision,
            id(labeller.learner.model),
            labeller.pool.unencoded,
            self.review.runs,
            self.title,
        )
        if showing != self._shown:
            about = {
                "id": project.api.project,
                "title": self.title,
                "link": project.api.link(),
                "control": control.name,
                "numeric": control.kind.name == "number",
                "tolerance": project.options.tolerance,
                "fields": {
                    name: column.kind for name, column in labeller.pool.columns.items() if column.kind
                },
                "unlearnt": control.siblings,
            }
            self._shown, self.status = showing, labeller.status(project.api.link) | {"project": about}
            self.status["prior_notes"] = [*describe_priors(self.status), *describe_unused(self.status)]
            audit = labeller.standing.audit
            self.audit_under_way = audit.check.number if audit and labeller.standing.sample else None
            if self.status["finish"]["voided"] or labeller.standing.accepting:  # a new check leaves it up
                self.reporter.notice("voided", self.status["finish"]["voided"])
            self.reporter.notice("unlearnt", project.unlearnt_questions())
        if time.monotonic() > self._gaps_at:
            lines = [*describe_gaps(self.status, "task"), self.status["encoders"]["hint"]]
            gaps = [line for line in lines if line and line not in self._logged_gaps]
            for line in gaps:
                log.warning("%s", line)
            self._logged_gaps.update(gaps)
            self._gaps_at = time.monotonic() + GAPS_SECONDS * bool(gaps)

    def _idle_text(self) -> tuple[str, int, int]:
        labeller = self.project.labeller
        total = len(labeller.pool.keys)
        if labeller.pool.backlog:
            return "Encoding tasks", total - len(labeller.pool.backlog), total
        if not total:
            text = "Waiting for tasks to be imported"
        elif labeller.standing.sample:
            text = f"Audit: waiting for {_count(len(labeller.standing.sample), 'more answer')}"
        elif labeller.finished:
            text = "Nothing is left to label"
        else:
            text = f"Waiting for {_count(self.rounds.labels_until_next, 'more label')} before the next round"
        return text, 0, 0


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
