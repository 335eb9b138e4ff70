"""The work that must not hold up a round: encoding tasks, and looking for wrong labels."""

import logging
import math
import threading
import time
from collections.abc import Callable

from influsub_al.features.jobs import Job
from influsub_al.features.pool import Pool
from influsub_al.labelling.labeller import Labeller

log = logging.getLogger("influsub")

JOB_SECONDS = 1.5
MIN_JOB, MAX_JOB = 8, 512
STOP_SECONDS = 5
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 10, 600
REVIEW_TIME_SHARE = 0.05


class EncodingThread:
    """Runs the pool's jobs in a thread. Only the loop's own thread touches the pool."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._thread = threading.Thread()
        self._running: tuple[Pool, Job] | None = None
        self._error: Exception | None = None
        self._size, self._is_done = MIN_JOB, True
        self._pause, self._retry_at = float(FIRST_RETRY_SECONDS), math.inf

    def keep_up(self, labeller: Labeller) -> None:
        """Takes in the last job and starts the next. Raises what stopped one."""
        if not self._is_done:
            return
        if self._running:
            (pool, job), self._running = self._running, None
            pool.finish(job)
        if error := self._error:
            self._error = None
            raise error
        self._retry_when_due(labeller.pool)
        if next_job := labeller.pool.take(self._size, labeller.answers.labels):
            self._running, self._is_done = (labeller.pool, next_job), False
            self._thread = threading.Thread(target=self._run, args=(next_job,), daemon=True)
            self._thread.start()

    def _retry_when_due(self, pool: Pool) -> None:
        """Soon at first, since a server's hiccup passes; then ever less often."""
        if not pool.problems:
            if not pool.backlog:
                self._pause, self._retry_at = FIRST_RETRY_SECONDS, math.inf
        elif self._retry_at == math.inf:
            self._retry_at = time.monotonic() + self._pause
        elif time.monotonic() > self._retry_at and not pool.backlog:
            self._pause, self._retry_at = min(3 * self._pause, MAX_RETRY_SECONDS), math.inf
            pool.retry()

    def _run(self, job: Job) -> None:
        started = time.monotonic()
        try:
            job.run()
        except Exception as error:
            self._error = error
        affordable = int(len(job.keys) * JOB_SECONDS / max(time.monotonic() - started, 1e-3))
        self._size, self._is_done = max(min(affordable, 2 * self._size, MAX_JOB), MIN_JOB), True
        self._wake()

    def stop(self) -> None:
        if self._thread.is_alive():  # an encoder that is still running can crash the interpreter's exit
            self._thread.join(STOP_SECONDS)


class ReviewThread:
    def __init__(self) -> None:
        self.runs = 0
        self._model: object = None
        self._not_before = 0.0

    def keep_up(self, labeller: Labeller) -> None:
        if labeller.learner.model is not self._model and time.monotonic() >= self._not_before:
            self._model, search = labeller.learner.model, labeller.reviewer.prepare(labeller.learner)
            self._not_before = math.inf
            threading.Thread(target=self._run, args=(search,), daemon=True).start()

    def _run(self, search: Callable[[], None]) -> None:
        started = time.monotonic()
        try:
            search()
        except Exception as error:  # a user's model may not bear being refitted to part of the labels
            log.warning("Could not look for wrong labels: %s", error)
        now = time.monotonic()
        self._not_before, self.runs = now + (now - started) / REVIEW_TIME_SHARE, self.runs + 1
