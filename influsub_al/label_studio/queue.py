"""The order in which Label Studio hands out tasks.

It serves the tasks that have a prediction of the project's `model_version`, lowest score first. So a queue is
a set of predictions under a new version, and one change of that setting swaps it in whole.
"""

import secrets
import time
from collections.abc import Sequence

from influsub_al.label_studio.api import Api, Json, LabelStudioError, where
from influsub_al.label_studio.mirror import Mirror, timestamp

OURS = "influsub-"
ROUND = f"{OURS}round-"
HELD = f"{OURS}still-open"
SUGGESTED = f"{OURS}model-"  # answers to /predict, which must stay out of the queue
LOCK_SECONDS = 24 * 3600  # how long Label Studio keeps a task for the person who opened it
OPEN_SECONDS = 1800
DUPLICATE_SECONDS = 600
MAX_OPEN = 25
NEWCOMERS = 3
LARGE_PROJECT = 30_000
HEAD = 20
TASKS_PER_SINGLE_WRITE = (
    700  # a bulk import recounts the whole project: one write costs about this many tasks
)


class Rejected(LabelStudioError):
    """Label Studio dropped some of the predictions."""


class Queue:
    def __init__(self, api: Api) -> None:
        self.api = api
        current = api.settings("id,model_version")["model_version"] or ""
        self.version: str | None = current if current.startswith(ROUND) else None
        self.tasks = [task["id"] for task, _ in self._read(current)] if self.version else []
        self._tail: list[Json] = []
        self.people = 1
        self.count_people()
        self._open_until: dict[int, float] = {}

    @property
    def number(self) -> int:
        digits = (self.version or "").removeprefix(ROUND).partition("-")[0]
        return int(digits) if digits.isdecimal() else 0

    def count_people(self) -> None:
        self.people = min(len(self.api.request("GET", "users/")), MAX_OPEN)

    def probably_open(self, mirror: Mirror) -> set[int]:
        """The API does not show who has what open. But tasks go out in order, one to a person."""
        now, at_work = time.monotonic(), min(self.people, mirror.activity()[1] + NEWCOMERS)
        head = mirror.untouched(self.tasks)[:at_work]
        reached = max((rank for rank, key in enumerate(self.tasks) if key in mirror.answers), default=0)
        # One that others were served past is surely open. The next in line only may be, for this round.
        passed_over = set(self.tasks[:reached]).intersection(head) if self.people > 1 else ()
        self._open_until |= dict.fromkeys(passed_over, now + OPEN_SECONDS)
        self._open_until = {key: until for key, until in self._open_until.items() if until > now}
        return {*head, *mirror.untouched(self._open_until)}

    def is_whole(self, mirror: Mirror) -> bool:
        """Whether the queue's predictions are all still there."""
        counts = self.api.request("GET", f"projects/{self.api.project}/model-versions/")
        return bool(counts.get(self.version, 0) >= sum(task in mirror.tasks for task in self.tasks))

    def publish(self, number: int, results: dict[int, list[Json]], project_size: int) -> None:
        """Writes the new queue beside the old one, then switches. `complete` must follow."""
        version = f"{ROUND}{number}-{secrets.token_hex(3)}"  # never that of a half-written earlier try
        rows = [
            {"task": task, "result": result, "score": rank / (len(results) + 1), "model_version": version}
            for rank, (task, result) in enumerate(results.items(), start=1)
        ]
        # A large project is written task by task, so its queue goes live as soon as its head is there.
        head = rows[:HEAD] if project_size > LARGE_PROJECT else rows
        if (created := self._write(head, project_size)) < len(head):
            raise Rejected(f"Label Studio accepted only {created} of the queue's {len(head)} predictions.")
        self.api.change_settings(model_version=version)
        self.version, self.tasks, self._tail = version, list(results), rows[len(head) :]

    def complete(self, project_size: int) -> None:
        """Writes the rest. If that fails, `is_whole` notices, and a new round follows."""
        tail, self._tail = self._tail, []
        self._write(tail, project_size)

    def _write(self, rows: Sequence[Json], project_size: int) -> int:
        created = 0
        try:
            if len(rows) * TASKS_PER_SINGLE_WRITE > project_size:
                reply = self.api.request("POST", f"projects/{self.api.project}/import/predictions", rows)
                return int(reply["created"])
            for row in rows:
                self.api.request("POST", "predictions/", row)
                created += 1
        except LabelStudioError as error:
            if error.status != 400:
                raise
        return created

    def tidy(self) -> None:
        """Removes our earlier queues.

        A submit names the prediction that it started from, and fails if that is gone. So the predictions of
        tasks that may still be open move to a version of their own, until they are no longer needed.
        """
        versions = our_versions(self.api)
        for task, prediction in self._read(HELD) if HELD in versions else []:
            if not self._still_needed(task, prediction):
                self.api.request("DELETE", f"predictions/{prediction['id']}/")
        for version in versions:
            if version.startswith(ROUND) and version != self.version:
                for prediction in self._maybe_open(self._read(version)):
                    self.api.request("PATCH", f"predictions/{prediction['id']}/", {"model_version": HELD})
                delete_version(self.api, version)

    def _maybe_open(self, queue: list[tuple[Json, Json]]) -> list[Json]:
        untouched, passed_on, finished = [], [], []
        for task, prediction in queue:
            if task["is_labeled"]:
                finished.append(prediction)
            elif task["total_annotations"] or task["cancelled_annotations"]:
                passed_on.append(prediction)
            else:
                untouched.append(prediction)
        if self.people == 1:
            return untouched[:1]
        # On SQLite, two people who ask at the same moment can be given the same task.
        return untouched[: self.people] + passed_on + finished[-self.people :]

    def _still_needed(self, task: Json, prediction: Json) -> bool:
        age = self.api.server_time - timestamp(prediction["updated_at"])
        if task["is_labeled"]:
            return self.people > 1 and age < DUPLICATE_SECONDS
        return age < LOCK_SECONDS

    def _read(self, version: str) -> list[tuple[Json, Json]]:
        """Each task of a version with its prediction, in the order of service."""
        tasks = self.api.tasks(
            "id,is_labeled,total_annotations,cancelled_annotations,predictions",
            where("predictions_model_versions", "contains", [version], "List"),
        )
        pairs = [
            (task, one) for task in tasks for one in task["predictions"] if one["model_version"] == version
        ]
        return sorted(pairs, key=lambda pair: pair[1]["score"] or 0)


def our_versions(api: Api) -> list[str]:
    versions = api.request("GET", f"projects/{api.project}/model-versions/")
    return [version for version in versions if version.startswith((ROUND, HELD, SUGGESTED))]


def delete_version(api: Api, version: str) -> None:
    api.request("DELETE", f"projects/{api.project}/model-versions/", {"model_version": version})
