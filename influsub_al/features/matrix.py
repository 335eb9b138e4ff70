"""The blocks of all columns as one feature matrix. Everything here is fitted without labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from influsub_al.features.blocks import Levels, Likeness, Scale, Vectors
from influsub_al.features.encoding import Values
from influsub_al.features.layout import Column, Encoder, views_of
from influsub_al.features.words import Words
from influsub_al.models.pool_geometry import POOL_ROWS, column_variances
from influsub_al.rows.containers import take_rows

Features: TypeAlias = "NDArray[np.float32] | sparse.csr_matrix"
Block: TypeAlias = Scale | Levels | Words | Vectors | Likeness

FIT_ROWS = 50_000
DENSE_WIDTH = 500
DENSE_SHARE = 0.2
MOST_COMPARED = 12  # texts or images of one row


@dataclass(frozen=True)
class Assembly:
    blocks: Sequence[Block]
    weights: Sequence[float]
    dense: bool
    spans: Sequence[tuple[int, int]] = ()  # for each block, the features from and up to
    groups: Sequence[int] = ()  # for each block; those of a group share one weight

    @classmethod
    def fit(cls, columns: Sequence[Column], values: Values) -> tuple[Self, Features]:
        """Each text, each vector and the rest of the table get the same variance, so none drowns another."""
        groups = _fit_blocks(columns, values)
        grouped = [[_part(block, values) for block in group] for group in groups]
        weights = [_weight(parts) if len(groups) > 1 else 1.0 for parts in grouped]
        parts = [part for group in grouped for part in group]
        ends = np.cumsum([0, *(part.shape[1] for part in parts)]).tolist()
        width, stored = ends[-1], sum(part.size for part in parts)
        assembly = cls(
            [block for group in groups for block in group],
            [weight for weight, group in zip(weights, groups, strict=True) for _ in group],
            dense=bool(width <= DENSE_WIDTH or stored >= DENSE_SHARE * width * parts[0].shape[0]),
            spans=list(pairwise(ends)),
            groups=[number for number, group in enumerate(groups) for _ in group],
        )
        return assembly, assembly._join(parts)

    def transform(self, values: Values) -> Features:
        return self._join([_part(block, values) for block in self.blocks])

    @property
    def views(self) -> NDArray[np.intp]:
        """For each feature, its group."""
        return np.repeat(self.groups, [stop - start for start, stop in self.spans])

    def _join(self, parts: list[Any]) -> Features:
        for part, weight in zip(parts, self.weights, strict=True):
            part *= weight
        if not self.dense:
            return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr", dtype=np.float32)
        if len(parts) == 1 and not sparse.issparse(parts[0]):
            return np.ascontiguousarray(parts[0])
        ends = np.cumsum([part.shape[1] for part in parts])
        matrix = np.zeros((parts[0].shape[0], ends[-1]), np.float32)
        for part, place in zip(parts, np.split(matrix, ends[:-1], axis=1), strict=True):
            if sparse.issparse(part):  # cell by cell, as a dense copy of each would double the memory
                cells = part.tocoo()
                place[cells.row, cells.col] = cells.data
            else:
                place[:] = part
        return matrix


def _part(block: Block, values: Values) -> Any:
    if isinstance(block, Likeness):
        return block.transform([values[key] for key in block.columns])
    return block.transform(values[block.column])


def _fit_blocks(columns: Sequence[Column], values: Values) -> list[list[Block]]:
    count = len(values[columns[0].name])
    sample = np.random.default_rng(0).permutation(count)[:FIT_ROWS]
    numbers: list[Block] = []
    categories: list[Block] = []
    others: list[list[Block]] = []
    alike: dict[Encoder, list[str]] = defaultdict(list)
    views = views_of(columns)
    for column in views:
        name, some = column.key, take_rows(values[column.key], sample)
        if column.encoder:
            alike[column.encoder].append(name)
        if column.encoder and sum(view.encoder is not None for view in views) > 1:
            known = [value for value in some if value is not None] or values[name]
            others.append([Vectors.fit_view(name, known[:POOL_ROWS])])
        elif column.encoder or column.kind == "vector":
            others.append([Vectors.fit(name, values[name])])
        elif column.kind == "text":
            others.append([Words.fit(name, "words", some), Words.fit(name, "pieces", some)])
        elif column.kind == "category":
            categories.append(Levels.fit(name, some))
        else:
            numbers.append(Scale.fit(name, some))
    for keys in (tuple(keys[:MOST_COMPARED]) for keys in alike.values() if len(keys) > 1):
        others.append([Likeness.fit(keys, [take_rows(values[key], sample) for key in keys])])
    return [group for group in (numbers + categories, *others) if group]


def _weight(parts: list[Any]) -> float:
    variance = sum(float(column_variances(part).sum()) for part in parts if part.shape[1])
    return float(variance**-0.5) if variance > 1e-6 else 1.0
