"""Rows in any container: arrays, memmaps, sparse matrices, DataFrames, lists and Dask collections."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

Rows: TypeAlias = Any
Positions: TypeAlias = NDArray[np.intp]
OnProgress: TypeAlias = Callable[[int, int], None]  # told (done, total)
Summary = TypeVar("Summary")

CHUNK_CELLS = 4_000_000
_MERGED_AT_ONCE = 8


def is_dask(rows: Rows) -> bool:
    return hasattr(rows, "__dask_graph__")


def indexable(rows: Rows) -> Rows:
    """The same rows in a container that can be sliced by position."""
    if sp.issparse(rows):
        return rows.tocsr()
    if isinstance(rows, tuple):
        return list(rows)
    is_known = isinstance(rows, np.ndarray | pd.DataFrame | pd.Series) or is_dask(rows)
    if isinstance(rows, np.matrix) or (hasattr(rows, "__array__") and not is_known):
        return np.asarray(rows)
    return rows


def count_rows(rows: Rows) -> int:
    if is_dask(rows):
        return sum(_blocks(rows)[1])
    return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)


def take_rows(rows: Rows, positions: Positions | slice) -> Rows:
    """Rows by position, never by label, in the kind of container that they came in."""
    if is_dask(rows):
        return _take_from_blocks(rows, np.asarray(positions))
    if isinstance(rows, pd.DataFrame | pd.Series):
        return rows.iloc[positions]
    if isinstance(rows, list | tuple) and not isinstance(positions, slice):
        return [rows[position] for position in positions]
    return indexable(rows)[positions]


def stack_rows(parts: Sequence[Rows]) -> Rows:
    """One container with the rows of all parts. Sparse parts make it sparse."""
    if len(parts) == 1:
        return parts[0]
    if any(sp.issparse(part) for part in parts):
        return sp.vstack([sp.csr_matrix(part) for part in parts], format="csr")
    first = parts[0]
    if isinstance(first, pd.DataFrame):
        named = [
            part if isinstance(part, pd.DataFrame) else pd.DataFrame(part, columns=first.columns)
            for part in parts
        ]
        return pd.concat(named)
    if isinstance(first, pd.Series):
        return pd.concat([pd.Series(part, name=first.name) for part in parts])
    if all(isinstance(part, list) for part in parts):
        return list(chain.from_iterable(parts))
    return np.concatenate(parts)


def chunks(rows: Rows, outputs_per_row: int = 1) -> Iterator[Rows]:
    """Consecutive slices, small enough that a model's temporaries stay bounded."""
    rows = indexable(rows)
    total = count_rows(rows)
    if sp.issparse(rows):
        width = rows.nnz // max(total, 1)
    else:
        # Text and other objects grow in a Pipeline by an unknown factor.
        shape = getattr(rows, "shape", ())
        width = int(np.prod(shape[1:])) if len(shape) > 1 else 256
    step = max(CHUNK_CELLS // max(width, outputs_per_row, 64), 16)
    for start in range(0, total, step):
        yield rows if step >= total else take_rows(rows, slice(start, start + step))


def summarise(
    rows: Rows, summary: Callable[[Rows, int], Summary], merge: Callable[[list[Summary]], Summary]
) -> Summary:
    """`summary(block, first position)` of each block, merged. Dask blocks stay on their workers."""
    if not is_dask(rows):
        return summary(rows, 0)
    import dask

    blocks, lengths = _blocks(rows)
    # As a node of its own, the function (which holds the model) is sent once, not with each block.
    shared = dask.delayed(summary)
    parts = [
        dask.delayed(_apply)(shared, block, start)
        for block, start, length in zip(blocks, accumulate([0, *lengths]), lengths, strict=False)
        if length
    ]
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [dask.delayed(merge)(parts[start : start + _MERGED_AT_ONCE]) for start in starts]
    merged: Summary = parts[0].compute()
    return merged


def _apply(summary: Callable[[Rows, int], Summary], block: Rows, start: int) -> Summary:
    return summary(indexable(block), start)


def _blocks(rows: Rows) -> tuple[list[Any], list[int]]:
    """A Dask collection as lazy blocks of whole rows, and their lengths."""
    import dask

    if hasattr(rows, "chunks"):
        whole_rows = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
        blocks = list(whole_rows.to_delayed().ravel())
        if not np.isnan(rows.shape[0]):
            return blocks, list(whole_rows.chunks[0])
    else:
        blocks = rows.to_delayed()
    return blocks, list(dask.compute(*map(dask.delayed(count_rows), blocks)))


def _take_from_blocks(rows: Rows, positions: Positions) -> Rows:
    import dask

    blocks, lengths = _blocks(rows)
    starts = np.cumsum([0, *lengths])
    owners = np.searchsorted(starts, positions, side="right") - 1
    parts = [
        dask.delayed(take_rows)(blocks[owner], positions[owners == owner] - starts[owner])
        for owner in np.unique(owners)
    ]
    by_block = np.argsort(owners, kind="stable")
    return take_rows(stack_rows(dask.compute(*parts)), np.argsort(by_block))
