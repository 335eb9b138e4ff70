"""The one place that decides what a column holds, for files, DataFrames and Label Studio tasks alike."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.tables import dates
from influsub_al.tables.cells import SAMPLE_ROWS, as_texts, as_vector, is_filled, matches, sample_of, tidy
from influsub_al.tables.measures import FEW_NUMBERS, Measure, measure_columns
from influsub_al.tables.numbers import SPELLED, finite, read_numbers

ColumnKind: TypeAlias = Literal["number", "date", "category", "text", "vector"]

NEARLY_ALL = 0.98
FEW_LEVELS = 30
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

    def read(self, column: pd.Series) -> Any:
        """An array of floats or of days since 1970, or a list of strings or of vectors.

        A gap, or a cell that is not understood, is NaN, "" or None.
        """
        if self.kind == "number":
            if self.lenient:
                return read_numbers(column, self.decimal, self.unit)
            return finite(pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan))
        if self.kind == "date":
            return dates.as_days(
                dates.read_dates(column, self.day_first) if self.lenient else dates.iso_dates(column)
            )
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


ROW_NUMBERS = Reading(None, "row numbers")


def reading_of(measure: Measure) -> Reading:
    if not measure.is_usable:
        return Reading(None, measure.doubt)
    return Reading(measure.kind, measure.note, True, measure.marks[0], measure.unit, measure.day_first)


def infer_readings(frame: pd.DataFrame) -> dict[str, Reading]:
    """A reading for every column. It never raises: see `Reading.unread` for the cells that do not fit."""
    measured = {name: reading_of(one) for name, one in measure_columns(dict(frame.items())).items()}
    is_export = len({"annotation_id", "annotator", "lead_time"} & set(frame.columns)) >= 2
    readings = {}
    for name, column in frame.items():
        reading = measured.get(name) or vector_reading(column) or _words(column, alone=frame.shape[1] == 1)
        if is_export and name in BOOKKEEPING:
            reading = Reading(None, "Label Studio's record of the labelling")
        elif reading.kind in ("number", "category", "text"):
            reading = _identifier(str(name), column, reading, alone=frame.shape[1] == 1) or reading
        readings[name] = reading
    return readings


def vector_reading(column: pd.Series) -> Reading | None:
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
    remark = ", not numbers" * bool(matches(top, SPELLED).mean() > 0.5)
    category = Reading("category", f"categories{remark}", lenient=True)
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
        return Reading(None, "an id") if is_unique and not matches(sample_of(column), " .* ").any() else None
    values = reading.read(column)
    values = values[~np.isnan(values)]
    if not len(values) or (values % 1 > 0).any() or reading.unit:
        return None
    distinct = len(pd.unique(values))
    if (is_id or is_counter) and distinct >= NEARLY_ALL * len(values):
        return Reading(None, "an id")
    if is_id:
        return Reading("category", "categories, since the name says id", lenient=True)
    are_consecutive = FEW_NUMBERS <= distinct == len(values) > np.ptp(values) / 2
    return ROW_NUMBERS if are_consecutive and not alone else None
