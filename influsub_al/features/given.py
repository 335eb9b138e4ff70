"""The rows that a caller gives, as one of two things: ready features, or a frame of cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from influsub_al.errors import InputError
from influsub_al.features.fields import Row
from influsub_al.rows.containers import Rows, chunks

ONLY_COLUMN = "value"  # the name given to a plain list of texts or images
MAX_COLUMNS = 10_000
NOT_FINITE = "it holds a value that is not a finite number"


def matrix_or_frame(rows: Rows) -> Rows:
    """A numeric matrix is never copied. A DataFrame's column names become strings."""
    if sparse.issparse(rows):
        return rows.tocsr()
    if isinstance(rows, str | bytes | Path | Mapping) or not hasattr(rows, "__iter__"):
        raise InputError(f"Give a list of rows, not one {type(rows).__name__}. Wrap a single row in [ ].")
    if isinstance(rows, pd.DataFrame):
        names = [str(name) for name in rows.columns]
        _check_names(names)
        return rows.set_axis(names, axis=1).reset_index(drop=True)
    if getattr(rows, "ndim", 1) > 2:
        raise InputError(f"The rows have {rows.ndim} dimensions. Give one row of features for each item.")
    if getattr(rows, "ndim", 1) == 2:
        rows = np.asarray(rows)
        return rows if rows.dtype.kind in "biuf" else matrix_or_frame(pd.DataFrame(rows).infer_objects())
    values = (
        rows.reset_index(drop=True) if isinstance(rows, pd.Series) else pd.Series(list(rows), dtype=object)
    )
    if len(values) and isinstance(values[0], Mapping):
        return frame_of([{str(name): cell for name, cell in row.items()} for row in values])
    if all(isinstance(row, list | tuple | np.ndarray) for row in values) and len(set(map(len, values))) == 1:
        return matrix_or_frame(np.asarray(pd.DataFrame(values.tolist())))
    return pd.DataFrame({ONLY_COLUMN: values})


def frame_of(rows: Sequence[Row]) -> pd.DataFrame:
    names = list(dict.fromkeys(name for row in rows for name in row))
    _check_names(names)
    columns = {name: pd.Series([row.get(name) for row in rows], dtype=object) for name in names}
    return pd.DataFrame(columns, index=range(len(rows)))


def _check_names(names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"The rows have {len(names):,} different columns; the limit is {MAX_COLUMNS:,}.")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are named {name[:40]!r}. Give each a name of its own.")


def plain_rows(frame: pd.DataFrame) -> list[Row]:
    """The filled cells, in a form that does not depend on the column's dtype: one gap turns 3 into 3.0."""
    return [
        {name: _plain(cell) for name, cell in row.items() if pd.isna(cell) is not True}
        for row in frame.to_dict("records")
    ]


def _plain(cell: Any) -> Any:
    if isinstance(cell, Path):
        return cell.as_posix()
    return int(cell) if isinstance(cell, Real) and not isinstance(cell, bool) and cell % 1 == 0 else cell  # type: ignore[call-overload]


def finite_rows(matrix: Rows) -> NDArray[np.bool_]:
    """Whether each row of ready features still holds only finite numbers as float32."""
    found = [np.empty(0, dtype=bool)]
    with np.errstate(over="ignore", invalid="ignore"):
        for part in chunks(matrix):
            found.append(np.isfinite(as_float32(part) @ np.zeros(matrix.shape[1], np.float32)))
    return np.concatenate(found)


def as_float32(matrix: Rows) -> Rows:
    if sparse.issparse(matrix):
        return sparse.csr_matrix(matrix, dtype=np.float32)
    return np.asarray(matrix, dtype=np.float32)
