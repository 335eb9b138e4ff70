"""Our copy of a project's tasks and labels, kept up to date by reading only what changed."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from influsub_al.features.fields import Row, digest
from influsub_al.label_studio.api import Api, Json, timestamp, where
from influsub_al.label_studio.questions import Config
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.guesses import Given

LIGHT = "id,updated_at,total_annotations,cancelled_annotations"
FULL = f"{LIGHT},data,annotations,result,was_cancelled,ground_truth,completed_by,updated_by,parent_prediction"
OVERLAP_SECONDS = 5  # a change can be committed a little after its timestamp
SMALL_RANGE = 2_000
ACTIVE_SECONDS = 600


@dataclass(slots=True)
class Copy:
    """What we keep of a task."""

    digest: str
    stamp: tuple[str, int]  # when it last changed, and how many annotations it has
    answer: Answer | None
    guess: Given | None
    data: Json  # all its fields, if the mirror keeps them


@dataclass
class Changes:
    rows: dict[int, Row] = field(default_factory=dict)  # of new and edited tasks
    answers: dict[int, Answer | None] = field(default_factory=dict)
    guesses: dict[int, Given | None] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)


class Mirror:
    def __init__(self, api: Api, config: Config, *, keep_data: bool = False) -> None:
        self.api, self.config, self._keep_data = api, config, keep_data
        self.tasks: dict[int, Copy] = {}
        self.changes = Changes()
        self._recent: deque[float] = deque(maxlen=50)  # when tasks were answered
        self._read_at = 0.0

    def load(self, progress: Callable[[int, int], None]) -> None:
        total = self.api.page("id", [], 1)["total"]
        started = self.api.server_time
        annotated = []
        for task in self.api.tasks(f"{LIGHT},annotators,data"):
            # An import of predictions that meets a submit can leave that task's counts at 0.
            if task["annotators"] or task["total_annotations"] or task["cancelled_annotations"]:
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
        totals = self.api.page("id", [], 1)
        self.refresh()
        quiet = not self.changes.answers  # while people label, the count of annotations is always stale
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
            self.changes.rows.pop(gone, None)
            self.changes.answers.pop(gone, None)
            self.changes.guesses.pop(gone, None)
            self.changes.removed.add(gone)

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
        row, old = self.config.row(task["data"]), self.tasks.get(key)
        answer = self.config.control.settle(annotations)
        data = task["data"] if self._keep_data else {}
        new = self.tasks[key] = Copy(
            digest(row), _stamp(task), answer, self.config.guess_in(task["data"]), data
        )
        if annotations and not (old and old.answer):
            self._recent.append(timestamp(max(one["updated_at"] for one in annotations)))
        if not old or old.digest != new.digest:
            self.changes.rows[key] = row
        if answer != (old and old.answer):
            self.changes.answers[key] = answer
        if new.guess != (old and old.guess):
            self.changes.guesses[key] = new.guess

    def forget_changes(self) -> None:
        self.changes = Changes()

    def speed(self) -> float:
        """Tasks answered per second lately."""
        times = sorted(at for at in self._recent if at > self.api.server_time - ACTIVE_SECONDS)[-20:]
        return (len(times) - 1) / max(times[-1] - times[0], 1.0) if times else 0.0


def _stamp(task: Json) -> tuple[str, int]:
    return task["updated_at"], task["total_annotations"]
