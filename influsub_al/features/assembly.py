"""Columns of known kinds as one feature matrix. Everything here is fitted without labels."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from influsub_al.errors import InputError
from influsub_al.features.columns import Kind, as_days, as_numbers, as_text
from influsub_al.features.text import tfidf

Features: TypeAlias = "NDArray[np.float32] | sparse.csr_matrix"

FIT_ROWS = 50_000
SKEWED = 2.0
MAX_DEVIATIONS = 8.0
MAX_LEVELS = 5_000
DENSE_WIDTH = 500
DENSE_SHARE = 0.2


class Assembler:
    """Joins a block for each text column (TF-IDF), each vector column, and the table's other columns.

    Where there are several blocks, each gets the same total variance, so that none drowns the rest.
    """

    def __init__(self, kinds: dict[str, Kind]) -> None:
        if not kinds:
            raise InputError("No column holds anything to learn from: all are empty or are identifiers.")
        self.kinds = kinds

    def fit_transform(self, frame: pd.DataFrame) -> Features:
        sample = frame.sample(FIT_ROWS, random_state=0) if len(frame) > FIT_ROWS else frame
        table = {name: kind for name, kind in self.kinds.items() if kind in ("number", "date", "category")}
        self._blocks: list[_Table | _Words | _Vectors] = [_Table(sample, table)] if table else []
        for name, kind in self.kinds.items():
            if kind not in table.values():
                self._blocks.append(_Words(sample, name) if kind == "text" else _Vectors(frame, name))
        parts = [block.transform(frame) for block in self._blocks]
        self._weights = [_variance(part) ** -0.5 for part in parts] if len(parts) > 1 else [1.0]
        width = sum(part.shape[1] for part in parts)
        stored = sum(part.size for part in parts)
        self._dense = width <= DENSE_WIDTH or stored >= DENSE_SHARE * width * len(frame)
        return self._join(parts)

    def transform(self, frame: pd.DataFrame) -> Features:
        return self._join([block.transform(frame) for block in self._blocks])

    def _join(self, parts: list[Any]) -> Features:
        for part, weight in zip(parts, self._weights, strict=True):
            part *= weight
        if not self._dense:
            return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr", dtype=np.float32)
        dense = [part.toarray() if sparse.issparse(part) else part for part in parts]
        return (dense[0] if len(dense) == 1 else np.hstack(dense)).astype(np.float32, copy=False)


def _variance(part: Any) -> float:
    """Summed over the columns; 1 for a constant block."""
    if sparse.issparse(part):
        total = part.multiply(part).sum() / part.shape[0] - np.square(part.mean(axis=0)).sum()
    else:
        total = part.var(axis=0, dtype=np.float64).sum()
    return float(total) if total > 1e-6 else 1.0


class _Words:
    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        self.name = name
        self.vectorizer = tfidf().fit([text or "." for text in as_text(frame[name])])  # never no vocabulary

    def transform(self, frame: pd.DataFrame) -> Any:
        return self.vectorizer.transform(as_text(frame[self.name])) * np.float32(0.5**0.5)


class _Vectors:
    """Embeddings as they are, with zeros for a gap."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        self.name = name
        widths = Counter(len(value) for value in frame[name] if isinstance(value, list | tuple | np.ndarray))
        self.width = widths.most_common(1)[0][0] if widths else 1

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        vectors = np.zeros((len(frame), self.width), dtype=np.float32)
        for row, value in enumerate(frame[self.name]):
            if isinstance(value, list | tuple | np.ndarray):
                if len(value) != self.width:
                    raise InputError(f"Row {row + 1} has a list of {len(value)} numbers, not {self.width}.")
                vectors[row] = value
        return np.nan_to_num(vectors, copy=False, posinf=0, neginf=0)


class _Table:
    """Standardised numbers, a flag for each that has gaps, and one-hot categories."""

    def __init__(self, frame: pd.DataFrame, kinds: Mapping[str, Kind]) -> None:
        self.categories = [name for name, kind in kinds.items() if kind == "category"]
        self.readers = {
            name: as_days if kind == "date" else as_numbers
            for name, kind in kinds.items()
            if kind != "category"
        }
        self.scales = {name: _Scale(read(frame[name])) for name, read in self.readers.items()}
        self.one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_LEVELS, dtype=np.float32)
        if self.categories:
            self.one_hot.fit(self._levels(frame))

    def _levels(self, frame: pd.DataFrame) -> NDArray[np.object_]:
        return np.array([as_text(frame[name]) for name in self.categories], dtype=object).T

    def transform(self, frame: pd.DataFrame) -> Any:
        columns = [
            column for name, read in self.readers.items() for column in self.scales[name](read(frame[name]))
        ]
        numbers = np.array(columns, dtype=np.float32).reshape(len(columns), len(frame)).T.copy()
        if not self.categories:
            return numbers
        return sparse.hstack([sparse.csr_matrix(numbers), self.one_hot.transform(self._levels(frame))], "csr")


class _Scale:
    """Standardises one column. A long tail, as of prices or counts, is first pulled in by arcsinh."""

    def __init__(self, values: NDArray[np.float64]) -> None:
        known = values[~np.isnan(values)]
        self.has_gaps = len(known) < len(values)
        self.centre, self.tail, self.mean, self.deviation = 0.0, 0.0, 0.0, np.inf
        if len(known) and known.min() < known.max():
            self.centre = float(np.median(known))
            unit = (known - self.centre) / np.abs(known - self.centre).max()  # cannot overflow when cubed
            if abs(np.mean(((unit - unit.mean()) / unit.std()) ** 3)) > SKEWED:
                self.tail = float(np.median(np.abs(known[known != self.centre] - self.centre)))
            known = self._compress(known)
            self.mean, self.deviation = float(known.mean()), float(known.std())

    def _compress(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.arcsinh((values - self.centre) / self.tail) if self.tail else values

    def __call__(self, values: NDArray[np.float64]) -> list[NDArray[Any]]:
        scores = np.nan_to_num((self._compress(values) - self.mean) / self.deviation)
        scores = scores.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        return [scores, np.isnan(values)] if self.has_gaps else [scores]
