"""A column of labels: classes, numbers or sets of classes, with every merge and drop counted."""

import ast
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from influsub_al.errors import InputError
from influsub_al.rows.targets import FEW_CLASSES, Target, guess_target
from influsub_al.tables.cells import as_texts, is_filled, spell, tidy
from influsub_al.tables.grid import Parsed, counted
from influsub_al.tables.measures import MIXED_UNITS, Measure, measure_columns
from influsub_al.tables.numbers import read_numbers
from influsub_al.tables.table import Table, listed

LabelTarget: TypeAlias = Target | Literal["set"]

# What R, databases and spreadsheets write for an empty cell.
NO_LABEL = {"NA", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"}
WHOLE = re.compile(r"([-+]?(?:0|[1-9]\d{0,14}))(?:\.0+)?")
SHORT_WORDS = {"no", "ok"}
MOST_NOTES = 10


@dataclass(frozen=True)
class LabelColumn:
    values: list[Any]  # for each row a str or int, a float, or a sorted tuple of str; None for no label
    target: LabelTarget
    notes: list[str]


def read_labels(table: Table, name: str, target: LabelTarget | None = None) -> LabelColumn:
    is_spelled = pd.api.types.infer_dtype(table.frame[name]) == "string"
    column = table.frame[name] if is_spelled else table.cells[name]
    return read_label_column(column, name, table.parsed, target, table.measured.values())


def read_label_column(
    column: pd.Series, name: str, parsed: Parsed, target: LabelTarget | None, beside: Iterable[Measure]
) -> LabelColumn:
    cells = (texts := tidy(as_texts(column))).to_pylist()
    counts = Counter(filter(None, cells))
    are_codes = all(len(cell) == 2 and cell.isupper() for cell in counts)  # EU, NA, SA
    gaps = Counter({cell: counts.pop(cell) for cell in sorted(NO_LABEL & set(counts)) if not are_codes})
    column = column.mask(np.array([cell in gaps for cell in cells]), None)

    measure = measure_columns({name: column}, parsed.separator, beside).get(name)
    measure = measure if measure and measure.kind == "number" else None
    notes: list[str] = []
    values: list[Any]
    is_guessed = target is None
    if target == "number" or (target is None and measure and _are_quantities(measure, column, cells)):
        numbers = (
            read_numbers(column, measure.marks[0], measure.unit) if measure else read_numbers(column, ".", "")
        )
        values, target = [None if np.isnan(number) else number for number in numbers.tolist()], "number"
        unread = [row for row, cell in enumerate(cells) if cell in counts and values[row] is None]
        for row in [measure.doubtful_row] if measure else np.array(unread, int)[is_filled(texts)[unread]]:
            if row is not None:
                raise InputError(
                    f"{parsed.place(row)}, column {name!r} holds text such as {cells[row][:40]!r}, but "
                    f"{measure.doubt if measure else 'the labels should be numbers'}. Correct that."
                    + " If the labels are classes, pass --task classes."
                    * is_guessed
                )
        gaps.update(cells[row] for row in unread)
        notes += [f"Read the labels as {measure.note}."] if measure and measure.note != "numbers" else []
    else:
        labels, target = _classes_or_sets(counts, name, target, notes)
        values = [labels.get(cell) for cell in cells]
    notes += [f"Took {cell!r} as no label in {counted(count, 'row')}." for cell, count in gaps.items()]
    more = [f"({counted(len(notes) - MOST_NOTES, 'more remark')} like these.)"] * (len(notes) > MOST_NOTES)
    return LabelColumn(values, target, notes[:MOST_NOTES] + more)


def _are_quantities(measure: Measure, column: pd.Series, cells: list[Any]) -> bool:
    if not measure.is_usable:
        return len(set(cells)) > FEW_CLASSES or measure.doubt != MIXED_UNITS
    numbers = pd.Series(read_numbers(column, measure.marks[0], measure.unit)).dropna()
    spellings = {re.sub(r"\.0+$", "", cells[row]) for row in numbers.index}
    are_codes = numbers.nunique() < len(spellings) <= FEW_CLASSES  # sections 1.1 and 1.10
    return not are_codes and guess_target(numbers) == "number"


def _classes_or_sets(
    counts: Counter[str], name: str, target: LabelTarget | None, notes: list[str]
) -> tuple[dict[str, Any], LabelTarget]:
    sets, parts = _as_sets(counts, name, target), Counter[str]()
    for cell, count in counts.items():
        parts.update(dict.fromkeys(sets[cell], count))
    spelling = _one_spelling(parts, notes)
    if target != "set" and all(len(one) == 1 for one in sets.values()):
        return {cell: spelling[one[0]] for cell, one in sets.items()}, "class"
    labels = {cell: tuple(sorted({str(spelling[part]) for part in one})) for cell, one in sets.items()}
    if target == "class":
        return {cell: "|".join(one) or "[]" for cell, one in labels.items()}, "class"
    return labels, "set"


def listed_labels(cell: str) -> list[str] | None:
    """The members of a JSON list, a Python list, tuple or set, or Label Studio's {"choices": [...]}."""
    if cell[0] + cell[-1] not in ("[]", "()", "{}") or len(cell) > 100_000:
        return None
    for load in (json.loads, ast.literal_eval):
        try:
            # NumPy prints ['a' 'b'], which Python would read as ['ab'].
            value = load(cell if load is json.loads else re.sub(r"(?<=[^,\[( ]')\s+(?=')", ",", cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        value = value.get("choices") if isinstance(value, dict) else value
        if isinstance(value, list | tuple | set):
            return [name for member in value if (name := (spell(member) or "").strip())]
    return None


def _as_sets(counts: Counter[str], name: str, target: LabelTarget | None) -> dict[str, list[str]]:
    lists = {cell: members for cell in counts if (members := listed_labels(cell)) is not None}
    for cell, members in lists.items():
        is_numeric = all(re.fullmatch(r"[-+\d.e]+", one) and one != "e" for one in members)
        if len(members) > 1 and is_numeric and ("." in "".join(members) or len(set(members)) < len(members)):
            raise InputError(f"Column {name!r} holds lists of numbers, such as {cell[:40]}, not labels.")
        if any(one.startswith("{") for one in members):
            raise InputError(f"Column {name!r} holds spans or regions, not classes or numbers.")
    for separator in "" if lists else "|;,":
        split = {cell: [part.strip() for part in cell.split(separator) if part.strip()] for cell in counts}
        joined = [parts for parts in split.values() if len(parts) > 1]
        # A class may have a separator in its name. Then its parts are no labels, and keep their order.
        alone = [part in counts for parts in joined for part in parts]
        is_reordered = len({frozenset(parts) for parts in joined}) < len({tuple(parts) for parts in joined})
        if is_reordered or (joined and (target == "set" or np.mean(alone) > 0.5 * (separator != "|"))):
            return split
    return {cell: lists.get(cell, [cell]) for cell in counts}


def loose_label(name: str) -> str:
    """Without what a slip of the hand changes: case, spaces, a final full stop, 3 as 3.0."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return whole[1] if (whole := WHOLE.fullmatch(name)) else name.removesuffix(".") or name


def _one_spelling(counts: Counter[str], notes: list[str]) -> dict[str, Any]:
    """A word's spellings become the commonest. A code's stay apart: AA, Aa and aa may be three classes."""
    groups = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        groups[loose_label(name)].append(name)
    has_fractions = any(re.fullmatch(r"\d+\.\d+", key) for key in groups)  # then 2.0 may be a version
    spelling: dict[str, Any] = {name: name for name in counts}
    for key, names in groups.items():
        is_word = key in SHORT_WORDS or (len(key) > 2 and len(set(key)) > 1 and len(groups) > 1)
        has_plain_case = all(
            one in (one.lower(), one.upper(), one.title(), one.capitalize()) for one in names
        )
        if not has_fractions if WHOLE.fullmatch(key) else is_word and has_plain_case:
            spelling |= dict.fromkeys(names, names[0])
            notes += [f"Took {one!r} as {names[0]!r} in {counted(counts[one], 'row')}." for one in names[1:]]
        elif len(names) > 1:
            notes.append(f"Kept {listed(names)} apart as different classes.")
    if all(map(WHOLE.fullmatch, groups)) and len({int(key) for key in groups}) == len(groups):
        return {name: int(loose_label(name)) for name in counts}
    return spelling
