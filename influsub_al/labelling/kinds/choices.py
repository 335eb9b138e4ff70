"""Any number of classes for each row, none included."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.estimators.outputs import probabilities
from influsub_al.labelling.kinds.base import NOTHING, Doubts, Guess, Kind, Label, as_label, log_odds


@dataclass(frozen=True)
class Choices(Kind):
    name = "choices"

    optional: bool = True
    mostly_one: bool = False  # as in a taxonomy: a single name is given bare, not in a list
    least: float = 0.5  # the chance above which the likeliest class is given, and not none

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
        chosen = self._chosen(chances)
        labels = self._labels_of(chosen)
        return list(zip(labels, np.where(chosen, chances, 1 - chances).prod(axis=1).tolist(), strict=True))

    def assess(self, estimator: Any, X: Any, labels: Sequence[Label] | None, tolerance: float) -> Doubts:
        chances = probabilities(estimator, X)[:, : len(self.classes)]
        chosen = self._chosen(chances) if labels is None else self.targets(labels)[:, : len(self.classes)] > 0
        own, lacking = np.where(chosen, chances, 1 - chances).min(axis=1), chances * ~chosen
        labels = labels or self._labels_of(chosen)
        return Doubts(labels, log_odds(own, 1 - own), lacking.argmax(axis=1), lacking.sum(axis=0))

    def tuned(self, chances: NDArray[np.floating], labels: Sequence[Label]) -> Self:
        """With the `least` that gets the most of these labels right. Where none is empty, that is 0."""
        chances = chances[:, : len(self.classes)]
        best, top = chances.argmax(axis=1), chances.max(axis=1)
        order = [at for at in np.argsort(top) if top[at] < 0.5]
        gains = [(labels[at] == NOTHING) - (labels[at] == (self.classes[best[at]],)) for at in order]
        limits = np.r_[0, top[order], 0.5]
        emptied = int(np.argmax(np.cumsum([0, *gains])))
        return replace(self, least=float(limits[emptied : emptied + 2].mean()) if NOTHING in labels else 0.0)

    def _chosen(self, chances: NDArray[np.float64]) -> NDArray[np.bool_]:
        chosen, best = chances > 0.5, (np.arange(len(chances)), chances.argmax(axis=1))
        chosen[best] |= chances[best] >= self.least * self.optional
        return chosen

    def _labels_of(self, chosen: NDArray[np.bool_]) -> list[Label]:
        return [tuple(compress(self.classes, row)) for row in chosen.tolist()]
