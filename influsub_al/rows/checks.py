"""Argument checks for the public functions. Each error names the argument and gives the numbers."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.rows.containers import Rows, count_rows, indexable, is_dask

Labels: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def check_rows(name: str, rows: Rows) -> Rows:
    """The rows, ready to be taken by position. A Dask collection is not read."""
    rows = indexable(rows)
    if is_dask(rows):
        return rows
    if not (isinstance(rows, list) or len(getattr(rows, "shape", ()))):
        raise InputError(
            f"{name} must be an array, a sparse matrix, a DataFrame or a list of rows, "
            f"not {type(rows).__name__}"
        )
    if not count_rows(rows):
        raise InputError(f"{name} is empty: it has 0 rows")
    return rows


def check_labels(name: str, labels: Any, rows_name: str, rows: Rows) -> Labels:
    """The labels as an array: (n,) for one output, (n, outputs) for several."""
    array = labels.toarray() if sp.issparse(labels) else np.asarray(labels)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have 1 or 2 dimensions, not {array.ndim}")
    if len(array) != count_rows(rows):
        raise InputError(f"{name} has {len(array)} labels but {rows_name} has {count_rows(rows)} rows")
    unusable = ~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)
    if unusable.any():
        raise InputError(
            f"{name} has {unusable.sum()} missing or infinite values, "
            f"the first in row {np.argwhere(unusable)[0, 0]}"
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def check_same_columns(name: str, rows: Rows, other_name: str, other: Rows) -> None:
    if isinstance(rows, pd.DataFrame) and isinstance(other, pd.DataFrame):
        return  # a Pipeline may pick columns by name, and scikit-learn checks the names
    shape, expected = getattr(rows, "shape", ())[1:], getattr(other, "shape", ())[1:]
    if hasattr(rows, "shape") and hasattr(other, "shape") and shape != expected:
        raise InputError(f"rows of {name} have shape {shape} but rows of {other_name} have shape {expected}")


def check_validation(X_val: Rows, y_val: Any, X: Rows) -> tuple[Rows, Labels | None]:
    if X_val is None:
        if y_val is not None:
            raise InputError("y_val was given without X_val")
        return None, None
    X_val = check_rows("X_val", X_val.compute() if is_dask(X_val) else X_val)
    if not is_dask(X):
        check_same_columns("X_val", X_val, "X", X)
    return X_val, None if y_val is None else check_labels("y_val", y_val, "X_val", X_val)


def check_like_labels(name: str, labels: Labels | None, other_name: str, other: Labels | None) -> None:
    if labels is None or other is None:
        return
    if labels.shape[1:] != other.shape[1:]:
        raise InputError(f"{name} has shape {labels.shape} but {other_name} has shape {other.shape}")
    if isinstance(labels.flat[0], str) != isinstance(other.flat[0], str):
        raise InputError(f"{name} and {other_name} must both hold text, or both numbers")


def check_count(name: str, count: Any, available: int | None = None) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")
    if available is not None and int(count) > available:
        raise InputError(f"{name} is {count} but X has only {available} rows")
    return int(count)


def check_epsilon(epsilon: Any) -> float:
    if not isinstance(epsilon, Real) or not 0 <= float(epsilon) <= 1:
        raise InputError(f"epsilon must be a number from 0 to 1, not {epsilon!r}")
    return float(epsilon)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_random_state(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be None, a non-negative integer or a numpy generator, not {random_state!r}"
        ) from error
