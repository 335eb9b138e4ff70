"""The order in which Label Studio hands out tasks.

It serves the tasks that have a prediction of the project's `model_version`, lowest score first. So a queue is
a set of predictions under a new version, and one change of that setting swaps it in whole.
"""

import secrets
from collections.abc import Collection, Mapping

from influsub_al.label_studio import versions
from influsub_al.label_studio.api import Api, Json
from influsub_al.label_studio.versions import ACCEPTED, ROUND, list_versions, number_of

HEAD = 10


class Queue:
    def __init__(self, api: Api) -> None:
        self.api = api
        current = api.settings("id,model_version")["model_version"] or ""
        self.version: str | None = current if current.startswith(ROUND) else None
        # Without a live queue, as after `detach`, the numbers go on from whatever is still there.
        earlier = [current] if self.version else [one.name for one in list_versions(api)]
        self.number = max((number_of(name) for name in earlier if name.startswith(ROUND)), default=0)
        self.tasks: list[int] = []
        self._tail: list[Json] = []
        self._import_cost = 0.0
        self._kept: set[str] = set()

    def is_whole(self, existing: Collection[int]) -> bool:
        """Whether the queue's predictions are all still there."""
        count = sum(one.predictions for one in list_versions(self.api) if one.name == self.version)
        return count >= sum(task in existing for task in self.tasks)

    def passed_over(self, answered: Collection[int]) -> int:
        """How many tasks still wait ahead of one that is answered. Postponed ones do so round after round."""
        reached = max((rank for rank, task in enumerate(self.tasks) if task in answered), default=0)
        return sum(task not in answered for task in self.tasks[:reached])

    def publish(self, results: Mapping[int, list[Json]]) -> None:
        """Writes the new queue beside the old one, then switches. `complete` must follow."""
        # The ending tells it from a half-written earlier try.
        version = f"{ROUND}{self.number + 1}-{secrets.token_hex(3)}"
        rows = [
            {"task": task, "result": result, "score": rank / (len(results) + 1), "model_version": version}
            for rank, (task, result) in enumerate(results.items(), start=1)
        ]
        # A large project is written task by task, so its queue goes live as soon as its head is there.
        self._import_cost = versions.import_cost(self.api)
        head = rows[:HEAD] if self._import_cost > 2 * HEAD else rows
        versions.write(self.api, head, self._import_cost)
        self.api.change_settings(model_version=version)
        self.version, self.number = version, self.number + 1
        self.tasks, self._tail = list(results), rows[len(head) :]

    def complete(self) -> None:
        """Writes the rest. If that fails, `is_whole` notices, and a new round follows."""
        tail, self._tail = self._tail, []
        versions.write(self.api, tail, self._import_cost)

    def tidy(self) -> bool:
        """Deletes one version that has expired, and says whether there was any."""
        for name in versions.expired(list_versions(self.api), self.api.server_time):
            if name != self.version and name not in self._kept:
                if not versions.delete(self.api, name):
                    self._kept.add(name)
                return True
        return False


def write_accepted(api: Api, labels: Mapping[int, tuple[list[Json], float | None]]) -> str:
    """As predictions of a new version, unless the last one says the same. Returns the version's name."""
    number = max(
        (number_of(one.name) for one in list_versions(api) if one.name.startswith(ACCEPTED)), default=0
    )
    written = {
        task["id"]: found[0]["result"] for task, found in versions.tasks_of(api, f"{ACCEPTED}{number}")
    }
    if written != {task: result for task, (result, _) in labels.items()}:
        number += 1
        rows = [
            {"task": task, "result": result, "score": score, "model_version": f"{ACCEPTED}{number}"}
            for task, (result, score) in labels.items()
        ]
        versions.write(api, rows, versions.import_cost(api))
    return f"{ACCEPTED}{number}"
