"""What every kind of answer can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.models import Task

# Inside the core, a label is the sorted names of the chosen classes, or a number.
Label = tuple[Any, ...] | float
# A model's label, and its confidence if it has one.
Guess = tuple[Label, float | None]

NOTHING: Label = ()  # no class applies, or the question does not


def from_json(label: Any) -> Label:
    return tuple(label) if isinstance(label, list) else float(label)


def as_label(names: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(set(names), key=str))


class Doubts(NamedTuple):
    """A model's own view of some rows' labels, before any calibration."""

    labels: Sequence[Label]
    margins: NDArray[np.float64]  # the log odds of each label against the next best answer
    rivals: NDArray[np.intp]  # for each row, the likeliest class that its label lacks, in the kind's classes
    missed: NDArray[np.float64]  # for each class, the expected number of its rows whose label lacks it


def log_odds(one: NDArray[np.float64], other: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.log((one + 1e-12) / (other + 1e-12)))


@dataclass(frozen=True)
class Kind(ABC):
    name: ClassVar[Task]

    classes: tuple[Any, ...] = ()
    titles: Mapping[Any, str] = field(default_factory=dict)  # where people see another name than is stored
    optional: bool = False  # NOTHING is an answer
    descriptions: Mapping[Any, str] = field(default_factory=dict, kw_only=True)  # of what a class means

    @abstractmethod
    def read(self, value: Any) -> Label:
        """A label from the form in which programs give it. Raises InputError if it is none."""

    @abstractmethod
    def plain(self, label: Label) -> Any:
        """The reverse of `read`."""

    @abstractmethod
    def targets(self, labels: Sequence[Label]) -> NDArray[Any]:
        """The estimator's `y`."""

    @abstractmethod
    def guess(self, estimator: Any, X: Any) -> list[Guess]: ...

    @abstractmethod
    def assess(self, estimator: Any, X: Any, labels: Sequence[Label] | None, tolerance: float) -> Doubts:
        """What the estimator holds against these labels for the rows, or else against its own."""

    def seen_in(self, labels: Iterable[Label]) -> Self:
        """The same kind with only the classes that a model of these labels can know."""
        seen = {name for label in labels for name in self.names(label)}
        return replace(self, classes=as_label(seen if len(seen) > 1 else seen.union(self.classes)))

    def offer(self) -> list[Any]:
        """The answers that a person can choose from, as JSON. An audit is about one offer."""
        return [self.name, sorted(map(str, self.classes))]

    def names(self, label: Label) -> tuple[Any, ...]:
        return label if isinstance(label, tuple) else ()

    def show(self, label: Label) -> str:
        return ", ".join(self.titles.get(name, str(name)) for name in self.names(label)) or "(none)"

    def error(self, said: Label, true: Label) -> float:
        """How far a guess is off. For classes that is 0 or 1."""
        return float(said != true)

    def settle(self, labels: Sequence[Label]) -> Label:
        """One label from several people's, given latest first: the majority's, and in a tie the latest."""
        return Counter(labels).most_common(1)[0][0]

    def tally(self, labels: Sequence[Label]) -> list[tuple[str, int]]:
        """How the labels are spread, for a bar chart."""
        counts = Counter(name for label in labels for name in self.names(label))
        bars = [(self.show((name,)), counts[name]) for name in dict.fromkeys([*self.classes, *counts])]
        return [*bars, (self.show(NOTHING), empty)] if (empty := labels.count(NOTHING)) else bars

    def _check_class(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str | int | float) or value != value or value == "":
            raise InputError(f"{repr(value)[:60]} is not the name of a class")
        if not self.classes:  # they come from the labels
            return value
        if value not in self.classes:
            shown = ", ".join(map(repr, self.classes[:10])) + ", ..." * (len(self.classes) > 10)
            raise InputError(f"{str(value)[:60]!r} is not one of the classes ({shown})")
        return self.classes[self.classes.index(value)]
