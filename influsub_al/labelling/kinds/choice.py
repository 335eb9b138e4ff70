"""One class for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.estimators.outputs import probabilities
from influsub_al.labelling.kinds.base import NOTHING, Doubts, Guess, Kind, Label, log_odds


@dataclass(frozen=True)
class Choice(Kind):
    name = "choice"

    def read(self, value: Any) -> Label:
        return NOTHING if value is None and self.optional else (self._check_class(value),)

    def plain(self, label: Label) -> Any:
        return next(iter(self.names(label)), None)

    def targets(self, labels: Sequence[Label]) -> NDArray[Any]:
        """The names themselves, so that a user's `class_weight` can refer to them."""
        names = np.array(["" if label == NOTHING else self.plain(label) for label in labels])
        return names.astype(str) if names.dtype.kind == "f" else names  # floats would be taken for numbers

    def guess(self, estimator: Any, X: Any) -> list[Guess]:
        chances, labels = probabilities(estimator, X), self._labels_of(estimator)
        best = [labels[at] for at in chances.argmax(axis=1)]
        return list(zip(best, chances.max(axis=1).tolist(), strict=True))

    def assess(self, estimator: Any, X: Any, labels: Sequence[Label] | None, tolerance: float) -> Doubts:
        # A last column of zeros stands for any class that the estimator does not know.
        chances = np.pad(probabilities(estimator, X), [(0, 0), (0, 1)])
        known, rows = self._labels_of(estimator), np.arange(len(chances))
        column = {label: at for at, label in enumerate(known)}
        labels = labels or [known[at] for at in chances.argmax(axis=1).tolist()]
        given = [column.get(label, -1) for label in labels]
        own = chances[rows, given]
        chances[rows, given] = 0
        lacking = chances[:, [column.get((name,), -1) for name in self.classes]]
        return Doubts(labels, log_odds(own, chances.max(axis=1)), lacking.argmax(axis=1), lacking.sum(axis=0))

    def _labels_of(self, estimator: Any) -> list[Label]:
        # Among names of mixed types, `targets` has made text of the numbers.
        known: dict[Any, Label] = {str(name): (name,) for name in self.classes} | {"": NOTHING}
        return [known.get(name, (name,)) for name in estimator.classes_.tolist()]
