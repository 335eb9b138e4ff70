"""CSV and TSV. Arrow splits a regular file; Python's csv module takes the others, and finds a row's line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from influsub_al.errors import InputError
from influsub_al.tables.cells import holds
from influsub_al.tables.grid import TOP_ROWS, Parsed, counted, find_header, rows_of_data
from influsub_al.tables.limits import MAX_CELL_CHARACTERS, MAX_CELLS, check_shape
from influsub_al.tables.text_file import TextFile

SEPARATORS = "\t;,|"  # in a tie the first wins: names and numbers hold commas more often than tabs
CELLS_PER_CHUNK = 200_000
FENCE = "```"


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    text: str


def parse_delimited(file: TextFile, *, says_tabs: bool, header: bool | None) -> Parsed:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    separator = _find_separator(file, says_tabs)
    try:
        try:
            parsed = _split(file, separator, header, quoted=True)
        except csv.Error:
            if separator != "\t":
                raise
            # In plain TSV a quotation mark is a character like any other.
            parsed = _split(file, separator, header, quoted=False)
            parsed.notes.append("Took quotation marks as part of the text, since they do not pair up.")
    except csv.Error as error:
        raise InputError(str(error)) from error
    return rows_of_data(parsed, header)


def _records(file: TextFile, separator: str, *, quoted: bool, strict: bool = True) -> Iterator[Record]:
    """Strict quoting, or one stray mark would swallow the rows after it."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in file.lines():
            taken.append(line)
            yield line

    mark = '"' if quoted else None
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict, quotechar=mark)
    try:
        for cells in reader:
            if cells:
                yield Record(reader.line_num + 1 - len(taken), cells, "".join(taken))
            taken.clear()
    except csv.Error as error:
        cause = 'a quotation mark that is not closed where its cell ends. Inside quotes, write " as ""'
        if "limit" in str(error):
            cause = f"a cell past the limit of {MAX_CELL_CHARACTERS:,} characters" + quoted * f", or {cause}"
        raise csv.Error(f"Line {reader.line_num + 1 - len(taken)} has {cause}.") from error


def _top(records: Iterator[Record]) -> Iterator[Record]:
    return islice((record for record in records if any(map(str.strip, record.cells))), TOP_ROWS)


def _find_separator(file: TextFile, says_tabs: bool) -> str:
    """The one that cuts the most rows into the same number of cells."""
    shares: dict[str, float] = {}
    for separator, quoted in [("\t", False), *((separator, True) for separator in SEPARATORS)]:
        widths = Counter[int]()
        with suppress(csv.Error):
            for record in _top(_records(file, separator, quoted=quoted, strict=False)):
                widths[len(record.cells)] += 1
        first_width = next(iter(widths), 0)
        if 2 * widths[1] <= widths.total() > 0:
            share = max(widths[width] for width in widths if width > 1) / widths.total()
            if separator != "," and first_width == 1 and len(widths) > 2 and share < 0.75:
                continue  # one column of prose, with semicolons here and there
            shares[separator] = max(share, shares.get(separator, 0))
    if says_tabs and ("\t" in shares or 1 not in shares.values()):
        return "\t"
    return max(shares, key=shares.__getitem__, default=",")


def _split(file: TextFile, separator: str, header: bool | None, *, quoted: bool) -> Parsed:
    top = list(_top(_records(file, separator, quoted=quoted)))
    if not top:
        raise InputError("It is empty.")
    above = 0 if header is False else find_header([record.cells for record in top])
    first, is_fenced = top[above], top[0].text.startswith(FENCE)
    width = len(first.cells)
    check_shape(0, width)
    if file.path.stat().st_size * width > MAX_CELLS / 1000:  # no file packs tighter than a thousandfold
        check_shape(file.count_lines(up_to=MAX_CELLS // width + first.line) - first.line, width)
    data = file.load()
    names = [f"column {at + 1}" for at in range(width)] if header is False else first.cells
    start = first.line + (header is not False) * len(
        re.findall(r"\r\n?|\n", first.text.rstrip("\r\n") + "\n")
    )
    head = list(islice(file.lines(), start - 1))

    def body() -> Iterator[Record]:
        records = (record for record in _records(file, separator, quoted=quoted) if record.line >= start)
        return (record for record in records if not (is_fenced and record.text.strip() == FENCE))

    @cache
    def lines_and_texts() -> list[tuple[int, str]]:
        return [(record.line, record.text) for record in body()]

    def excerpt(rows: Sequence[int]) -> bytes:
        return file.join([*head, *(lines_and_texts()[row][1] for row in rows)])

    def place(row: int) -> str:
        return f"Line {lines_and_texts()[row][0]}"

    notes = [f"Skipped {counted(above, 'row')} above the header, which is on line {first.line}."] * bool(
        above
    )
    rest = pa.py_buffer(data)[min(len(data), len((file.mark + "".join(head)).encode())) :]
    has_quotes = quoted and b'"' in data
    table = None if is_fenced else _regular_cells(rest, separator, width, has_quotes)
    if table is None:
        table, short = _any_cells(body(), first)
        notes += [f"Took the missing cells of {counted(short, 'short row')} as empty."] * bool(short)
    if has_quotes and (spanning := _spanning_rows(table)):
        if (row := _swallowing_row(table, spanning, separator)) is not None:
            raise InputError(
                f"{place(row)} opens a quotation mark that closes only lines later, and those lines look "
                "like rows. Delete the mark, or save the table as .xlsx or JSON Lines."
            )
        notes.append(f"Read {counted(len(spanning), 'row')} with line breaks inside quotation marks.")
    columns = [pd.Series(pd.arrays.ArrowExtensionArray(column)) for column in table.columns]
    return Parsed(names, columns, excerpt, place, notes, separator)


def _regular_cells(data: pa.Buffer, separator: str, width: int, has_quotes: bool) -> pa.Table | None:
    """None unless all rows are full and all quotation marks are in order, which Arrow does not check."""
    if has_quotes:
        cell = rf'( *([^" {separator}\r\n][^{separator}\r\n]*)?|"([^"]|"")*")'
        ends = pa.py_buffer(np.array([0, data.size], dtype=np.int64))
        whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, data])
        if not pc.match_substring_regex(whole, rf"^{cell}([{separator}\r\n]{cell})*$")[0].as_py():
            return None
    names = list(map(str, range(width)))
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            # Arrow fails on a row longer than two blocks, so none past the limit gets through.
            arrow_csv.ReadOptions(
                column_names=names, block_size=MAX_CELL_CHARACTERS // 10, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=separator, quote_char=has_quotes and '"', newlines_in_values=has_quotes
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
            memory_pool=pa.system_memory_pool(),  # so that NumPy can reuse what each typed column frees
        )
    except pa.ArrowInvalid:
        return None


def _any_cells(records: Iterator[Record], first: Record) -> tuple[pa.Table, int]:
    """The cells, and how many rows were short of some."""
    width, short, chunks = len(first.cells), 0, [pa.array([], pa.large_string())]
    while batch := list(islice(records, CELLS_PER_CHUNK // width + 1)):
        cells: list[str] = []
        for line, row, _ in batch:
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise InputError(
                        f"Line {line} has {len(row):,} cells, but the header on line {first.line} has "
                        f"{width:,}. Put quotes around any cell that holds the separator."
                    )
                short += len(row) < width and any(map(str.strip, row))
                row = (row + [""] * width)[:width]
            cells += row
        chunks.append(pa.array(cells, pa.large_string()))
    by_row = pa.concat_arrays(chunks)
    return pa.table({str(at): by_row.take(np.arange(at, len(by_row), width)) for at in range(width)}), short


def _spanning_rows(table: pa.Table) -> list[int]:
    spans = np.zeros(len(table), dtype=bool)
    for column in table.columns:
        for end in "\r\n":
            if holds(column, end):
                spans |= np.asarray(pc.match_substring(column, end).fill_null(False))
    return np.flatnonzero(spans).tolist()


def _swallowing_row(table: pa.Table, spanning: list[int], separator: str) -> int | None:
    """Two stray quotation marks make one cell of the rows between them, and break no rule of CSV."""
    spans = np.isin(np.arange(len(table)), spanning)
    width, whole = table.num_columns, table[:10_000].filter(~spans[:10_000])

    def shape(cell: str) -> str:
        return "0" if re.fullmatch(r"-?\d[\d.]*", cell) else cell

    def usual(column: pa.ChunkedArray) -> set[str]:
        shapes = set(map(shape, column.drop_null().to_pylist())) - {""}
        return shapes if len(shapes) <= max(20, len(column) / 2) else set()

    starts, ends = usual(whole.column(0)), usual(whole.column(width - 1))
    suspects = []
    for row, *cells in zip(spanning, *table.filter(spans).to_pydict().values(), strict=True):
        lines = [line.split(separator) for line in separator.join(cell or "" for cell in cells).splitlines()]
        are_full = (
            separator == "\t" and len(lines) > 2 and all(len(line) == width and line[0] for line in lines)
        )
        breaks_between_rows = sum(
            min(len(before), len(after)) >= width > 1
            and (are_full or shape(before[-1]) in ends or shape(after[0]) in starts)
            for before, after in pairwise(lines)
        )
        if 2 * breaks_between_rows >= len(lines) > 1:
            if breaks_between_rows > 5:
                return int(row)
            suspects.append(row)
    # Among many texts of several lines, one may look like a few rows by chance.
    return suspects[0] if 2 * len(suspects) >= len(spanning) else None
