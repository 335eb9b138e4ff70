"""The predictions that a project has of its own, such as a language model's."""

import time
from collections.abc import Sequence

from influsub_al.label_studio.api import Api, Json, where
from influsub_al.label_studio.controls import Control
from influsub_al.label_studio.versions import OURS, Version, list_versions
from influsub_al.labelling.guesses import Given

READING_SHARE = 0.1  # of Label Studio's time, at most, while predictions keep coming


class OwnPredictions:
    """A task's is what it would show without us: that of the project's former version, or else the latest."""

    def __init__(self, api: Api, control: Control, shown_before: str | None) -> None:
        self._api, self._control, self._shown_before = api, control, shown_before
        self._versions: set[Version] = set()
        self._guessed: set[int] = set()
        self._not_before = 0.0

    def results(self, tasks: Sequence[int]) -> dict[int, list[Json]]:
        if not self._theirs():
            return {}
        return {task["id"]: self._shown(task)[0] for task in self._api.tasks_by_id("id,predictions", tasks)}

    def changed_guesses(self) -> dict[int, Given | None]:
        """Nothing while the predictions stay the same; else every task's, and None where it is gone."""
        if (started := time.monotonic()) < self._not_before or (versions := self._theirs()) == self._versions:
            return {}
        guesses = {}
        for task in self._api.tasks("id,predictions", where("total_predictions", "greater", 0)):
            items, score = self._shown(task)
            if any(item.get("from_name") == self._control.name for item in items):
                answer = self._control.read(items)
                guesses[task["id"]] = Given.of(
                    answer.as_given if answer.label is None else answer.label, score
                )
        changed = dict.fromkeys(self._guessed) | guesses
        self._versions, self._guessed = versions, set(guesses)
        self._not_before = started + (time.monotonic() - started) / READING_SHARE
        return changed

    def _theirs(self) -> set[Version]:
        return {one for one in list_versions(self._api) if not one.name.startswith(OURS)}

    def _shown(self, task: Json) -> tuple[list[Json], float | None]:
        theirs = [one for one in task["predictions"] if not (one["model_version"] or "").startswith(OURS)]
        if not theirs:
            return [], None
        shown = max(theirs, key=lambda one: (one["model_version"] == self._shown_before, one["id"]))
        return [item for item in shown["result"] or [] if isinstance(item, dict)], shown.get("score")
