"""Any number of classes for each row, none included."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.estimators.outputs import probabilities
from influsub_al.labelling.kinds.base import Doubts, Guess, Kind, Label, as_label, log_odds


@dataclass(frozen=True)
class Choices(Kind):
    name = "choices"

    optional: bool = True
    mostly_one: bool = False  # as in a taxonomy: a single name is given bare, not in a list

    def read(self, value: Any) -> Label:
        if not isinstance(value, list | tuple | set | frozenset | np.ndarray):
            raise InputError(f"{str(value)[:60]!r} is not a list of classes. Write [] where none applies")
        return as_label(map(self._check_class, value))

    def plain(self, label: Label) -> Any:
        names = list(self.names(label))
        return next(iter(names), None) if self.mostly_one and len(names) < 2 else names

    def offer(self) -> list[Any]:
        return ["choice" if self.mostly_one else self.name, *super().offer()[1:]]

    def targets(self, labels: Sequence[Label]) -> NDArray[Any]:
        ticks = [[name in self.names(label) for name in self.classes] for label in labels]
        y = np.array(ticks, dtype=int).reshape(len(labels), len(self.classes))
        return np.hstack([y, 1 - y]) if y.shape[1] == 1 else y  # one column would be taken for one choice

    def guess(self, estimator: Any, X: Any) -> list[Guess]:
        chances = probabilities(estimator, X)[:, : len(self.classes)]
        chosen = chances > 0.5
        if not self.optional:
            chosen[np.arange(len(chosen)), chances.argmax(axis=1)] = True
        labels = self._labels_of(chosen)
        return list(zip(labels, np.where(chosen, chances, 1 - chances).prod(axis=1).tolist(), strict=True))

    def assess(self, estimator: Any, X: Any, labels: Sequence[Label] | None, tolerance: float) -> Doubts:
        chances = probabilities(estimator, X)[:, : len(self.classes)]
        chosen = chances > 0.5 if labels is None else self.targets(labels)[:, : len(self.classes)] > 0
        own, lacking = np.where(chosen, chances, 1 - chances).min(axis=1), chances * ~chosen
        labels = labels or self._labels_of(chosen)
        return Doubts(labels, log_odds(own, 1 - own), lacking.argmax(axis=1), lacking.sum(axis=0))

    def _labels_of(self, chosen: NDArray[np.bool_]) -> list[Label]:
        return [tuple(compress(self.classes, row)) for row in chosen.tolist()]
