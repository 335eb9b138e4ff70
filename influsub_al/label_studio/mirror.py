"""Our copy of a project's tasks and labels, kept up to date by reading only what changed."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from influsub_al.label_studio.api import Api, Json, where
from influsub_al.label_studio.config import Config, Row
from influsub_al.label_studio.labels import Answer, settle

LIGHT = "id,updated_at,total_annotations,cancelled_annotations,is_labeled"
FULL = f"{LIGHT},data,annotations,result,was_cancelled,ground_truth,completed_by"
OVERLAP_SECONDS = 5  # a change can be committed a little after its timestamp
SMALL_RANGE = 2_000
ACTIVE_SECONDS = 600


@dataclass(slots=True)
class Task:
    row: Row
    digest: str
    stamp: tuple[str, int]  # when it last changed, and how many annotations it has
    touched: bool  # someone has submitted or skipped it
    data: Json  # all its fields, if the mirror keeps them


class Mirror:
    def __init__(self, api: Api, config: Config, *, keep_data: bool = False) -> None:
        self.api, self.config, self._keep_data = api, config, keep_data
        self.tasks: dict[int, Task] = {}
        self.answers: dict[int, Answer] = {}
        self.revision = 0
        self.new_labels = 0  # these two count since the mirror was made
        self.other_changes = 0
        self.new_data: set[int] = set()  # added, edited or deleted tasks, until the pool takes them
        self._recent: deque[tuple[float, int]] = deque(maxlen=50)  # when, and by whom
        self._read_at = 0.0

    def load(self, progress: Callable[[int, int], None]) -> None:
        total = self.api.page("id", [], 1)["total"]
        started = self.api.server_time
        annotated = []
        for task in self.api.tasks(f"{LIGHT},data"):
            if task["total_annotations"] or task["cancelled_annotations"]:
                annotated.append(task["id"])
            else:
                self._store(task)
            progress(len(self.tasks), total)
        for task in self.api.tasks_by_id(FULL, annotated):
            self._store(task)
            progress(len(self.tasks), total)
        self._read_at = started

    def refresh(self) -> None:
        """Reads the tasks whose timestamp has moved."""
        before = self.api.server_time
        since = datetime.fromtimestamp(self._read_at - OVERLAP_SECONDS, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        self._read_changed(self.api.tasks(LIGHT, where("updated_at", "greater", since, "Datetime")))
        self._read_at = before

    def reconcile(self) -> None:
        """Refreshes, then finds by the totals what moves no timestamp: deletions and slow imports."""
        totals, revision = self.api.page("id", [], 1), self.revision
        self.refresh()
        quiet = revision == self.revision  # while people label, the count of annotations is always stale
        if totals["total"] != len(self.tasks) or (quiet and not self._agrees(totals, self.tasks)):
            self._bisect(sorted(self.tasks), 0, 2**31 - 1)

    def _agrees(self, totals: Json, ids: Iterable[int]) -> bool:
        counts = [self.tasks[task].stamp[1] for task in ids]
        return (totals["total"], totals["total_annotations"]) == (len(counts), sum(counts))

    def _bisect(self, ours: list[int], low: int, high: int) -> None:
        between = where("id", "in", {"min": low, "max": high})
        if self._agrees(self.api.page("id", [between], 1), ours):
            return
        if len(ours) > SMALL_RANGE:
            half = len(ours) // 2
            self._bisect(ours[:half], low, ours[half] - 1)
            self._bisect(ours[half:], ours[half], high)
            return
        theirs = list(self.api.tasks(LIGHT, between))
        self._read_changed(theirs)
        for gone in set(ours) - {task["id"] for task in theirs}:
            del self.tasks[gone]
            self.answers.pop(gone, None)
            self.new_data.add(gone)
            self.other_changes += 1
            self.revision += 1

    def _read_changed(self, listed: Iterable[Json]) -> None:
        changed = [
            task["id"]
            for task in listed
            if task["id"] not in self.tasks or self.tasks[task["id"]].stamp != _stamp(task)
        ]
        for task in self.api.tasks_by_id(FULL, changed):
            self._store(task)

    def _store(self, task: Json) -> None:
        key, annotations = task["id"], task.get("annotations", [])
        row = self.config.row(task["data"])
        old, old_answer = self.tasks.get(key), self.answers.pop(key, None)
        touched, data = bool(annotations) or task["is_labeled"], task["data"] if self._keep_data else {}
        new = self.tasks[key] = Task(row, _digest(row), _stamp(task), touched, data)
        if answer := settle(annotations, self.config.control):
            self.answers[key] = answer
        if annotations and (not old or not old.touched):
            latest = max(annotations, key=lambda one: one["updated_at"])
            self._recent.append((timestamp(latest["updated_at"]), latest["completed_by"]))
        if not old or old.digest != new.digest:
            self.new_data.add(key)
            self.other_changes += 1
        elif answer and not old_answer:
            self.new_labels += 1
        elif answer != old_answer:
            self.other_changes += 1
        elif old.touched == new.touched:
            return
        self.revision += 1

    def untouched(self, ids: Iterable[int]) -> list[int]:
        return [key for key in ids if (task := self.tasks.get(key)) and not task.touched]

    def activity(self) -> tuple[float, int]:
        """Tasks answered per second lately, and by how many people."""
        recent = [(at, who) for at, who in self._recent if at > self.api.server_time - ACTIVE_SECONDS]
        times = sorted(at for at, _ in recent)[-20:]
        speed = (len(times) - 1) / max(times[-1] - times[0], 1.0) if times else 0.0
        return speed, len({who for _, who in recent})


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _stamp(task: Json) -> tuple[str, int]:
    return task["updated_at"], task["total_annotations"]


def _digest(row: Row) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for name, value in sorted(row.items()):
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else ascii((name, value)).encode())
    return digest.hexdigest()
