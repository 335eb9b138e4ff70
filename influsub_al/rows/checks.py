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

# Numbers often come out of a mixed table as Python objects, which scikit-learn does not take for numbers.
_NUMBER_TYPES = {
    "boolean": bool,
    "integer": int,
    "floating": float,
    "mixed-integer-float": float,
    "decimal": float,
}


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
    if array.dtype == object and (
        dtype := _NUMBER_TYPES.get(pd.api.types.infer_dtype(array.ravel(), skipna=False))
    ):
        array = array.astype(dtype)
    unusable = ~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)
    if unusable.any():
        raise InputError(
            f"{name} has {unusable.sum()} missing or infinite values, "
            f"the first in row {np.argwhere(unusable)[0, 0]}"
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def check_weights(name: str, weights: Any, rows_name: str, rows: Rows) -> NDArray[np.float64]:
    array = check_labels(name, weights, rows_name, rows)
    if array.ndim > 1 or array.dtype.kind not in "biuf" or (array < 0).any() or not array.any():
        raise InputError(f"{name} must hold one number for each row, none of them negative and not all zero")
    return array.astype(np.float64)


def check_columns(name: str, rows: Rows, other_name: str, other: Rows, *, by_name: bool) -> Rows:
    """The rows, with their columns in the order of `other`'s.

    `by_name` says that the estimator picks its columns by name, so two DataFrames may differ in the rest.
    """
    if hasattr(rows, "columns") and hasattr(other, "columns"):
        if list(rows.columns) == list(other.columns):
            return rows
        unshared = set(rows.columns) ^ set(other.columns)
        if not unshared:
            return rows[list(other.columns)]
        if not by_name:
            listed = ", ".join(sorted(map(repr, unshared))[:5])
            raise InputError(f"{name} and {other_name} must have the same columns, but only one has {listed}")
    elif hasattr(rows, "shape") and hasattr(other, "shape") and not (is_dask(rows) or is_dask(other)):
        shape, expected = rows.shape[1:], other.shape[1:]
        if shape != expected:
            raise InputError(
                f"rows of {name} have shape {shape} but rows of {other_name} have shape {expected}"
            )
    return rows


def check_validation(
    X_val: Rows, y_val: Any, other_name: str, other: Rows, *, by_name: bool
) -> tuple[Rows, Labels | None]:
    if X_val is None:
        if y_val is not None:
            raise InputError("y_val was given without X_val")
        return None, None
    X_val = check_rows("X_val", X_val.compute() if is_dask(X_val) else X_val)
    X_val = check_columns("X_val", X_val, other_name, other, by_name=by_name)
    return X_val, None if y_val is None else check_labels("y_val", y_val, "X_val", X_val)


def check_like_labels(name: str, labels: Labels | None, other_name: str, other: Labels | None) -> None:
    if labels is None or other is None:
        return
    if labels.shape[1:] != other.shape[1:]:
        raise InputError(f"{name} has shape {labels.shape} but {other_name} has shape {other.shape}")
    if isinstance(labels.flat[0], str) != isinstance(other.flat[0], str):
        raise InputError(f"{name} and {other_name} must both hold text, or both numbers")


def check_shared_classes(name: str, labels: Labels | None, other_name: str, other: Labels) -> None:
    if labels is None:
        return
    classes, others = (pd.unique(part.ravel()).tolist() for part in (labels, other))
    if set(classes).isdisjoint(others):
        raise InputError(
            f"{name} and {other_name} have no class in common: the first has {classes[:3]} among "
            f"its {len(classes)}, and the second {others[:3]} among its {len(others)}"
        )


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
