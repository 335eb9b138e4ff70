"""One column's values as a block of features. Saved models hold these, so none gives a single row away."""

import math
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from influsub_al.models.pool_geometry import Moments

COMMON = 5  # rows must have a word or a category for it to be stored
MAX_LEVELS = 5_000
BUCKETS_PER_RARE_VALUE, FEWEST_BUCKETS = 4, 16
SKEWED = 2.0
MAX_DEVIATIONS = 8.0
VIEW_WIDTH = 192  # so that two views cost a model no more time than one did
ROWS_FOR_AXES = 2_000  # fewer do not show the main directions well, and are quick at any width


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A place for each common value. The others are hashed into `buckets` further places, and not stored."""

    places: Mapping[str, int]
    buckets: int

    @classmethod
    def of(cls, rows_with: Mapping[str, int], most: int, most_buckets: int) -> Self:
        common = sorted((-count, value) for value, count in rows_with.items() if count >= COMMON)[:most]
        places = {value: place for place, value in enumerate(sorted(value for _, value in common))}
        wanted = BUCKETS_PER_RARE_VALUE * (len(rows_with) - len(places))
        return cls(places, min(max(wanted, FEWEST_BUCKETS), most_buckets) if wanted else 0)

    def count(self, rows: Iterable[Iterable[str]]) -> sparse.csr_matrix:
        """How often each row has the values of each place."""
        known, found, ends = max(self.places.values(), default=-1) + 1, array("i"), [0]
        for values in rows:
            for value in values:
                if (place := self.places.get(value)) is not None:
                    found.append(place)
                elif self.buckets:
                    found.append(known + zlib.crc32(value.encode(errors="replace")) % self.buckets)
            ends.append(len(found))
        shape = len(ends) - 1, known + self.buckets
        counts = sparse.csr_matrix((np.ones(len(found), np.float32), np.array(found), ends), shape)
        counts.sum_duplicates()
        return counts


@dataclass(frozen=True, eq=False)
class Levels:
    """A category, one-hot."""

    column: str
    vocabulary: Vocabulary

    @classmethod
    def fit(cls, column: str, values: Sequence[str]) -> Self:
        return cls(column, Vocabulary.of(Counter(values), MAX_LEVELS, MAX_LEVELS))

    def transform(self, values: Sequence[str]) -> sparse.csr_matrix:
        levels: dict[str, int] = {}
        codes = [levels.setdefault(value, len(levels)) for value in values]
        return self.vocabulary.count([level] for level in levels)[codes]


@dataclass(frozen=True, eq=False)
class Vectors:
    """Embeddings, with zeros for a gap. One view among several is centred, and cut to its main directions."""

    column: str
    width: int
    centre: NDArray[np.float32] | None = None
    axes: NDArray[np.float32] | None = None

    @classmethod
    def fit(cls, column: str, values: Sequence[Any]) -> Self:
        return cls(column, next((len(value) for value in values if value is not None), 1))

    @classmethod
    def fit_view(cls, column: str, values: Sequence[Any]) -> Self:
        if not (known := [value for value in values if value is not None]):
            return cls(column, 1)
        moments, width = Moments.of(np.array(known)), len(known[0])
        if len(known) < ROWS_FOR_AXES or width <= VIEW_WIDTH:
            return cls(column, width, moments.centre)
        return cls(column, width, moments.centre, moments.principal()[1][:, -VIEW_WIDTH:].astype(np.float32))

    def transform(self, values: Sequence[Any]) -> NDArray[np.float32]:
        gap = np.zeros(self.width, np.float32) if self.centre is None else self.centre
        vectors = np.array([gap if value is None else value for value in values], dtype=np.float32)
        vectors = vectors.reshape(len(values), self.width)
        vectors -= gap
        return vectors if self.axes is None else vectors @ self.axes


@dataclass(frozen=True)
class Likeness:
    """The cosine of each two of a row's texts or images, in one view. No sum of their vectors shows it."""

    columns: tuple[str, ...]
    gap: float = 0.0  # stands in where one of the two is missing

    @classmethod
    def fit(cls, columns: tuple[str, ...], values: Sequence[Sequence[Any]]) -> Self:
        cosines = cls(columns, math.nan).transform(values)
        known = cosines[~np.isnan(cosines)]
        return cls(columns, round(float(np.median(known)), 2) if len(known) else 0.0)

    def transform(self, values: Sequence[Sequence[Any]]) -> NDArray[np.float32]:
        cosines = [
            [self.gap if a is None or b is None else a @ b for a, b in zip(*pair, strict=True)]
            for pair in combinations(values, 2)
        ]
        return np.array(cosines, dtype=np.float32).T


@dataclass(frozen=True)
class Scale:
    """A standardised number, and a flag if it has gaps. A long tail, as of prices, is first pulled in."""

    column: str
    has_gaps: bool
    centre: float = 0.0
    tail: float = 0.0
    mean: float = 0.0
    deviation: float = math.inf

    @classmethod
    def fit(cls, column: str, values: NDArray[np.float64]) -> Self:
        known = np.sort(values[~np.isnan(values)])
        has_gaps, centre, tail = len(known) < len(values), 0.0, 0.0
        if not len(known) or known[0] == known[-1]:
            return cls(column, has_gaps)
        offsets = known - np.median(known)
        unit = offsets / np.abs(offsets).max()  # cannot overflow when cubed
        if abs(np.mean(((unit - unit.mean()) / unit.std()) ** 3)) > SKEWED:
            tail = float(f"{np.median(np.abs(offsets[offsets != 0])):.2g}")
            centre = round(float(np.median(known)) / tail * 8) * tail / 8
            known = np.arcsinh((known - centre) / tail)
        # Exact moments, less the labelled rows' share, would be those of the last unlabelled rows.
        reach = 2.0 ** min(round(math.log2(np.abs(known - known.mean()).max())), 1000)
        step = min(4 / len(known), 1)
        mean = round(float(known.mean()) / reach / step) * step * reach
        variance = math.ceil(float(np.var((known - mean) / reach)) / step) * step
        return cls(column, has_gaps, centre, tail, mean, reach * math.sqrt(variance))

    def transform(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            pulled_in = np.arcsinh((values - self.centre) / self.tail) if self.tail else values
            scores = np.nan_to_num((pulled_in - self.mean) / self.deviation).clip(
                -MAX_DEVIATIONS, MAX_DEVIATIONS
            )
        return np.array([scores, np.isnan(values)] if self.has_gaps else [scores], dtype=np.float32).T
