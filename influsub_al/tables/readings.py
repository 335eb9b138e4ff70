"""The one place that decides what a column holds, for files, DataFrames and Label Studio tasks alike."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.tables import dates
from influsub_al.tables.cells import as_texts, as_vector, is_filled, matches, tidy
from influsub_al.tables.numbers import CURRENCIES, SPELLED, Spelled, finite, plain_numbers, spelled_numbers

ColumnKind: TypeAlias = Literal["number", "date", "category", "text", "vector"]

SAMPLE_ROWS = 300
NEARLY_ALL = 0.98
FEW_LEVELS = 30
FEW_NUMBERS = 20
LONG_CODE = r"^(0\d+|\d{16,})$"  # as a number it would lose its zeros or its last digits
EITHER_MARK = r"^[-+]?([1-9]\d{0,2}\.\d{3}|\d{1,3})$"
CODE = r"^([A-Za-z]+[-_]?\d[\w.-]*|\d+(-\d+)+)$"
MULTIPLIER = re.compile(rf"[{CURRENCIES}]?([kmb%‰]|bn|mn|mio\.?|thousand|[mb]illion)", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uu?id|guid|idx))|.*[a-z](Id|ID)")
COUNTER_NAME = re.compile(r"(?i)(.*[\W_])?(no|nr|num|number|key|row)\.?|index|#|unnamed: \d+")
BOOKKEEPING = {"annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement", "id"}


@dataclass(frozen=True)
class Reading:
    """How a column is read. Models are saved with it, so it holds plain values and none of the cells."""

    kind: ColumnKind | None  # None: left out
    note: str = ""  # for people: how it is read, or why it is left out
    lenient: bool = False  # False takes only what programs write, as the models of 0.2.0 do
    decimal: str = "."
    unit: str = ""
    day_first: bool = False
    width: int = 0  # of a vector; 0 for any
    doubtful_row: int | None = None  # the first that makes the reading uncertain; a file is refused for it

    def read(self, column: pd.Series) -> Any:
        """An array of floats or of days since 1970, or a list of strings or of vectors.

        A gap, or a cell that is not understood, is NaN, "" or None.
        """
        if self.kind == "number":
            return self._numbers(column)
        if self.kind == "date":
            if self.lenient and column.dtype.kind != "M":
                return dates.spelled_days(as_texts(column), day_first=self.day_first)
            return dates.iso_days(column)
        if self.kind == "vector":
            vectors = map(as_vector, column)
            return [one if one is not None and self.width in (0, len(one)) else None for one in vectors]
        if not self.lenient:
            return ["" if gap else str(cell).strip() for cell, gap in zip(column, column.isna(), strict=True)]
        texts = tidy(as_texts(column))
        if self.kind == "category":  # one gap makes pandas write 3 as 3.0
            texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")
        return texts.fill_null("").to_pylist()

    def unread(self, column: pd.Series) -> NDArray[np.intp]:
        """The positions of the cells that hold something which `read` does not understand."""
        if self.kind not in ("number", "date", "vector"):
            return np.empty(0, dtype=np.intp)
        values = self.read(column)
        gaps = np.flatnonzero([one is None for one in values] if self.kind == "vector" else np.isnan(values))
        return gaps[is_filled(as_texts(column.iloc[gaps]))]

    def _numbers(self, column: pd.Series) -> NDArray[np.float64]:
        if not self.lenient:
            return finite(pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan))
        typed, texts = _typed_and_texts(column)
        if texts.null_count == len(texts):
            return typed
        values = plain_numbers(texts) if self.decimal == "." and not self.unit else None
        if values is None:
            spelled = spelled_numbers(texts)
            values = np.where(_is_in_unit(spelled, self.unit), spelled.by_mark[self.decimal], np.nan)
        return np.where(np.isnan(typed), values, typed)


def infer_readings(frame: pd.DataFrame) -> dict[str, Reading]:
    """A reading for every column. It never raises: see `Reading.unread` for the cells that do not fit."""
    measured = measure_columns(frame)
    is_export = len({"annotation_id", "annotator", "lead_time"} & set(frame.columns)) >= 2
    readings = {}
    for name, column in frame.items():
        reading = measured.get(name) or _vectors(column) or _words(column, alone=frame.shape[1] == 1)
        if is_export and name in BOOKKEEPING:
            reading = Reading(None, "Label Studio's record of the labelling")
        elif reading.kind in ("number", "category", "text"):
            reading = _identifier(str(name), column, reading, alone=frame.shape[1] == 1) or reading
        readings[name] = reading
    return readings


def measure_columns(frame: pd.DataFrame, separator: str = ",") -> dict[str, Reading]:
    """The readings of the columns that hold numbers or dates, or would but for a doubt."""
    found = {name: _dates(column) or _numbers(column) for name, column in frame.items()}
    proven = {one.decimal for one in found.values() if one and one.kind == "number"} & {".", ","}
    return {name: _settled(one, frame[name], proven, separator) for name, one in found.items() if one}


def _typed_and_texts(column: pd.Series) -> tuple[NDArray[np.float64], pa.ChunkedArray]:
    """The cells that came as numbers, to which no decimal mark applies; and the others."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iufb":
        no_texts = pa.chunked_array([pa.nulls(len(column), pa.large_string())])
        return finite(column.to_numpy(dtype=float, na_value=np.nan)), no_texts
    typed = np.full(len(column), np.nan)
    if column.dtype == object:
        is_typed = np.array([isinstance(cell, float | np.floating) for cell in column], dtype=bool)
        typed[is_typed], column = column[is_typed], column.mask(is_typed, None)
    return finite(typed), as_texts(column)


def _is_in_unit(spelled: Spelled, unit: str) -> NDArray[np.bool_]:
    """A currency sign may be left off, and so may the unit of a zero."""
    same = [unit, ""] if unit and unit in CURRENCIES else [unit] if unit else ["", *CURRENCIES]
    return np.asarray(np.isin(spelled.units, same) | (spelled.by_mark["."] == 0))


def _sample(column: pd.Series) -> pa.ChunkedArray:
    """Cells from all over the column, without the gaps."""
    for step in (len(column) // SAMPLE_ROWS + 1, 1):
        texts = as_texts(column.iloc[::step])
        if len(texts := texts.filter(is_filled(texts))) >= FEW_NUMBERS or step == 1:
            break
    return texts


def _numbers(column: pd.Series) -> Reading | None:
    """`decimal` is "" where the mark makes no difference, and "?" where either mark would do."""
    number = Reading("number", "numbers", lenient=True, decimal="")
    if column.dtype.kind in "iufm":
        return number if column.notna().any() else None
    if isinstance(column.dtype, pd.CategoricalDtype) or _holds_lists(column):
        return None
    if 2 * matches(sample := _sample(column), SPELLED).sum() <= len(sample):
        return None
    typed, texts = _typed_and_texts(column)
    if (values := plain_numbers(texts)) is None:
        texts = pc.if_else(is_filled(texts), texts, None)
        values = plain_numbers(texts)
    if values is None or not (values % 1 > 0).any():
        is_code = matches(texts, LONG_CODE)
        if is_code.any() and not matches(texts, r"\d[.,]\d").any():
            return None
    if values is not None and not pc.any(pc.match_substring(texts, ".")).as_py():
        return number
    if values is not None and not all(_all_match(part, EITHER_MARK) for part in (sample, texts)):
        return replace(number, decimal=".")
    return _spelled_numbers(typed, texts)


def _all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def _spelled_numbers(typed: NDArray[np.float64], texts: pa.ChunkedArray) -> Reading | None:
    spelled, filled = spelled_numbers(texts), np.asarray(texts.is_valid())
    misses = {mark: filled & np.isnan(values) for mark, values in spelled.by_mark.items()}
    mark = min(misses, key=lambda mark: misses[mark].sum())
    values = np.where(np.isnan(typed), spelled.by_mark[mark], typed)
    is_number = ~np.isnan(values)
    units = Counter(spelled.units[is_number & (values != 0)].tolist()) or Counter([""])
    if len(set(units) & set(CURRENCIES)) == 1:
        units[next(iter(set(units) & set(CURRENCIES)))] += units.pop("", 0)
    unit = max(sorted(units), key=units.__getitem__)
    note = "numbers" + f" in {unit}" * bool(unit)
    if bounds := spelled.is_bound.sum():
        note += f", of which {bounds:,} with < or > count as their limit"
    if misses["."].sum() == misses[","].sum():
        mark = "?" if (np.abs(spelled.by_mark["."] - spelled.by_mark[","]) > 0).any() else ""
    reading = Reading("number", note, lenient=True, decimal=mark, unit=unit)

    other_unit = is_number & (values != 0) & (spelled.units != unit) & (len(units) > 1)
    strays = np.flatnonzero((filled & ~is_number) | other_unit)
    if not len(strays):
        return reading
    known = values[is_number]
    are_measurements = (known % 1 > 0).any() or len(np.unique(known)) > FEW_NUMBERS
    are_few = len(strays) <= max(2, len(known) // 50) and 3 * len(strays) <= len(known)
    words = texts.take(strays).drop_null().unique()
    if other_unit.any():
        are_scaled = all(MULTIPLIER.fullmatch(one) for one in units if one not in CURRENCIES)
        if not (are_scaled or (are_measurements and (are_few or (len(units) == 2 and "" in units)))):
            return None
        cause = "the numbers are not all in one unit"
    elif not (misses["."] & misses[","]).any():
        cause = "some numbers have a decimal point and some a decimal comma"
    elif are_measurements and len(words) <= max(2, len(known) // 50) and not _all_match(words, CODE):
        cause, are_few = "the other rows have numbers", True
    else:
        return None
    if are_few:
        return replace(
            reading, note=f"{note}; {len(strays):,} not read: {cause}", doubtful_row=int(strays[0])
        )
    return Reading(None, cause, doubtful_row=int(strays[0]))


def _settled(reading: Reading, column: pd.Series, proven: set[str], separator: str) -> Reading:
    """1,234 and 1.234 are settled by the table's other numbers and its separator, if those agree."""
    if reading.decimal == "?":
        spelled = spelled_numbers(texts := _typed_and_texts(column)[1])
        row = int(np.argmax(np.abs(spelled.by_mark["."] - spelled.by_mark[","]) > 0))
        has_commas = "," in texts[row].as_py()
        marks = proven if separator == ";" or (has_commas and separator != ",") else proven | {"."}
        if len(marks) != 1:
            return Reading(
                None, "its mark could be a decimal mark or a thousands separator", doubtful_row=row
            )
        reading = replace(reading, decimal=min(marks))
    if reading.decimal == ",":
        return replace(reading, note=reading.note.replace("numbers", "numbers with a decimal comma", 1))
    return replace(reading, decimal=reading.decimal or ("," if proven == {","} else "."))


def _dates(column: pd.Series) -> Reading | None:
    if column.dtype.kind == "M":
        return Reading("date", "dates", lenient=True) if column.notna().any() else None
    if column.dtype.kind != "O" and column.dtype.kind != "U" or _holds_lists(column):
        return None
    if 2 * matches(sample := _sample(column), f"{dates.ISO}|{dates.SPELLED}").sum() <= len(sample):
        return None
    texts = as_texts(column)
    filled, are_iso = is_filled(texts), _all_match(texts, dates.ISO)
    month_first = dates.spelled_days(texts, day_first=False)
    day_first = month_first if are_iso else dates.spelled_days(texts, day_first=True)
    misses = [np.flatnonzero(filled & np.isnan(days)) for days in (month_first, day_first)]
    strays, differ = min(misses, key=len), (np.abs(month_first - day_first) > 0).any()
    if 2 * len(np.intersect1d(*misses)) >= filled.sum():
        return None
    if len(misses[0]) == len(misses[1]) and differ:
        return Reading(None, "its dates could be day-first or month-first; write them as 2024-01-31")
    is_day_first = len(misses[1]) < len(misses[0])
    note = "dates" + (", day first" if is_day_first else ", month first" * bool(differ))
    reading = Reading("date", note, lenient=True, day_first=is_day_first)
    if not len(strays):
        return reading
    if len(np.setdiff1d(strays, np.intersect1d(*misses))) > max(2, filled.sum() // 50):
        return Reading(None, "some dates are day-first and some month-first", doubtful_row=int(strays[0]))
    note += f"; {len(strays):,} not read: the other rows have dates"
    return replace(reading, note=note, doubtful_row=int(strays[0]))


def _holds_lists(column: pd.Series) -> bool:
    top = column.dropna()[:100] if column.dtype == object else []
    return 2 * sum(isinstance(cell, list | tuple | np.ndarray) for cell in top) > len(top)


def _vectors(column: pd.Series) -> Reading | None:
    top = column.dropna()[:SAMPLE_ROWS]
    widths = Counter(len(vector) for vector in map(as_vector, top) if vector is not None)
    for width, count in widths.most_common(1):
        if 2 * count > len(top):
            return Reading("vector", f"lists of {width:,} numbers", lenient=True, width=width)
    return None


def _words(column: pd.Series, *, alone: bool) -> Reading:
    texts = tidy(as_texts(column)).drop_null()
    if not len(texts):
        return Reading(None, "empty")
    levels = texts.unique()
    top = levels[: 20 * SAMPLE_ROWS]
    remark = "; not numbers on one scale" * bool(matches(top, SPELLED).mean() > 0.5)
    category = Reading("category", f"{len(levels):,} categories{remark}", lenient=True)
    text = Reading("text", f"text{remark}", lenient=True)
    repeats = len(levels) <= len(texts) / 2
    if alone:
        return text
    if repeats and len(levels) <= FEW_LEVELS:
        return category
    # A code's spelling means nothing.
    if (matches(top, r"^[!-~]+$") & matches(top, r"\d")).mean() >= NEARLY_ALL:
        are_unique = len(levels) >= NEARLY_ALL * len(texts)
        return Reading(None, f"a different code in each row{remark}") if are_unique else category
    is_prose = pc.mean(pc.count_substring_regex(top, r"\s+")).as_py() >= 2
    is_long = pc.mean(pc.utf8_length(top)).as_py() >= 30
    return category if repeats and not (is_prose or is_long) else text


def _identifier(name: str, column: pd.Series, reading: Reading, *, alone: bool) -> Reading | None:
    """In a file that is sorted by label, a row's number gives the label away and teaches nothing."""
    is_id, is_counter = bool(ID_NAME.fullmatch(name)), bool(COUNTER_NAME.fullmatch(name))
    if reading.kind != "number":
        is_unique = is_id and not alone and column.nunique() >= NEARLY_ALL * column.count()
        return Reading(None, "an id") if is_unique and not matches(_sample(column), " .* ").any() else None
    values = reading.read(column)
    values = values[~np.isnan(values)]
    if not len(values) or (values % 1 > 0).any() or reading.unit:
        return None
    distinct = len(pd.unique(values))
    if (is_id or is_counter) and distinct >= NEARLY_ALL * len(values):
        return Reading(None, "an id")
    if is_id:
        return Reading("category", f"{distinct:,} categories, since its name says id", lenient=True)
    are_consecutive = FEW_NUMBERS <= distinct == len(values) > np.ptp(values) / 2
    return Reading(None, "row numbers") if are_consecutive and not alone else None
