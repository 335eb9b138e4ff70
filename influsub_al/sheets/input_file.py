"""The user's file: its rows with their keys, and what is asked about them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from influsub_al.errors import InputError
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.guesses import Given, Guesses, given_for
from influsub_al.labelling.kinds import Choice, Choices, Kind, Number
from influsub_al.sheets.batches import KEY, LABEL, OWN_COLUMNS, BatchFile
from influsub_al.sheets.settings import Settings
from influsub_al.sheets.typed_labels import TypedLabels
from influsub_al.tables.cells import as_texts, loose_name, tidy
from influsub_al.tables.examples import check_classes_are_few, guess_columns, useful_columns
from influsub_al.tables.files import read_table, reading_file
from influsub_al.tables.identity import row_keys
from influsub_al.tables.labels import LabelColumn, read_labels


class InputFile:
    def __init__(self, path: Path, settings: Settings) -> None:
        label = settings.label or LABEL
        self.table = table = read_table(
            path, encoding=settings.encoding, ignore=settings.ignore, header=settings.header, label=label
        )
        unguessed = set(map(loose_name, table.frame)) - {loose_name(settings.guess or "")}
        has_labels = settings.label or table.parsed.answers or LABEL in unguessed
        self.label = table.column(label) if has_labels else None
        self.guess_columns = guess_columns(table, self.label, settings.guess, settings.guess_confidence)
        guessed = [table.cells[name] for name in self.guess_columns]
        self.guesses = given_for(range(len(table.frame)), *[*guessed, None, None][:2])
        self.features = table.frame.drop(columns=[self.label, *self.guess_columns], errors="ignore")
        self.notes = list(table.notes)
        if len(self.features.columns) or not guessed:
            self.features, self.notes = useful_columns(table, self.features)
        self._fields = [name for name in table.cells if name != self.label]
        self.keys = row_keys(table, self._fields)
        self._positions = {key: position for position, key in enumerate(self.keys)}
        self._by_content: dict[tuple[str, ...], Mapping[tuple[str, ...], list[int]]] = {}

        known = LabelColumn([], settings.target or "class", [])
        with reading_file(path):
            if self.label:
                target = settings.target
                known = read_labels(table, self.label, target)
                if settings.classes and not target and known.target == "number":
                    known = read_labels(table, self.label, "class")
        self.settings = replace(settings, target=known.target)
        self.kind = _kind(self.settings, known, self.label or LABEL, self.guesses)
        self.typed_labels = TypedLabels(self.kind, table.measured.values())
        given: list[Answer | None]
        if self.label and settings.classes:
            with reading_file(path):
                given = self.typed_labels.read(table.cells[self.label], self.label, table.parsed)
        else:
            given = [None if value is None else Answer(self.kind.read(value)) for value in known.values]
            self.notes += known.notes
        self.answers = {position: answer for position, answer in enumerate(given) if answer}

    def fields(
        self, positions: Sequence[int], beside: Collection[str], hidden: Collection[str] = ()
    ) -> list[dict[str, Any]]:
        """These rows' cells as they stand in the file, under names that differ from those `beside` them."""
        columns = {
            _free_name(name, beside): self.table.cells[name].iloc[positions].tolist()
            for name in self._fields
            if name not in hidden
        }
        return [{name: cells[at] for name, cells in columns.items()} for at in range(len(positions))]

    def positions_of(self, batch: BatchFile) -> list[int | None]:
        """By a row's key; or by its cells, since a column added to the input changes every key."""
        keys = as_texts(batch.columns[KEY]).to_pylist() if KEY in batch.columns else None
        found = [
            self._positions.get((key or "").lower()) for key in keys or batch.parsed.columns[0].size * [""]
        ]
        in_batch = {name: loose_name(_free_name(name, OWN_COLUMNS)) for name in self._fields}
        shared = tuple(name for name in self._fields if in_batch[name] in batch.columns)
        if None in found and shared:
            if shared not in self._by_content:
                self._by_content[shared] = rows = defaultdict(list)
                for position, content in enumerate(_contents([self.table.cells[name] for name in shared])):
                    rows[content].append(position)
            for row, content in enumerate(_contents([batch.columns[in_batch[name]] for name in shared])):
                if found[row] is None:
                    found[row] = self._copy_among(
                        self._by_content[shared].get(content, []), keys and keys[row]
                    )
        return found

    def _copy_among(self, positions: list[int], key: str | None) -> int | None:
        """Rows that are alike in the batch's columns but differ in others cannot be told apart."""
        if len({self.keys[position].partition("-")[0] for position in positions}) != 1:
            return None
        copy = (key or "").partition("-")[2]
        return next((at for at in positions if self.keys[at].partition("-")[2] == copy), None)


def _free_name(name: str, taken: Collection[str]) -> str:
    return f"data.{name}" if loose_name(name) in taken else name


def _contents(columns: list[pd.Series]) -> list[tuple[str, ...]]:
    cells = [tidy(as_texts(column)).fill_null("").to_pylist() for column in columns]
    return [
        tuple(" ".join(cell.removeprefix("'").split()) for cell in row) for row in zip(*cells, strict=True)
    ]


def _kind(settings: Settings, known: LabelColumn, column: str, guesses: Mapping[int, Given | None]) -> Kind:
    if settings.target == "number":
        if settings.classes:
            raise InputError("Numbers have no classes. Pass --task classes, or --classes '' to drop them.")
        return Number()
    given = [value for value in known.values if value is not None]
    seen = {name for value in given for name in (value if isinstance(value, tuple) else [value])}
    if not settings.classes and settings.target == "class":
        check_classes_are_few(column, len(seen), len(known.values))
    classes = tuple(settings.classes or sorted(seen))
    if not settings.classes and (named := {key: one for key, one in guesses.items() if one}):
        unnamed = Choices() if settings.target == "set" else Choice()
        classes = Guesses.read(named, unnamed, classes).kind.classes
    if len(classes) < (1 if settings.target == "set" else 2):
        raise InputError(
            "Name at least two classes, as in --classes billing,delivery. Or name a column that holds "
            "labels with --label, or pass --task numbers."
        )
    return Choices(classes) if settings.target == "set" else Choice(classes)
