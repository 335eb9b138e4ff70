"""Settle each column's name and type: numbers, dates or text."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from influsub_al.errors import InputError
from influsub_al.tables.file_numbers import Numbers, read_numbers
from influsub_al.tables.table import Parsed, check_shape, find_column

DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4})([ T]\d.{0,30})?")


def typed_frame(parsed: Parsed, ignore: Sequence[str]) -> pd.DataFrame:
    columns = _named_columns(parsed)
    for name in {find_column(name, columns) for name in ignore}:
        del columns[name]
    typed: dict[str, Any] = {}
    numbers: dict[str, Numbers] = {}

    def locate(name: str, row: int) -> str:
        return f"Line {parsed.lines[row] if parsed.lines else row + 1}, column {name!r}"

    for name, column in columns.items():
        if not _is_text(column):
            typed[name] = _native(name, column)
        elif parsed.lines is None:
            typed[name] = _text(column)
        elif found := read_numbers(column, partial(locate, name)):
            typed[name], numbers[name] = None, found
        else:
            dates = _dates(column)
            typed[name] = _text(column) if dates is None else dates
    proven = {found.proven_mark for found in numbers.values()} - {None}
    for name, found in numbers.items():
        mark = _decimal_mark(found, proven, parsed.delimiter, columns[name], partial(locate, name))
        typed[name] = _narrow(found.readings[mark])
    return pd.DataFrame(typed)


def _named_columns(parsed: Parsed) -> dict[str, pa.Array]:
    if not parsed.columns or not len(parsed.columns[0]):
        raise InputError("It has no rows of data.")
    check_shape(len(parsed.columns[0]), len(parsed.columns))
    named = []
    for position, (name, column) in enumerate(zip(parsed.names, parsed.columns, strict=True)):
        name = " ".join(unicodedata.normalize("NFC", name).split())
        column = _trim(column) if _is_text(column) else column
        # A first column with no name is the row numbers that pandas and R write.
        if name or (position > 0 and column.null_count < len(column)):
            named.append((name or f"column {position + 1}", column))
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise InputError(
                f"{count} columns are named {name[:40]!r}. The first row must name each column once."
            )
    return dict(named)


def _is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def _trim(column: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    trimmed = column if trimmed.equals(column) else trimmed  # keep one copy in memory
    is_empty = pc.equal(trimmed, "")
    return pc.if_else(is_empty, None, trimmed) if pc.any(is_empty).as_py() else trimmed


def _native(name: str, column: pa.Array) -> Any:
    kind = column.type
    if pa.types.is_integer(kind) and not column.null_count:
        return column.to_numpy()
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    if any(test(kind) for test in is_number):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return _narrow(np.where(np.isfinite(values), values, np.nan))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return pd.to_datetime(column.to_pandas(), utc=True).dt.tz_localize(None)
    if pa.types.is_nested(kind):
        return column.to_pandas()
    if pa.types.is_duration(kind):
        return column.to_pandas().dt.total_seconds()
    try:
        return _text(column.cast(pa.large_string()))
    except pa.ArrowException as error:
        raise InputError(
            f"Column {name!r} holds {kind}, not numbers, dates or text. Leave it out."
        ) from error


def _text(column: pa.Array) -> pd.Series:
    lower = pc.utf8_lower(column[:20])
    if set(lower.to_pylist()) <= {"true", "false", None}:
        lower = pc.utf8_lower(column)
        column = lower if set(lower.unique().to_pylist()) <= {"true", "false", None} else column
    text = pc.replace_substring(column, "\u00a0", " ").to_pandas()
    return text if pc.all(pc.string_is_ascii(column)).as_py() else text.str.normalize("NFC")


def _dates(column: pa.Array) -> pd.Series | None:
    """The column as dates, if there is exactly one way to read all of it. Otherwise it stays text."""
    sample = column.drop_null()[:20].to_pylist()
    if not all(DATE.fullmatch(cell) for cell in sample):
        return None
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a date contradicts dayfirst
        formats = {guess_datetime_format(sample[0], dayfirst=first) for first in (False, True)} - {None}
    if re.match(r"\d{4}", sample[0]):
        formats = {"ISO8601"}
    text = column.to_pandas()
    readings = [pd.to_datetime(text, format=form, errors="coerce", utc=True) for form in formats]
    complete = [dates for dates in readings if dates.isna().sum() == column.null_count]
    return complete[0].dt.tz_localize(None) if len(complete) == 1 else None


def _decimal_mark(
    found: Numbers, proven: set[str | None], delimiter: str, cells: pa.Array, locate: Callable[[int], str]
) -> str:
    """1,234 and 1.234 are settled by the file's other numbers, or failing that by its separator."""
    if found.doubtful is None:
        return next(iter(found.readings))
    if len(proven) == 1:
        return str(next(iter(proven)))
    cell = cells[found.doubtful].as_py()
    if delimiter == "," or (delimiter != ";" and "," not in cell):
        return "."
    raise InputError(
        f"{locate(found.doubtful)} has {cell!r}, which could hold a decimal mark or a thousands separator. "
        "Save the file without thousands separators and with commas between the cells."
    )


def _narrow(values: NDArray[np.float64]) -> NDArray[Any]:
    whole = (values == np.round(values)).all() and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if whole else values
