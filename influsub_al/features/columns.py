"""What each raw column holds, and its values in that form."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

Kind = Literal["number", "date", "category", "text", "vector", "image"]

SAMPLE_ROWS = 5_000
NEARLY_ALL = 0.98  # a few cells such as "n/a" do not turn numbers into categories
FEW_LEVELS = 30


def infer_kinds(frame: pd.DataFrame) -> dict[str, Kind]:
    """The kind of each useful column. Empty columns, and identifiers beside other columns, are left out."""
    sample = frame.sample(SAMPLE_ROWS, random_state=0) if len(frame) > SAMPLE_ROWS else frame
    kinds = {name: _kind(sample[name], alone=frame.shape[1] == 1) for name in frame.columns}
    return {name: kind for name, kind in kinds.items() if kind}


def _kind(column: pd.Series, *, alone: bool) -> Kind | None:
    values = column.dropna()
    if values.empty:
        return None
    if is_datetime64_any_dtype(values):
        return "date"
    if is_numeric_dtype(values):
        return "number"
    if np.mean([as_vector(value) is not None for value in values.iloc[:100]]) > 0.5:
        return "vector"
    texts = pd.Series([text for text in as_text(values) if text], dtype=object)
    if texts.empty:
        return None
    if np.isfinite(as_numbers(texts)).mean() >= NEARLY_ALL:
        return "number"
    if texts.str.match(r"\d{4}-\d\d-\d\d").all() and np.isfinite(as_days(texts)).mean() >= NEARLY_ALL:
        return "date"
    if alone:
        return "text"
    levels = pd.Series(texts.unique(), dtype=object)
    repeats = len(levels) <= len(texts) / 2
    if repeats and len(levels) <= FEW_LEVELS:
        return "category"
    if levels.str.fullmatch(r"(?=.*\d)[!-~]+").mean() >= NEARLY_ALL:  # codes: their spelling means nothing
        return "category" if len(levels) < NEARLY_ALL * len(texts) else None
    is_prose = levels.str.count(r"\s+").mean() >= 2 or levels.str.len().mean() >= 30
    return "category" if repeats and not is_prose else "text"


def as_text(column: pd.Series) -> list[str]:
    """Stripped strings, with "" for a gap."""
    return [
        "" if missing else str(value).strip() for value, missing in zip(column, column.isna(), strict=True)
    ]


def as_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Floats, with NaN for whatever is not a finite number."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def as_days(column: pd.Series) -> NDArray[np.float64]:
    """Days since 1970, with NaN for whatever is not a date."""
    dates = pd.to_datetime(column, errors="coerce", format="ISO8601", utc=True)
    return as_numbers((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))


def as_vector(value: Any) -> NDArray[np.float32] | None:
    """A flat, finite, non-empty list of numbers as an array; None for anything else."""
    if not isinstance(value, list | tuple | np.ndarray):
        return None
    try:
        vector = np.asarray(value, dtype=np.float32)
    except (TypeError, ValueError):
        return None
    return vector if vector.ndim == 1 and vector.size and np.isfinite(vector).all() else None
