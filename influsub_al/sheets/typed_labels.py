"""What people type into a label column, as answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pandas as pd

from influsub_al.errors import InputError
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.kinds import Choices, Kind, Number
from influsub_al.tables.cells import as_texts, tidy
from influsub_al.tables.grid import Parsed, counted
from influsub_al.tables.labels import NO_LABEL, listed_labels, loose_label, read_label_column
from influsub_al.tables.measures import Measure
from influsub_al.tables.table import listed

SKIP = "?"
NONE_APPLY = "none"
SKIPPED = Answer(None, "were skipped")
MISTAKES_SHOWN = 10


class TypedLabels:
    def __init__(self, kind: Kind, measured: Iterable[Measure]) -> None:
        self._kind, self._measured = kind, list(measured)
        self._exact = {str(name): name for name in kind.classes}
        self._loose = defaultdict(list)
        for name in kind.classes:
            self._loose[_loosest(str(name))].append(name)
        self._respelled = Counter[tuple[str, Any]]()

    def read(self, column: pd.Series, name: str, parsed: Parsed) -> list[Answer | None]:
        """None where the cell is empty. A label that is no class is refused, with its line."""
        cells = tidy(as_texts(column)).to_pylist()
        cells = [None if cell in NO_LABEL and cell not in self._exact else cell for cell in cells]
        if isinstance(self._kind, Number):
            numbers = read_label_column(column, name, parsed, "number", self._measured).values
            pairs = zip(cells, numbers, strict=True)
            return [
                (SKIPPED if number is None else Answer(number)) if cell else None for cell, number in pairs
            ]
        answers = [self._answer(cell) if cell else None for cell in cells]
        if wrong := [row for row, cell in enumerate(cells) if cell and not answers[row]]:
            lines = [
                f"{parsed.place(row)} has the label {cells[row][:60]!r}" for row in wrong[:MISTAKES_SHOWN]
            ]
            more = f", and there are {len(wrong) - len(lines):,} more" * (len(wrong) > len(lines))
            raise InputError(
                f"{'; '.join(lines)}{more}. The classes are {listed(list(self._exact))}. Correct the label, "
                "or name all the classes with --classes"
                + (
                    "."
                    if isinstance(self._kind, Choices)
                    else ". For several labels a row, pass --task sets."
                )
            )
        return answers

    @property
    def notes(self) -> list[str]:
        shown = self._respelled.most_common(MISTAKES_SHOWN)
        notes = [f"Took {typed!r} as {name!r} in {counted(count, 'row')}." for (typed, name), count in shown]
        rest = self._respelled.total() - sum(count for _, count in shown)
        return notes + [f"Took {counted(rest, 'more label')} in the same way."] * bool(rest)

    def _answer(self, cell: str) -> Answer | None:
        takes_several = isinstance(self._kind, Choices)
        for parts in [[cell], listed_labels(cell), *(cell.split(mark) for mark in "|;,")]:
            if parts is None or (len(parts) != 1 and not takes_several):
                continue
            parts = [part.strip() for part in parts if part.strip()]
            if None not in (names := [self._class(part) for part in parts]):
                self._respelled.update(
                    pair for pair in zip(parts, names, strict=True) if pair[0] != str(pair[1])
                )
                return Answer(self._kind.read(names if takes_several else names[0]))
        if takes_several and loose_label(cell) == NONE_APPLY:
            return Answer(self._kind.read([]))
        return SKIPPED if cell == SKIP else None

    def _class(self, typed: str) -> Any:
        if typed in self._exact:
            return self._exact[typed]
        candidates = self._loose.get(_loosest(typed), [])
        return candidates[0] if len(candidates) == 1 else None


def _loosest(name: str) -> str:
    """A spreadsheet turns the class 01 into 1, and we guard a suggestion such as =x with an apostrophe."""
    name = loose_label(name.removeprefix("'"))
    with suppress(ValueError):
        return str(float(name)) if re.fullmatch(r"[-+\d.]{1,15}", name) else name
    return name
