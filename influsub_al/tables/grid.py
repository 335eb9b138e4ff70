"""What every format's parser returns; and the header of a CSV file or a sheet."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from influsub_al.errors import InputError
from influsub_al.tables import dates
from influsub_al.tables.cells import as_texts, is_filled, matches, spell
from influsub_al.tables.numbers import SPELLED

TOP_ROWS = 60  # the separator and the header are judged on these
SENTENCE_SPACES = 4
TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
CASES = (str, str.lower, str.upper, str.title)
NUMBER_OR_DATE = f"{SPELLED}|{dates.ISO}|{dates.SPELLED}"


@dataclass(frozen=True)
class Parsed:
    """A file split into columns of cells, as they stand in it."""

    names: list[str]
    columns: list[pd.Series]
    excerpt: Callable[[Sequence[int]], bytes]  # a file of the same format that holds only these rows
    place: Callable[[int], str]  # where a row stands, such as "Line 7"
    notes: list[str] = field(default_factory=list)
    separator: str = ","
    is_typed: bool = False  # then a text is never a number
    answers: Sequence[str] = ()  # the columns made from Label Studio's annotations


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def find_header(top: Sequence[Sequence[str]]) -> int:
    """The position of the column names, below any title, export details or group names."""
    if median_high(map(len, top)) == 1:
        return int(top[0][0].startswith("```") and len(top) > 1)
    filled = [sum(bool(cell.strip()) for cell in row) for row in top]
    enough = max(2, median_high(filled) // 2 + 1) if median_high(filled) > 1 else 1
    if len(top[0]) > 1 and not top[0][0].strip() and filled[0] == len(top[0]) - 1 == 1:
        return 0  # one column beside the row numbers of pandas
    for position in range(len(top)):
        if filled[position] >= enough and not _stands_above_header(top[position : position + 3]):
            return position
    return 0


def _stands_above_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first of these rows is a detail ("Exported:, today"), a comment or names of groups."""
    first, *others = (cell.strip() for cell in rows[0])
    if first.endswith(":") and not any(others[1:]) and not "".join(others).endswith(":"):
        return True
    has_number = [any(cell.strip()[:1].isdigit() for cell in row) for row in rows]
    if len(rows) < 3 or has_number[1] or not all(map(str.strip, rows[1])):
        return False  # the second row cannot be the header
    return first.startswith("# ") or (not all(others) and has_number[2])


def rows_of_data(parsed: Parsed, header: bool | None) -> Parsed:
    """Without blank rows and repeats of the header. A first row of data, or a last of totals, is refused."""
    columns, names = parsed.columns, [name.strip().lower() for name in parsed.names]
    has_words = (
        header is not False and sum(map(bool, names)) > 1 and any(name[:1].isalpha() for name in names)
    )
    blank = np.flatnonzero(as_texts(columns[0]).is_null())
    for column in columns[1:]:
        if len(blank):
            blank = blank[np.asarray(as_texts(column.iloc[blank]).is_null())]
    repeats = []
    if has_words:
        first = next(column for name, column in zip(names, columns, strict=True) if name)
        spellings = [mark + case(name) for name in parsed.names for mark in ("", "\ufeff") for case in CASES]
        suspects = np.flatnonzero(pc.is_in(as_texts(first), pa.array([one.strip() for one in spellings])))
        for row, *others in zip(
            suspects, *(column.iloc[suspects] for column in columns if len(suspects)), strict=True
        ):
            found = [(spell(cell) or "").strip("\ufeff ").lower() for cell in others]
            if found == names:
                repeats.append(row)
            elif sorted(found) == sorted(names):
                raise InputError(f"{parsed.place(row)} names the columns again, in another order.")
    if len(blank) or repeats:
        kept, whole = np.delete(np.arange(len(columns[0])), [*blank, *repeats]), parsed
        parsed = replace(
            whole,
            columns=[column.iloc[kept].reset_index(drop=True) for column in columns],
            excerpt=lambda rows: whole.excerpt(kept[list(rows)].tolist()),
            place=lambda row: whole.place(kept[row]),
            notes=whole.notes + [f"Skipped {counted(len(repeats), 'repeat')} of the header."] * bool(repeats),
        )
    if len(parsed.columns[0]):
        _refuse_totals(parsed)
        if header is None and _header_is_data(parsed):
            raise InputError(
                f"Its first row ({', '.join(parsed.names)[:60]!r}) looks like data, not like the columns' "
                "names. Pass --no-header if it is data, or --header if it does name them."
            )
    return parsed


def _header_is_data(parsed: Parsed) -> bool:
    names = as_texts(pd.Series(parsed.names))
    is_number, is_named = matches(names, NUMBER_OR_DATE), is_filled(names)
    counts = [float(name) for name in parsed.names if re.fullmatch(r" *\d+(\.\d+)? *", name)]
    steps = {second - first for first, second in pairwise(counts)}
    # Columns may be named 0, 1, 2, or by years or wavelengths.
    are_rising = steps == {1} or (len(counts) > 4 and min(steps) > 0)
    are_a_scale = are_rising and np.ptp(np.flatnonzero(is_number)) < len(counts)
    numbers = data_like = names_like = 0
    for at in np.flatnonzero(is_named)[:TOP_ROWS]:
        name, top = parsed.names[at].strip(), as_texts(parsed.columns[at][:TOP_ROWS])
        top = top.filter(is_filled(top))
        is_sentence = name.count(" ") >= SENTENCE_SPACES and matches(top, " .* ").any()
        if 2 * matches(top, NUMBER_OR_DATE).sum() > len(top):
            if not is_number[at]:
                return False
            numbers += not are_a_scale
        elif is_sentence or pc.any(pc.equal(as_texts(parsed.columns[at][:10_000]), name)).as_py():
            data_like += 1
        elif len(top):
            is_shorter = " " not in name and matches(top, " ").mean() > 0.5
            names_like += is_shorter or 2 * len(top.unique()) <= len(top)
    return bool(numbers or (data_like and not names_like))


def _refuse_totals(parsed: Parsed) -> None:
    cells = [(spell(column.iloc[-1]) or "").strip() for column in parsed.columns]
    first, *rest = filter(None, cells)
    if len(cells) > 2 and TOTALS.fullmatch(first) and not any(cell[0].isalpha() for cell in rest):
        last = parsed.place(len(parsed.columns[0]) - 1)
        raise InputError(f"{last} is a row of totals ({first!r}), not an example. Delete it.")
