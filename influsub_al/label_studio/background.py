"""Encodes tasks in a thread of its own, so that neither a long pool nor a slow download holds up a round."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from influsub_al.label_studio.config import Row
from influsub_al.label_studio.encoding import Outcome
from influsub_al.label_studio.mirror import Task

STEP_SECONDS = 1.5
MIN_STEP, MAX_STEP = 8, 512
STOP_SECONDS = 5


class Background:
    def __init__(self, encode: Callable[[Sequence[Row]], list[Outcome]]) -> None:
        self._encode = encode
        self._guard = threading.Lock()
        self._waiting: OrderedDict[int, Task] = OrderedDict()
        self._done: deque[tuple[int, Task, Outcome]] = deque()
        self._error: Exception | None = None
        self._thread = threading.Thread()

    def add(self, tasks: Mapping[int, Task]) -> None:
        with self._guard:
            self._waiting.update(tasks)

    def hurry(self, keys: Iterable[int]) -> None:
        with self._guard:
            for key in keys:
                if key in self._waiting:
                    self._waiting.move_to_end(key, last=False)

    def collect(self) -> Iterator[tuple[int, Task, Outcome]]:
        """What is finished so far. It also keeps the thread going, and raises what stopped it."""
        while self._done:
            yield self._done.popleft()
        if not self._thread.is_alive():
            if error := self._error:
                self._error = None
                raise error
            if self._waiting:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def stop(self) -> None:
        with self._guard:
            self._waiting.clear()
        if self._thread.is_alive():
            self._thread.join(
                STOP_SECONDS
            )  # an encoder that is still running can crash the interpreter's exit

    def _work(self) -> None:
        size = MIN_STEP
        while step := self._take(size):
            started = time.monotonic()
            try:
                outcomes = self._encode([task.row for task in step.values()])
            except Exception as error:
                with self._guard:
                    self._waiting = OrderedDict(step | self._waiting)
                self._error = error
                return
            self._done.extend(zip(step, step.values(), outcomes, strict=True))
            affordable = int(len(step) * STEP_SECONDS / max(time.monotonic() - started, 1e-3))
            size = max(min(affordable, 2 * size, MAX_STEP), MIN_STEP)

    def _take(self, size: int) -> dict[int, Task]:
        with self._guard:
            return dict(self._waiting.popitem(last=False) for _ in range(min(size, len(self._waiting))))
