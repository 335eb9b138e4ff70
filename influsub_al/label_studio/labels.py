"""Labels in Label Studio's result format, and the one label of a task that has several annotations."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# The sorted names of the chosen options, or a number.
Label = tuple[str, ...] | float


@dataclass(frozen=True)
class Control:
    """The tag whose answers we learn. An option's name is its alias or value; a path's is "a > b"."""

    tag: str
    name: str
    to_name: str
    multiple: bool
    paths: dict[tuple[str, ...], str]
    low: float
    high: float
    step: float

    @property
    def numeric(self) -> bool:
        return self.tag in ("rating", "number")

    @cached_property
    def options(self) -> dict[str, tuple[str, ...]]:
        return {" > ".join(path): path for path in self.paths}

    def read(self, result: Any) -> Label | None:
        """The label in an annotation's result. None if it is empty, or is not one that the config allows."""
        for item in result if isinstance(result, list) else []:
            if isinstance(item, dict) and item.get("from_name") == self.name:
                value = item.get("value")
                return self._read_value(value.get(self.tag)) if isinstance(value, dict) else None
        return None

    def _read_value(self, value: Any) -> Label | None:
        if self.numeric:
            try:
                number = float(value)
            except (TypeError, ValueError):
                return None
            cleared = self.tag == "rating" and number == 0
            return number if math.isfinite(number) and not cleared else None
        chosen = value if isinstance(value, list) else [value]
        names = {" > ".join(map(str, one)) if isinstance(one, list) else str(one) for one in chosen}
        return tuple(sorted(names)) if names and names <= self.options.keys() else None

    def write(self, label: Label) -> list[dict[str, Any]]:
        value: Any
        if not isinstance(label, tuple):
            value = int(label) if self.tag == "rating" else label
        else:
            value = [list(self.options[name]) for name in label] if self.tag == "taxonomy" else list(label)
        return [
            {"from_name": self.name, "to_name": self.to_name, "type": self.tag, "value": {self.tag: value}}
        ]

    def nearest(self, number: float) -> float:
        """The closest value that an annotator could enter."""
        if self.step > 0:
            origin = self.low if math.isfinite(self.low) else 0.0
            number = round(origin + round((number - origin) / self.step) * self.step, 10)
        else:
            number = float(f"{number:.6g}")
        return float(min(max(number, self.low), self.high))

    def show(self, label: Label) -> str:
        if isinstance(label, tuple):
            return ", ".join(self.paths.get(self.options.get(name, ()), name) for name in label)
        return f"{label:g}"

    def plain(self, label: Label) -> str | list[str] | float:
        """As programs expect it: a name, a list of names where several may be chosen, or a number."""
        if not isinstance(label, tuple):
            return int(label) if self.tag == "rating" else label
        return list(label) if self.multiple or len(label) > 1 else label[0]


def from_json(label: Any) -> Label:
    return tuple(label) if isinstance(label, list) else float(label)


@dataclass(frozen=True)
class Answer:
    label: Label
    ground_truth: bool


def settle(annotations: Sequence[dict[str, Any]], control: Control) -> Answer | None:
    """One label for a task. Skips and empty submits do not count.

    Ground truth wins. Otherwise each person's latest annotation is a vote: the majority wins, a tie goes
    to the most recent, and numbers take the median.
    """
    votes: dict[Any, Label] = {}
    truths: list[Label] = []
    for annotation in sorted(annotations, key=lambda one: (one["updated_at"], one["id"]), reverse=True):
        label = None if annotation["was_cancelled"] else control.read(annotation["result"])
        if label is not None:
            if annotation["ground_truth"]:  # a task can have several: an import marks every annotation so
                truths.append(label)
            votes.setdefault(annotation["completed_by"], label)
    if not (labels := truths or list(votes.values())):
        return None
    if numbers := [label for label in labels if isinstance(label, float)]:
        median = statistics.median(numbers)
        return Answer(control.nearest(median) if control.tag == "rating" else median, bool(truths))
    return Answer(Counter(labels).most_common(1)[0][0], bool(truths))  # a tie keeps this order
