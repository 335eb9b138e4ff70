"""Which columns hold numbers or dates, in what spelling, and what stands against that."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.tables import dates, numbers
from influsub_al.tables.cells import (
    all_match,
    as_texts,
    holds,
    is_filled,
    matches,
    sample_of,
    untrimmed_texts,
)

FEW_NUMBERS = 20
LONG_CODE = r"^(0\d+|\d{16,})$"  # as a number it would lose its zeros or its last digits
CODE = r"^([A-Za-z]+[-_]?\d[\w.-]*|\d+(-\d+)+)$"
MULTIPLIER = re.compile(r"[$€£¥₹]?([kmb%‰]|bn|mn|mio\.?|thousand|[mb]illion)", re.IGNORECASE)
MIXED_UNITS = "the numbers are not all in one unit"


@dataclass(frozen=True)
class Measure:
    kind: Literal["number", "date"]
    note: str
    marks: str = ".,"  # the decimal marks that can read it; the first is used
    unit: str = ""
    day_first: bool = False
    doubt: str = ""  # why the reading is not certain
    doubtful_row: int | None = None  # the first cell to blame, if one is
    is_usable: bool = True  # the doubt touches a few cells at most


def measure_columns(
    columns: Mapping[str, pd.Series], separator: str = ",", beside: Iterable[Measure] = ()
) -> dict[str, Measure]:
    found = {name: measure for name, column in columns.items() if (measure := measure_column(column)[0])}
    return settle_marks(found, columns, separator, beside)


def measure_column(column: pd.Series) -> tuple[Measure | None, NDArray[np.float64] | None]:
    """With the column's numbers, if they came cheaply and no other column can change them.

    The measure's `marks` are "?" if both can read the column, and give different numbers.
    """
    if column.dtype.kind in "iufm":
        return Measure("number", "numbers") if column.notna().any() else None, None
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return None, None
    if column.dtype.kind == "M":
        return Measure("date", "dates") if column.notna().any() else None, None
    texts = untrimmed_texts(column)
    if texts is not None and (found := _plain_numbers(texts)):
        return found
    sample = sample_of(column)
    if 2 * matches(sample, r"\p{Nd}").sum() <= len(sample):
        return None, None
    if 2 * matches(sample, numbers.SPELLED).sum() <= len(sample):
        return _dates(column, sample), None
    typed, texts = numbers.typed_and_texts(column)
    texts = pc.if_else(is_filled(texts), texts, None)
    if found := _plain_numbers(texts):
        return found[0], None if found[1] is None else np.where(np.isnan(typed), found[1], typed)
    if texts.null_count == len(texts):
        return Measure("number", "numbers"), typed
    if matches(texts, LONG_CODE).any() and not matches(texts, r"\d[.,]\d").any():
        return None, None
    return _spelled_numbers(typed, texts) or _dates(column, sample), None


def settle_marks(
    found: dict[str, Measure],
    columns: Mapping[str, pd.Series],
    separator: str,
    beside: Iterable[Measure] = (),
) -> dict[str, Measure]:
    """1,234 and 1.234 are settled by the table's other numbers and its separator, if those agree."""
    proven = {one.marks for one in (*found.values(), *beside) if one.is_usable} & {".", ","}
    for name, measure in found.items():
        if measure.marks == ".," and measure.kind == "number":
            found[name] = replace(measure, marks=",." if proven == {","} else ".,")
        elif measure.marks == "?":
            spelled = numbers.spelled_numbers(texts := numbers.typed_and_texts(columns[name])[1])
            row = int(np.argmax(spelled.marks_differ()))
            needs_proof = separator == ";" or (separator != "," and "," in texts[row].as_py())
            marks = proven if needs_proof else proven | {"."}
            doubt = "the mark in it could be a decimal mark or a thousands separator"
            unsettled = replace(measure, marks=".,", doubt=doubt, doubtful_row=row, is_usable=False)
            found[name] = replace(measure, marks=min(marks)) if len(marks) == 1 else unsettled
        if found[name].marks == ",":
            found[name] = replace(found[name], note=f"{measure.note}, with a decimal comma")
    return found


def _plain_numbers(texts: pa.ChunkedArray) -> tuple[Measure | None, NDArray[np.float64] | None] | None:
    """None unless every cell is a bare number."""
    for mark in ".,":
        values = numbers.plain_numbers(texts, mark)
        if values is None or np.isnan(values).all():
            continue
        if not holds(texts, mark):
            is_code = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
            might_be_codes = pc.any(is_code).as_py() or np.nanmax(values) >= 1e15
            are_codes = might_be_codes and matches(texts, LONG_CODE).any()
            return (None, None) if are_codes else (Measure("number", "numbers"), values)
        either = rf"^[-+]?([1-9]\d{{0,2}}[{mark}]\d{{3}}|\d+)$"
        top = filter(None, texts[:20].to_pylist())
        if all(re.match(either, cell) for cell in top) and all_match(texts, either):
            return Measure("number", "numbers", "?"), None
        return Measure("number", "numbers", mark), values
    return None


def _spelled_numbers(typed: NDArray[np.float64], texts: pa.ChunkedArray) -> Measure | None:
    spelled, filled = numbers.spelled_numbers(texts), np.asarray(texts.is_valid())
    misses = {mark: filled & np.isnan(values) for mark, values in spelled.by_mark.items()}
    marks = min(misses, key=lambda mark: misses[mark].sum())
    values = np.where(np.isnan(typed), spelled.by_mark[marks], typed)
    known = values[~np.isnan(values)]
    needs_unit = np.abs(values) > 0
    units = Counter(spelled.units[needs_unit].tolist())
    if len(currencies := set(units) & set(numbers.CURRENCIES)) == 1:
        units[min(currencies)] += units.pop("", 0)
    unit = max(sorted(units), key=units.__getitem__, default="")
    other_unit = needs_unit & (spelled.units != unit) & (spelled.units != "" if unit in currencies else True)
    strays = np.flatnonzero(misses[marks] | other_unit)

    note = "numbers" + f" in {unit}" * bool(unit)
    if bounds := spelled.is_bound.sum():
        note += f", of which {bounds:,} with < or > count as their limit"
    if (misses["."] == misses[","]).all():
        marks = "?" if spelled.marks_differ().any() else ".,"
    measure = Measure("number", note, marks, unit)
    if not len(strays):
        return measure

    # A slip in a column of measurements must not turn it into text. Codes and class names may mix freely.
    are_measurements = (known % 1 > 0).any() or len(np.unique(known)) > FEW_NUMBERS
    few, words = max(2, len(known) // 50), texts.take(strays).drop_null().unique()
    are_few = len(strays) <= few and 3 * len(strays) <= len(known)
    if other_unit.any():
        are_scaled = all(MULTIPLIER.fullmatch(one) for one in units if one not in ("", *currencies))
        doubt = MIXED_UNITS * bool(
            are_scaled or (are_measurements and (are_few or set(units) == {"", max(units)}))
        )
    elif not (misses["."] & misses[","]).any():
        doubt = "some numbers have a decimal point and some a decimal comma"
    else:
        are_few = are_measurements and len(words) <= few and not all_match(words, CODE)
        doubt = "the other rows have numbers" * bool(are_few)
    return (
        replace(measure, doubt=doubt, doubtful_row=int(strays[0]), is_usable=bool(are_few)) if doubt else None
    )


def _dates(column: pd.Series, sample: pa.ChunkedArray) -> Measure | None:
    if 2 * matches(sample, f"{dates.ISO}|{dates.SPELLED}").sum() <= len(sample):
        return None
    texts = as_texts(column)
    filled, month_first = is_filled(texts), dates.as_days(dates.read_dates(column, day_first=False))
    are_iso = all_match(texts, dates.ISO)
    day_first = month_first if are_iso else dates.as_days(dates.read_dates(column, day_first=True))
    misses = [filled & np.isnan(days) for days in (month_first, day_first)]
    is_no_date, is_day_first = misses[0] & misses[1], bool(misses[1].sum() < misses[0].sum())
    if 2 * is_no_date.sum() >= filled.sum():
        return None
    has_order = (misses[0] != misses[1]).any()
    if not has_order and (np.abs(month_first - day_first) > 0).any():
        doubt = "the dates could be day-first or month-first; write them as 2024-01-31"
        return Measure("date", "dates", doubt=doubt, is_usable=False)
    note = "dates" + (", day first" if is_day_first else ", month first") * bool(has_order)
    measure = Measure("date", note, day_first=is_day_first)
    if (other_order := misses[is_day_first] & ~is_no_date).any():
        doubt, row = "some dates are day-first and some month-first", int(np.argmax(other_order))
        return replace(measure, doubt=doubt, doubtful_row=row, is_usable=bool(other_order.mean() <= 0.02))
    if is_no_date.any():
        return replace(measure, doubt="the other rows have dates", doubtful_row=int(np.argmax(is_no_date)))
    return measure
