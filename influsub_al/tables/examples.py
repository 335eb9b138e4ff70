"""A table as examples to learn from: the columns that teach, and the rows that have a label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.rows.targets import FEW_CLASSES
from influsub_al.tables.cells import loose_name
from influsub_al.tables.labels import LabelTarget, read_labels
from influsub_al.tables.readings import ROW_NUMBERS, Reading, infer_readings
from influsub_al.tables.table import Table, listed


@dataclass(frozen=True)
class Examples:
    """The rows of a table that have a label."""

    features: pd.DataFrame
    labels: NDArray[Any]  # for the target "set", a sorted tuple of names each
    target: LabelTarget
    positions: NDArray[np.intp]  # in the table
    notes: list[str]  # how the file, its columns and its labels were read, for people


def labelled_examples(
    table: Table, label: str, target: LabelTarget | None = None, guessed: Sequence[str | None] = ()
) -> Examples:
    """`guessed` names the columns of another model's guesses and confidences, which are no features."""
    name = table.column(label)
    apart = [name, *guess_columns(table, name, *guessed)]
    column = read_labels(table, name, target)
    positions = np.flatnonzero([value is not None for value in column.values])
    labels = pd.Series([column.values[row] for row in positions])
    if (distinct := labels.nunique()) < 2:
        raise InputError(f"Column {name!r} has {distinct} different labels. At least 2 are needed.")
    if column.target == "class":
        check_classes_are_few(name, distinct, len(labels))
    features, notes = useful_columns(table, table.frame.drop(columns=apart).iloc[positions])
    notes += column.notes
    if unlabelled := len(table.frame) - len(labels):
        notes.append(f"Left out {unlabelled:,} of {len(table.frame):,} rows: they have no label.")
    return Examples(features, np.array(labels), column.target, positions, notes)


def guess_columns(
    table: Table, label: str | None, guess: str | None = None, confidence: str | None = None
) -> list[str]:
    if confidence and not guess:
        raise InputError("--guess-confidence needs --guess.")
    names = [table.column(name) for name in (guess, confidence) if name]
    if label in names:
        raise InputError(f"Column {label!r} cannot hold both the labels and the guesses.")
    return names


def check_classes_are_few(column: str, classes: int, rows: int) -> None:
    if classes > max(FEW_CLASSES, rows / 2):
        raise InputError(
            f"Column {column!r} has {classes:,} different values in {rows:,} rows, "
            "too many to be classes. Is it the label?"
        )


def useful_columns(table: Table, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The columns of `frame`, a part of the table, that a model can learn from; and how each was read."""
    # The order of a file's columns should not change a result.
    frame = frame[sorted(frame.columns, key=loose_name)].reset_index(drop=True)
    readings = infer_readings(frame)
    for name, reading in readings.items():
        if name in table.parsed.answers:
            readings[name] = Reading(None, "another answer of the annotators")
        elif reading.kind not in (None, "vector") and not _varies(frame[name]):
            readings[name] = Reading(None, "the same in every row")
    kept = [name for name, reading in readings.items() if reading.kind]
    kept = kept or [name for name, reading in readings.items() if reading == ROW_NUMBERS][:1]
    if len(kept) == 1:  # a column is read differently when it is all there is
        readings |= infer_readings(frame[kept])
    alike = defaultdict(list)
    for name, reading in readings.items():
        measured = table.measured.get(name, reading)
        alike[bool(reading.kind), measured.note if measured.kind == reading.kind else reading.note].append(
            name
        )
    notes = [
        f"Read {listed(names)} as {note}." if is_kept else f"Left out {listed(names)}: {note}."
        for (is_kept, note), names in sorted(alike.items(), key=lambda item: not item[0][0])
    ]
    if not kept:
        raise InputError(" ".join(["There is nothing to learn from.", *notes]))
    return frame[kept], table.notes + notes


def _varies(column: pd.Series) -> bool:
    return any(part.nunique(dropna=False) > 1 for part in (column[:100], column))
