"""A number for each row, such as a price or a rating."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.labelling.kinds.base import NOTHING, Doubts, Guess, Kind, Label

BINS = 8


@dataclass(frozen=True)
class Number(Kind):
    name = "number"

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    whole: bool = False

    def read(self, value: Any) -> Label:
        if value is None and self.optional:
            return NOTHING
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{str(value)[:60]!r} is not a finite number")
        return float(value)

    def plain(self, label: Label) -> Any:
        if isinstance(label, tuple):
            return None
        return int(label) if self.whole and label.is_integer() else label

    def targets(self, labels: Sequence[Label]) -> NDArray[Any]:
        return np.array(labels, dtype=float)

    def guess(self, estimator: Any, X: Any) -> list[Guess]:
        return [(self.nearest(number), None) for number in np.ravel(estimator.predict(X)).tolist()]

    def assess(self, estimator: Any, X: Any, labels: Sequence[Label] | None, tolerance: float) -> Doubts:
        """A regressor has no confidence, so it can only doubt a label that is far from its own."""
        own = np.ravel(estimator.predict(X))
        labels = labels or [self.nearest(number) for number in own.tolist()]
        given = np.array([np.nan if label == NOTHING else label for label in labels])
        distance = np.nan_to_num(np.abs(given - own)) / max(
            tolerance + self.step / 2, 1e-5 * own.std() + 1e-12
        )
        return Doubts(
            labels, 2 * np.maximum(1 - distance, -3), np.zeros(len(own), dtype=np.intp), np.zeros(0)
        )

    def nearest(self, number: float) -> float:
        """The closest value that a person could enter."""
        if self.step > 0:
            origin = self.low if math.isfinite(self.low) else 0.0
            number = round(origin + round((number - origin) / self.step) * self.step, 10)
        else:
            number = float(f"{number:.6g}")
        return float(min(max(number, self.low), self.high))

    def offer(self) -> list[Any]:
        return [self.name, str((self.low, self.high, self.step))]

    def show(self, label: Label) -> str:
        return super().show(label) if isinstance(label, tuple) else f"{label:g}"

    def error(self, said: Label, true: Label) -> float:
        if isinstance(said, tuple) or isinstance(true, tuple):
            return 0.0 if said == true else math.inf
        return abs(said - true)

    def settle(self, labels: Sequence[Label]) -> Label:
        """The median, unless most people found that the question does not apply."""
        numbers = [label for label in labels if not isinstance(label, tuple)]
        if 2 * len(numbers) < len(labels):
            return NOTHING
        return self.nearest(statistics.median(numbers)) if self.whole else statistics.median(numbers)

    def tally(self, labels: Sequence[Label]) -> list[tuple[str, int]]:
        numbers = [label for label in labels if not isinstance(label, tuple)]
        if len(values := Counter(numbers)) <= BINS + 2:
            bars = [(self.show(value), values[value]) for value in sorted(values)]
        else:
            counts, edges = np.histogram(numbers, BINS)
            bars = [(f"{edges[at]:.4g} to {edges[at + 1]:.4g}", int(counts[at])) for at in range(BINS)]
        return bars + super().tally(labels)
