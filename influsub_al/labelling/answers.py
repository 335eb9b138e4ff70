"""What people have said about the rows, whether or not there is a label to learn in it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from influsub_al.labelling.kinds import Label


@dataclass(frozen=True)
class Answer:
    """A row that has one is not asked about again."""

    label: Label | None  # None for a skip, an empty submit, or an answer that cannot be read
    note: str = ""  # why it is left out or how it was merged, to follow a count: "12 <note>"
    as_given: Any = None  # what the results hold, where there is an answer but no label
    source: str = "human"  # or "guess", for a copy of a model's prediction
    held_out: bool = False  # it steers the picks as a validation row, and is not trained on


class Answers:
    def __init__(self) -> None:
        self.all: dict[int, Answer] = {}
        self.labels: dict[int, Label] = {}

    def update(self, answers: Mapping[int, Answer | None]) -> None:
        """None takes a row's answer back."""
        for key, answer in answers.items():
            self.all.pop(key, None)
            self.labels.pop(key, None)
            if answer:
                self.all[key] = answer
                if answer.label is not None:
                    self.labels[key] = answer.label

    def unanswered(self, keys: Iterable[int]) -> list[int]:
        return [key for key in keys if key not in self.all]

    def by_note(self) -> dict[str, list[int]]:
        noted = defaultdict(list)
        for key, answer in self.all.items():
            if answer.note:
                noted[answer.note].append(key)
        return noted
