"""Dates as people spell them: 2024-01-31, 31/01/24, 1/31/2024 2:30 PM, 31 Jan 2024."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.tables.cells import as_texts

ISO = r"^\d{4}[-/.]\d\d?[-/.]\d\d?([ T]\d.{0,30})?$"
SPELLED = (
    r"^(?:[A-Za-z]{3,9},? )??(\d\d?|[A-Za-z]{3,9})[-/. ]+(\d\d?|[A-Za-z]{3,9})(?:st|nd|rd|th)?"
    r"[-/., ]+(\d{4}|\d\d)"
    r"(?:,?[ T](\d\d?)(:\d\d[\d:.]*) ?([AaPp][Mm])?(.{0,6}))?$"
)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
FIRST_YEAR = 1969  # of those written with two digits, as in POSIX


def iso_dates(column: pd.Series) -> pd.Series:
    """In UTC, with NaT for whatever is not a date."""
    return pd.to_datetime(column, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(None)


def as_days(dates: pd.Series) -> NDArray[np.float64]:
    days = (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1).as_unit("s")
    return np.asarray(days.to_numpy(dtype=float, na_value=np.nan))


def read_dates(column: pd.Series, day_first: bool) -> pd.Series:
    if column.dtype.kind == "M":
        return iso_dates(column)
    distinct = (texts := as_texts(column)).unique()
    is_iso = pc.match_substring_regex(distinct, ISO)
    others = [cell and _as_iso(cell, day_first) for cell in pc.if_else(is_iso, None, distinct).to_pylist()]
    iso = pc.if_else(is_iso, distinct, pa.array(others, distinct.type))
    return iso_dates(iso.to_pandas()).take(pc.index_in(texts, distinct).to_numpy()).reset_index(drop=True)


def _as_iso(cell: str, day_first: bool) -> str | None:
    if not (match := re.match(SPELLED, " ".join(cell.split()), re.ASCII)):
        return None
    first, second, year, hour, minutes, half, zone = match.groups("")
    day, month = (first, second) if second.isalpha() or (day_first and first.isdigit()) else (second, first)
    month = next((str(at) for at, name in enumerate(MONTHS, 1) if name.startswith(month.lower())), month)
    if len(year) == 2:
        year = str(FIRST_YEAR + (int(year) - FIRST_YEAR) % 100)
    if half:
        hour = str(int(hour) % 12 + 12 * (half.lower() == "pm"))
    return f"{year}-{month:0>2}-{day:0>2}" + (hour and f"T{hour:0>2}{minutes}{zone}")
