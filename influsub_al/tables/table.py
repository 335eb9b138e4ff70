"""A file's cells as a frame with named, typed columns."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.tables.cells import as_texts, loose_name, spell, tidy
from influsub_al.tables.dates import read_dates
from influsub_al.tables.grid import Parsed
from influsub_al.tables.measures import Measure, measure_column, settle_marks
from influsub_al.tables.numbers import read_numbers
from influsub_al.tables.readings import vector_reading


@dataclass(frozen=True)
class Table:
    """A file's rows, indexed by position."""

    path: Path
    frame: pd.DataFrame  # typed
    measured: dict[str, Measure]  # how its numbers and dates were read
    notes: list[str]  # what was skipped or left out, for people
    parsed: Parsed  # without its columns
    read_cells: Callable[[], dict[str, pd.Series]]

    @cached_property
    def cells(self) -> dict[str, pd.Series]:
        """Every column as it stands in the file, the ignored ones too."""
        return self.read_cells()

    def column(self, name: str) -> str:
        """The real name of a column, forgiving case and spaces."""
        return find_column(name, self.frame.columns, self.parsed.answers)


def find_column(wanted: str, columns: Iterable[str], answers: Sequence[str] = ()) -> str:
    names = list(columns)
    if wanted in names:
        return wanted
    matches = [name for name in names if loose_name(name) == loose_name(wanted)]
    if not matches and loose_name(wanted) in ("label", "annotations"):
        matches = list(answers)
    if len(matches) > 1:
        raise InputError(f"{wanted!r} could be the column {matches[0]!r} or {matches[1]!r}. Name it exactly.")
    if not matches:
        raise InputError(f"There is no column {wanted!r}. The columns are {listed(names)}.")
    return matches[0]


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def named_columns(parsed: Parsed, notes: list[str]) -> dict[str, pd.Series]:
    if not parsed.columns or not len(parsed.columns[0]):
        raise InputError("It has no rows of data.")
    named = []
    for position, (name, column) in enumerate(zip(parsed.names, parsed.columns, strict=True)):
        name = " ".join(unicodedata.normalize("NFC", spell(name) or "").split())
        if not name and not len(cells := as_texts(column).drop_null()):
            continue
        if not name and not position and all(cell.isdecimal() for cell in cells[:1000].to_pylist()):
            notes.append("Left out the first column: it has no name, and holds row numbers.")
        else:
            named.append((name or f"column {position + 1}", column))
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name[:40]!r}. The header must name each once.")
    return dict(named)


def typed_columns(
    columns: dict[str, Any], parsed: Parsed, label: str | None
) -> tuple[pd.DataFrame, dict[str, Measure]]:
    """Works in place on `columns`, so that each one's text is freed as soon as it is read."""
    found: dict[str, Measure] = {}
    for name, column in columns.items():
        is_text = parsed.is_typed and pd.api.types.infer_dtype(column) == "string"
        if name != label and name not in parsed.answers and not is_text:
            measure, values = measure_column(
                column := column.infer_objects() if column.dtype == object else column
            )
            columns[name] = column if values is None else _narrowed(values)
            found |= {name: measure} if measure else {}
    measured = settle_marks(found, columns, parsed.separator)
    for name, measure in measured.items():
        if (row := measure.doubtful_row) is not None:
            raise InputError(
                f"{parsed.place(row)}, column {name!r} has {str(columns[name].iloc[row]).strip()[:40]!r}, "
                f"but {measure.doubt}. Correct that, or leave the column out with --ignore."
            )
    for name, column in columns.items():
        columns[name] = _typed(name, column, measured.get(name))
    return pd.DataFrame(columns, copy=False), measured


def _narrowed(values: NDArray[np.float64]) -> NDArray[Any]:
    are_whole = all((part == part.round()).all() for part in (values[:50], values))
    return values.astype(np.int64) if are_whole and np.abs(values).max() < 2**53 else values


def _typed(name: str, column: Any, measure: Measure | None) -> Any:
    if measure and measure.kind == "number":
        is_done = isinstance(column, np.ndarray) or column.dtype.kind in "iu"
        return (
            column if is_done else _narrowed(np.array(read_numbers(column, measure.marks[0], measure.unit)))
        )
    if measure and measure.is_usable:
        return read_dates(column, measure.day_first)
    if column.dtype == object:
        if any(isinstance(cell, bytes) for cell in column.dropna()[:1]):
            raise InputError(f"Column {name!r} holds binary data. Leave it out with --ignore.")
        if (vectors := vector_reading(column)) and not len(vectors.unread(column)):
            return pd.Series(vectors.read(column), dtype=object)
    return tidy(as_texts(column)).to_pandas()
