"""The backend's main loop. Each step can be repeated, so after any failure it just goes on."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from influsub_al.errors import InputError
from influsub_al.label_studio import attachment, status
from influsub_al.label_studio.audit import Audit, Terms
from influsub_al.label_studio.project import Project
from influsub_al.label_studio.queue import Queue
from influsub_al.label_studio.reporter import Reporter
from influsub_al.label_studio.review import Reviewer
from influsub_al.label_studio.rounds import Rounds

log = logging.getLogger("influsub")

IDLE_SECONDS = 0.3
REFRESH_SECONDS = 1
REFRESH_PAUSE = 4  # times as long as the last refresh took
MAX_RETRY_SECONDS = 5
POLLING_SHARE = 0.1  # of Label Studio's time, at most
PEOPLE_SECONDS = 30


class Signals:
    """Requests from the server's thread to the loop."""

    def __init__(self) -> None:
        self.wake = threading.Event()
        self.submits = 0  # counts up for ever, so that the two threads need no lock
        self.project_changed = self.train = self.stop = False
        self.audit: Terms | None = None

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
        self.reviewer = Reviewer(project)
        self.title = ""
        self.ready = False  # the first round is over
        self._connect = connect
        self._attached = self._untidy = self._was_encoding = False
        self._poll_at = self._people_at = self._refresh_at = 0.0
        self._submits = 0
        self._revision = -1
        self._reported_problems: set[int] = set()
        self.status: dict[str, Any] = {}

    def run(self) -> None:
        gc.freeze()  # a full collection over every task would hold up a webhook
        failures = 0
        while not self.signals.stop:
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
                if self.project.pool.backlog:
                    self.project.report_encoding()
                else:
                    self.reporter.progress(status.idle_text(self.rounds))
                self.signals.wake.wait(IDLE_SECONDS)
            self.signals.wake.clear()

    def step(self) -> bool:
        """Does the most urgent thing, and says whether there was any."""
        project, rounds = self.project, self.rounds
        self._listen()
        project.pool.absorb()
        rounds.follow_audit(tasks_changed=self._revision != project.mirror.revision)
        self._revision = project.mirror.revision
        self._was_encoding |= bool(project.pool.backlog)
        busy = True
        if reason := rounds.due():
            if not self._attached:
                self._attach(project.api.settings(attachment.SETTINGS))
            rounds.run(reason)
            self._untidy = True
        elif self._untidy:
            self._after_round()
        elif self._was_encoding and not project.pool.backlog:
            self._was_encoding = False
            rounds.pool_complete()
        elif (terms := self.signals.audit) and not project.pool.backlog:
            self.signals.audit = None
            try:
                Audit.start(project, terms, self.queue.probably_open(project.mirror))
            except InputError as error:
                self.reporter.fail(error)
        else:
            busy = False
            self.reviewer.keep_up()
        self._report_problems()
        self.status = status.snapshot(self.title, rounds, self.reviewer)
        return busy

    def _listen(self) -> None:
        signals, project = self.signals, self.project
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
            started, self._revision = time.monotonic(), -1
        project.mirror.reconcile()
        if self._attached:
            self._attach(settings)
            self._guard_queue(settings)
        if started > self._people_at:
            self.queue.count_people()
            self._people_at = started + PEOPLE_SECONDS
        now = time.monotonic()
        self._poll_at = now + max(project.options.poll, min((now - started) / POLLING_SHARE, 10))

    def _attach(self, settings: dict[str, Any]) -> None:
        state = self.project.state
        remembered = state.get("settings_before")
        before, changed = attachment.attach(self.project.api, settings, remembered)
        if before != remembered:
            state.put("settings_before", before)
        if not self._attached:
            log.info(attachment.describe(before))
        elif changed:
            self._notice_undone(" and ".join(changed))
        if not settings["show_collab_predictions"] and self.project.options.prelabels:
            self.reporter.notice(
                "hidden", 'Pre-labels are hidden: "Use predictions to prelabel tasks" is off.'
            )
        self._attached = True

    def _guard_queue(self, settings: dict[str, Any]) -> None:
        if self.rounds.requested or not self.rounds.picks:
            return
        if settings["model_version"] != self.queue.version:
            self._notice_undone("model_version")
            self.rounds.requested = "settings changed"
        elif not self.queue.is_whole(self.project.mirror):
            self.rounds.requested = "predictions deleted"

    def _notice_undone(self, setting: str) -> None:
        self.reporter.notice(
            "undone",
            f"Someone changed the project's {setting}, which the queue needs, and we set it again "
            f"at {time.strftime('%H:%M')}. To end active learning, run `influsub detach`.",
        )

    def _after_round(self) -> None:
        if self.rounds.picks:
            # Only now: connecting to a project that has no queue would take over its model_version.
            if self._connect:
                self._connect()
                self._connect = None
            self.reporter.progress("Removing the last queue")
            self.queue.tidy()
        self._untidy, self.ready = False, True

    def _report_problems(self) -> None:
        problems = self.project.pool.problems
        new = sorted(problems.keys() - self._reported_problems)
        for task in new[:3]:
            log.warning("Skipping task %d. %s.", task, problems[task])
        if new[3:]:
            log.warning("Skipping %d more tasks; the status page says why.", len(new) - 3)
        self._reported_problems.update(new)
