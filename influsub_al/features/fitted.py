"""The way from other rows to a model's inputs, as a pool had it when the model was fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from influsub_al.errors import InputError
from influsub_al.features.encoding import Cache, Encoding, Fetch, MemoryCache, Values, read_values
from influsub_al.features.fields import Field, Row, row_of
from influsub_al.features.given import (
    NOT_FINITE,
    ONLY_COLUMN,
    as_float32,
    finite_rows,
    frame_of,
    matrix_or_frame,
)
from influsub_al.features.layout import Column
from influsub_al.features.matrix import Assembly
from influsub_al.rows.containers import Rows, take_rows


@dataclass(frozen=True)
class Fitted:
    fields: Sequence[Field] = ()
    columns: Sequence[Column] = ()
    assembly: Assembly | None = None  # None where the model takes raw fields, or ready features
    ready_width: int | None = None

    def transform(self, rows: Rows, cache: Cache | None = None, fetch: Fetch | None = None) -> Rows:
        """An input for every row, even an empty one. A file that cannot be read is an InputError."""
        given = matrix_or_frame(rows)
        if self.ready_width is not None:
            return self._ready(given)
        cells = self._named(given)
        if missing := [column.name for column in self.columns if column.name not in cells]:
            raise InputError(f"The rows lack {', '.join(map(repr, missing[:10]))}, which the model needs.")
        encoded = Encoding(self.columns, cache or MemoryCache(), fetch).encode(cells)
        for position in sorted(encoded.problems):
            raise InputError(f"Input {position} is unusable. {encoded.problems[position]}")
        return self.inputs(read_values(self.columns, cells, encoded.values))

    def transform_tasks(
        self, datas: Sequence[Mapping[str, Any]], cache: Cache | None, fetch: Fetch | None
    ) -> tuple[Rows, dict[int, str]]:
        """The inputs of the usable tasks, and for the position of each other one the cause."""
        return self.transform_rows([row_of(self.fields, data) for data in datas], cache, fetch)

    def transform_rows(
        self, rows: Sequence[Row], cache: Cache | None, fetch: Fetch | None
    ) -> tuple[Rows, dict[int, str]]:
        cells = frame_of(rows).reindex(columns=[column.name for column in self.columns])
        encoded = Encoding(self.columns, cache or MemoryCache(), fetch).encode(cells)
        problems = encoded.problems | dict.fromkeys(encoded.empty, emptiness(self.fields))
        usable = np.setdiff1d(np.arange(len(rows)), list(problems))
        slow = {name: take_rows(values, usable) for name, values in encoded.values.items()}
        return self.inputs(read_values(self.columns, cells.iloc[usable], slow)), problems

    def inputs(self, values: Values) -> Rows:
        return self.assembly.transform(values) if self.assembly else raw_inputs(self.columns, values)

    def _ready(self, given: Rows) -> Rows:
        if isinstance(given, pd.DataFrame):
            given = given.to_numpy() if len(given) else np.empty((0, self.ready_width or 0))
        if given.dtype.kind not in "biuf" or given.shape[1] != self.ready_width:
            raise InputError(f"The model takes ready features: {self.ready_width:,} numbers for each row.")
        for position in np.flatnonzero(~finite_rows(given)):
            raise InputError(f"Input {position} is unusable: {NOT_FINITE}.")
        return as_float32(given)

    def _named(self, given: Rows) -> pd.DataFrame:
        """Values that came without a name belong to the only column."""
        names = [column.name for column in self.columns]
        if not isinstance(given, pd.DataFrame):
            if [column.kind for column in self.columns] == ["vector"]:
                return pd.DataFrame({names[0]: list(given)})
            given = matrix_or_frame(pd.DataFrame(given))
        if not len(given):
            return given.reindex(columns=names)
        is_unnamed = len(names) == given.shape[1] == 1 and ONLY_COLUMN in (*names, *given.columns)
        return given.set_axis(names, axis=1) if is_unnamed else given


def emptiness(fields: Sequence[Field]) -> str:
    """Why a row with no value is a problem."""
    cause = "it is not a list of numbers" if {field.form for field in fields} == {"embedding"} else "empty"
    return f"{', '.join(field.name for field in fields)}: {cause}" if fields else "it is empty"


def raw_inputs(columns: Sequence[Column], values: Values) -> Rows:
    """What a user's pipeline sees: strings for one text, a matrix for one vector, else a DataFrame."""
    only, *others = columns
    if not others and only.kind == "text":
        return np.array(values[only.name], dtype=object)
    if not others and only.kind in ("vector", "image"):
        return np.array(values[only.name], dtype=np.float32)
    return pd.DataFrame(values)


def as_raw(column: Column) -> Column:
    """A pipeline has its own way with dates, and gets them as they were written."""
    if column.kind != "date":
        return column
    return replace(column, reading=replace(column.reading, kind="text", lenient=False))
