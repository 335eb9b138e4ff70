"""A table as labelled examples: which rows have a label, and whether labels are classes or numbers."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.rows.targets import FEW_CLASSES, Target, guess_target
from influsub_al.tables.table import Table, loose_name

# What R, databases and spreadsheets write for an empty cell.
NO_LABEL = {"NA", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"}


@dataclass(frozen=True)
class Examples:
    """The rows of a table that have a label."""

    features: pd.DataFrame
    labels: NDArray[Any]
    target: Target
    positions: NDArray[np.intp]  # in the table


def labelled_examples(table: Table, label: str, target: Target | None = None) -> Examples:
    name = table.column(label)
    labels = table.frame[name]
    if _holds_vectors(labels):
        raise InputError(f"Column {name!r} holds lists of numbers. A label must be one class or one number.")
    if not pd.api.types.is_numeric_dtype(labels):
        labels = _class_names(labels)
    positions = np.flatnonzero(labels.notna())
    labels = labels.iloc[positions]
    if labels.nunique() < 2:
        raise InputError(f"Column {name!r} has {labels.nunique()} different labels. At least 2 are needed.")
    target = target or guess_target(labels)
    if target == "number" and not pd.api.types.is_numeric_dtype(labels):
        raise InputError(f"Column {name!r} holds text such as {labels.iloc[0][:40]!r}, not numbers.")
    if target == "class" and labels.nunique() > max(FEW_CLASSES, len(labels) / 2):
        raise InputError(
            f"Column {name!r} has {labels.nunique():,} different values in {len(labels):,} rows, "
            "too many to be classes. Is it the label?"
        )
    features = table.frame.drop(columns=name).iloc[positions].reset_index(drop=True)
    features = features.loc[:, [_varies(column) for _, column in features.items()]]
    if features.columns.empty:
        raise InputError(f"No column other than {name!r} varies, so there is nothing to learn from.")
    # The order of a file's columns should not change a result.
    features = features[sorted(features.columns, key=loose_name)]
    return Examples(features, _as_array(labels, target), target, positions)


def _holds_vectors(column: pd.Series) -> bool:
    return bool(column.dtype == object) and any(isinstance(cell, np.ndarray) for cell in column.dropna()[:1])


def _varies(column: pd.Series) -> bool:
    return _holds_vectors(column) or any(part.nunique(dropna=False) > 1 for part in (column[:100], column))


def _class_names(labels: pd.Series) -> pd.Series:
    """One spelling for each class: the commonest of those that differ in case or a final full stop."""
    names = labels.astype(str).where(labels.notna())
    by_count = names.value_counts().index
    are_codes = all(len(name) == 2 and name.isupper() for name in by_count)  # EU, NA, SA
    commonest: dict[str, str] = {}
    spelling = {}
    for name in by_count:
        if name not in NO_LABEL or are_codes:
            key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
            spelling[name] = commonest.setdefault(key if len(key) > 1 else name, name)  # a and A may differ
    return names.map(spelling)


def _as_array(labels: pd.Series, target: Target) -> NDArray[Any]:
    if target == "number":
        return np.asarray(labels, dtype=np.float64)
    if not pd.api.types.is_numeric_dtype(labels):
        return np.asarray(labels, dtype=object)
    whole = (labels == labels.round()).all()
    return np.asarray(labels, dtype=np.int64) if whole else np.asarray(labels.astype(str), dtype=object)
