"""When a round is due, and the round itself: retrain, choose, publish, log."""

import logging
import math
import time

from influsub_al.label_studio.api import Json
from influsub_al.label_studio.queue import Queue
from influsub_al.labelling.learner import Pick
from influsub_al.server.project import Project
from influsub_al.server.reporter import Reporter

log = logging.getLogger("influsub")

MIN_RESERVE, MAX_RESERVE = 40, 500
RESERVE_MARGIN = 3  # the reserve outlasts this many rounds
FIRST_ENCODING_SECONDS = 3
SETTLE_SECONDS = 2  # edits and imports come in bursts
ENCODING_PATIENCE_SECONDS = 30


class Rounds:
    def __init__(self, project: Project, queue: Queue, reporter: Reporter) -> None:
        self.project, self.queue, self.reporter = project, queue, reporter
        self._seconds = 1.0
        self.restart("start")

    def restart(self, reason: str) -> None:
        """For a project that was just read from scratch."""
        self.requested: str | None = reason
        self._not_before = time.monotonic() + FIRST_ENCODING_SECONDS
        self._more_to_pick = False
        self._catch_up()

    def _catch_up(self) -> None:
        self._seen = (self.project.new_labels, self.project.other_changes)
        self._stage = self._stage_now()
        self._changed_at: float | None = None

    def _stage_now(self) -> tuple[bool, bool, int]:
        """When this changes, other tasks are wanted at once."""
        labeller = self.project.labeller
        return labeller.finished, bool(labeller.standing.sample), len(labeller.standing.accepting)

    @property
    def labels_until_next(self) -> int:
        return max(self.project.options.batch_size - (self.project.new_labels - self._seen[0]), 0)

    def train(self) -> None:
        self.reporter.progress("Training")
        try:
            self.project.labeller.train()
        except Exception as error:  # often a user's model that needs more labels, which only a queue brings
            self.reporter.fail(error, "Training failed, so the next tasks are a spread of the pool. ")

    def queue_size(self) -> int:
        """The batch, and a reserve for the time that it takes to notice its end and publish the next."""
        options = self.project.options
        reserve = math.ceil(self.project.mirror.speed() * RESERVE_MARGIN * (self._seconds + options.poll))
        passed_over = self.queue.passed_over(self.project.labeller.answers.all)
        return options.batch_size + min(max(reserve, MIN_RESERVE) + passed_over, MAX_RESERVE)

    def due(self) -> str | None:
        labeller, now = self.project.labeller, time.monotonic()
        pool, answers = labeller.pool, labeller.answers
        if self.project.other_changes != self._seen[1] and self._changed_at is None:
            self._changed_at = now
        if pool.backlog:
            too_few = len(pool.ready) - len(answers.all) < self.queue_size()
            if now < self._not_before or too_few or not pool.backlog.isdisjoint(answers.labels):
                return None
        if self.requested:
            return self.requested
        if self._stage_now() != self._stage:
            return "a check's result changed"
        if not self.labels_until_next:
            return "batch labelled"
        if self._more_to_pick and len(answers.unanswered(self.queue.tasks)) < MIN_RESERVE / 2:
            return "queue running low"
        wait = ENCODING_PATIENCE_SECONDS if pool.backlog else max(SETTLE_SECONDS, 2 * self._seconds)
        return "tasks or labels changed" if self._changed_at and now > self._changed_at + wait else None

    def run(self, reason: str) -> None:
        labeller, started = self.project.labeller, time.monotonic()
        self.train()
        self.reporter.progress("Choosing the next tasks")
        # An audit's sample goes in whole, so that it can be answered while no backend runs.
        picks = labeller.choose(self.queue_size() + len(labeller.standing.sample))
        self._more_to_pick = len(picks) < len(labeller.standing.open)
        if picks:
            self.reporter.progress("Publishing the queue")
            self.queue.publish(self._results(picks))
        self._seconds = time.monotonic() - started
        self.queue.complete()
        self.requested = None
        self._catch_up()
        if picks:
            log.info(
                "Round %(number)d (%(reason)s): trained on %(trained_on)d labels, queued %(queued)d tasks "
                "in %(seconds).1f s.",
                labeller.log_round(reason, self._seconds),
            )
        elif labeller.finished:
            log.info("%s. `influsub export` writes the labels.", labeller.status()["finish"]["text"])

    def _results(self, picks: list[Pick]) -> dict[int, list[Json]]:
        """We take over what annotators are shown, so the project's own predictions travel in ours.

        For our question, the model has already weighed them.
        """
        project, control = self.project, self.project.config.control
        theirs = project.predictions.results([pick.key for pick in picks])
        results = {}
        for pick in picks:
            items = theirs.get(pick.key, [])
            answer = [item for item in items if item.get("from_name") == control.name and not pick.is_test]
            if pick.suggestion and project.options.prelabels:
                answer = control.write(pick.suggestion[0])
            results[pick.key] = answer + [item for item in items if item.get("from_name") != control.name]
        return results
