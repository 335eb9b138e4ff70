"""When a round is due, and the round itself: retrain, choose, publish, log."""

import logging
import math
import time
from typing import Any

import numpy as np

from influsub_al.label_studio.audit import Audit, Verdict
from influsub_al.label_studio.labels import Label
from influsub_al.label_studio.project import Pick, Project
from influsub_al.label_studio.queue import Queue, Rejected
from influsub_al.label_studio.reporter import Reporter

log = logging.getLogger("influsub")

MIN_RESERVE, MAX_RESERVE = 40, 500
RESERVE_MARGIN = 3  # the reserve outlasts this many rounds
FIRST_ENCODING_SECONDS = 3
SETTLE_SECONDS = 2  # edits and imports come in bursts
ENCODING_PATIENCE_SECONDS = 30
WATCHED_TASKS = 2_000


class Rounds:
    def __init__(self, project: Project, queue: Queue, reporter: Reporter) -> None:
        self.project, self.queue, self.reporter = project, queue, reporter
        self.history = project.state.rounds()
        self.picks: list[Pick] = []
        self.audit: Audit | None = None
        self.verdict: Verdict | None = None
        self._rng = np.random.default_rng(project.options.seed)
        self._seconds = 1.0
        self.restart("start")

    def restart(self, reason: str) -> None:
        """For a project that was just read from scratch."""
        self.requested: str | None = reason
        self._not_before = time.monotonic() + FIRST_ENCODING_SECONDS
        self._seen = (self.project.mirror.new_labels, self.project.mirror.other_changes)
        self._changed_at: float | None = None
        self._more_to_pick = False
        self._watched: dict[int, Label] = {}
        self._audit_name: str | None = ""

    @property
    def auditing(self) -> bool:
        return bool(self.verdict and self.verdict.waiting)

    @property
    def labels_until_next(self) -> int:
        return max(self.project.options.batch_size - (self.project.mirror.new_labels - self._seen[0]), 0)

    def follow_audit(self, tasks_changed: bool) -> None:
        """Notices an audit that was started, cancelled or finished, here or by `influsub audit`."""
        project, was_auditing = self.project, self.auditing
        if is_new := (name := project.state.get("audit_name")) != self._audit_name:
            self._audit_name, self.audit = name, Audit.load(project.state, project.config.control)
        if is_new or tasks_changed:
            self.verdict = self.audit.judge(project.mirror) if self.audit else None
        if is_new or was_auditing != self.auditing:
            self.requested = self.requested or "audit"

    def pool_complete(self) -> None:
        """Fits the features to the whole pool now, so that the next round does not have to."""
        if self.project.pool.ready:
            self._train()

    def _train(self) -> None:
        self.reporter.progress("Training")
        try:
            self.project.train()
        except Exception as error:  # often a user's model that needs more labels, which only a queue brings
            self.reporter.fail(error, "Training failed, so the next tasks are a spread of the pool. ")

    def queue_size(self) -> int:
        """The batch, and a reserve for the time that it takes to notice its end and publish the next."""
        options, (speed, _) = self.project.options, self.project.mirror.activity()
        reserve = math.ceil(speed * RESERVE_MARGIN * (self._seconds + options.poll))
        return options.batch_size + min(max(reserve, MIN_RESERVE), MAX_RESERVE)

    def due(self) -> str | None:
        mirror, pool, now = self.project.mirror, self.project.pool, time.monotonic()
        if mirror.other_changes != self._seen[1] and self._changed_at is None:
            self._changed_at = now
        too_few = len(pool.ready) - len(mirror.answers) < self.queue_size()
        if pool.backlog and (now < self._not_before or too_few or pool.labels_pending):
            return None
        if self.requested or self.auditing:
            return self.requested
        if not self.labels_until_next:
            return "batch labelled"
        if self._more_to_pick and len(mirror.untouched(self.queue.tasks)) < MIN_RESERVE / 2:
            return "queue running low"
        wait = ENCODING_PATIENCE_SECONDS if pool.backlog else max(SETTLE_SECONDS, 2 * self._seconds)
        return "tasks or labels changed" if self._changed_at and now > self._changed_at + wait else None

    def run(self, reason: str) -> None:
        project, mirror, started = self.project, self.project.mirror, time.monotonic()
        self._train()
        self.reporter.progress("Choosing the next tasks")
        maybe_open = self.queue.probably_open(mirror)
        picks = self._choose(maybe_open)
        number = max(self.queue.number, self.history[-1]["number"] if self.history else 0) + 1
        if picks:
            self._log_random_picks(picks, maybe_open, number)
            self.reporter.progress("Publishing the queue")
            self._publish(number, picks)
        self._seconds = time.monotonic() - started
        self.queue.complete(len(mirror.tasks))
        self.picks, self.requested, self._changed_at = picks, None, None
        self._seen = (mirror.new_labels, mirror.other_changes)
        project.state.put("published_audit", self._audit_name)
        if picks:
            self._log_round(number, reason)

    def _choose(self, maybe_open: set[int]) -> list[Pick]:
        sample, accepted = (self.verdict.waiting, self.verdict.accepted) if self.verdict else ([], {})
        taken = {*sample, *accepted}
        candidates, size = self.project.candidates(maybe_open | taken), self.queue_size()
        picks = [Pick(task, "audit") for task in sample] + self.project.choose(candidates, size, self._rng)
        self._more_to_pick = len(candidates) > size or bool(self.project.pool.backlog)
        if not self._more_to_pick:
            # The pool's end. People can label what we could not read, and what only seemed to be open.
            taken.update(candidates)
            rest = [
                key for key in self.project.mirror.untouched(self.project.mirror.tasks) if key not in taken
            ]
            picks += [Pick(task, "leftover") for task in rest[: size - len(candidates)]]
        return picks

    def _publish(self, number: int, picks: list[Pick]) -> None:
        project = self.project
        results = {
            pick.task: project.config.control.write(pick.guess[0])
            if pick.guess and pick.reason == "influence" and project.options.prelabels
            else []
            for pick in picks
        }
        try:
            self.queue.publish(number, results, len(project.mirror.tasks))
        except Rejected:
            # A deleted task fails here again, and the loop then reads the project afresh.
            self.queue.publish(number, {task: [] for task in results}, len(project.mirror.tasks))
            self.reporter.notice("prelabels", "Label Studio refused our pre-labels, so a queue went without.")

    def _log_random_picks(self, picks: list[Pick], maybe_open: set[int], number: int) -> None:
        """What the model says before the label comes. A pick that nobody reached is withdrawn."""
        state, labels = self.project.state, len(self.project.trained_on)
        withdrawn = set(self.project.mirror.untouched(state.random_picks())) - maybe_open
        added = {
            pick.task: {"round": number, "rank": rank, "labels": labels, "said": pick.guess[0]}
            | {"control": self.project.config.control.name}
            for rank, pick in enumerate(picks)
            if pick.reason == "random" and pick.guess
        }
        state.log_random_picks(added, withdrawn)

    def _log_round(self, number: int, reason: str) -> None:
        record = {
            "number": number,
            "time": time.time(),
            "reason": reason,
            "seconds": round(self._seconds, 3),
            "trained_on": len(self.project.trained_on),
            "validated_on": len(self.project.labelled()[1]),
            "queued": len(self.picks),
            "random": sum(pick.reason == "random" for pick in self.picks),
            "changed": self._share_changed(),
        }
        self.project.state.log_round(record)
        self.history.append(record)
        log.info(
            "Round %(number)d (%(reason)s): trained on %(trained_on)d labels, queued %(queued)d tasks "
            "in %(seconds).1f s.",
            record,
        )

    def _share_changed(self) -> float | None:
        """How far the model's labels for a sample of unlabelled tasks have moved since the last round."""
        project, before = self.project, self._watched
        kept = [key for key in project.mirror.untouched(before) if key in project.pool.ready]
        watched = kept
        if len(kept) < WATCHED_TASKS / 2 or project.pool.backlog:
            watched = kept + self._rng.permutation(project.candidates(before))[:WATCHED_TASKS].tolist()
        now: dict[int, Any] = {key: label for key, (label, _) in project.guess(watched).items()}
        self._watched = dict(list(now.items())[-WATCHED_TASKS:])
        if not kept or not now:
            return None
        if not project.config.control.numeric:
            return float(np.mean([now[key] != before[key] for key in kept]))
        spread = float(np.std(np.array(project.labels(project.trained_on), dtype=float)))
        return float(np.mean([abs(now[key] - before[key]) for key in kept])) / spread
