"""Fingerprints that tell exact copies of a row apart from other rows."""

import pickle
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from influsub_al.rows.containers import Rows, chunks

Fingerprints: TypeAlias = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(rows: Rows) -> Fingerprints:
    """64 bits per row that depend on its values alone. Integer arithmetic keeps them exact."""
    return np.concatenate([np.empty(0, np.uint64), *map(_of_chunk, chunks(rows))])


def first_copies(prints: Fingerprints) -> NDArray[np.bool_]:
    """True for each row that repeats no earlier row."""
    return ~np.asarray(pd.Index(prints).duplicated())


def are_among(prints: Fingerprints, others: Fingerprints) -> NDArray[np.bool_]:
    return np.isin(prints, others, kind="sort")  # numpy 2.0.0's own choice of method can overflow


def _of_chunk(rows: Rows) -> Fingerprints:
    if sp.issparse(rows):
        terms = _bits(rows.data) * _column_factors(rows.indices)
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return np.asarray(np.diff(totals[rows.indptr]))
    if isinstance(rows, pd.DataFrame) and not all(map(pd.api.types.is_numeric_dtype, rows.dtypes)):
        columns = np.column_stack([_of_column(column) for _, column in rows.items()])
        return np.asarray(columns @ _column_factors(np.arange(rows.shape[1])))
    if isinstance(rows, pd.DataFrame):
        rows = rows.to_numpy(float, na_value=np.nan)
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        flat = rows.reshape(len(rows), -1)
        return np.asarray(np.einsum("ij,j->i", _bits(flat), _column_factors(np.arange(flat.shape[1]))))
    return _of_column(pd.Series(list(rows), dtype=object))


def _of_column(column: pd.Series) -> Fingerprints:
    if column.dtype == object:
        # Pickles stand in for what pandas cannot hash: dicts, lists, arrays and images.
        column = column.map(lambda cell: pickle.dumps(cell.tolist() if type(cell) is np.str_ else cell))
    return np.asarray(pd.util.hash_pandas_object(column, index=False))


def _bits(values: NDArray[np.generic]) -> Fingerprints:
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding zero turns -0.0 into 0.0
    # Round numbers differ in their top bits only, which multiplication would push out.
    bits ^= bits >> np.uint64(32)
    return np.asarray(bits)


def _column_factors(columns: NDArray[np.integer]) -> Fingerprints:
    return np.asarray(pd.util.hash_array(columns.astype(np.uint64) + _GOLDEN) | np.uint64(1))
