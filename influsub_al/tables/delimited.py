"""CSV and TSV: find the dialect and the header, and remember which lines each row came from."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect
from pyarrow import csv as arrow_csv

from influsub_al.errors import InputError
from influsub_al.tables.table import Parsed, check_shape, join_records

MAX_CELL_CHARACTERS = 10_000_000
DELIMITERS = ",\t;|"
TOP_ROWS = 60  # the dialect and the header are judged on these
CELLS_PER_CHUNK = 50_000
PLAIN_CELLS_PER_CHUNK = 1_000_000
FENCE = "```"
TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(slots=True)
class Record:
    cells: list[str]
    start: int  # lines[start:stop] is its text
    stop: int


def parse_delimited(lines: list[str], mark: str, encoding: str) -> Parsed:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    if lines[0].startswith(FENCE):  # pasted from Markdown
        last = next(at for at in reversed(range(len(lines))) if lines[at].strip())
        lines = lines[:last] if lines[last].strip() == FENCE else lines
    delimiter = _find_delimiter(lines)
    try:
        header, cells, starts, stops = _read_rows(lines, delimiter)
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(str(error)) from error
        # In plain TSV a quotation mark is a character like any other.
        header, cells, starts, stops = _read_rows(lines, delimiter, quoting=csv.QUOTE_NONE)

    def excerpt(positions: Sequence[int]) -> bytes:
        head = mark + "".join(lines[: header.stop])
        records = ("".join(lines[starts[row] : stops[row]]) for row in positions)
        return join_records(head, records, head[len(head.rstrip("\r\n")) :]).encode(encoding)

    return Parsed(header.cells, cells, excerpt, [start + 1 for start in starts], delimiter)


def _find_delimiter(lines: list[str]) -> str:
    candidates, sample_lines = [], 0
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            widths = [len(row) for row in islice(filter(_is_filled, reader), TOP_ROWS)]
        except csv.Error:
            continue
        if widths and median_high(widths) > 1:
            check_shape(0, median_high(widths))
            candidates.append(SimpleDialect(delimiter, '"', ""))
            sample_lines = max(sample_lines, reader.line_num)
    if len(candidates) > 1:
        sample = "".join(lines[:sample_lines])[:200_000].replace("\0", "")  # the detector refuses NUL
        scores = ConsistencyDetector().compute_consistency_scores(sample, candidates)
        candidates.sort(key=lambda dialect: -(scores[dialect].Q or 0))
    return str(candidates[0].delimiter) if candidates else ","


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _records(lines: list[str], first: int, delimiter: str, **options: Any) -> Iterator[Record]:
    """The rows that are not blank. Strict quoting, or one stray mark would swallow the rows after it."""
    rest, start = islice(lines, first, None), first
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True, **options)
    try:
        for cells in reader:
            if _is_filled(cells):
                yield Record(cells, start, first + reader.line_num)
            start = first + reader.line_num
    except csv.Error as error:
        raise csv.Error(
            f"Line {start + 1} has a quotation mark that is not closed, or a cell of over "
            f'{MAX_CELL_CHARACTERS:,} characters ({error}). Inside quotes, write " as "".'
        ) from error


def _read_rows(
    lines: list[str], delimiter: str, **options: Any
) -> tuple[Record, list[pa.Array], list[int], list[int]]:
    top = list(islice(_records(lines, 0, delimiter, **options), TOP_ROWS))
    if not top:
        raise InputError("It is empty.")
    header = top[_find_header(top)]
    width, position = len(header.cells), header.stop
    names, chunks = list(map(str, range(width))), list[pa.Table]()
    starts: list[int] = []
    stops: list[int] = []
    while not options and (some := lines[position : position + PLAIN_CELLS_PER_CHUNK // width + 1]):
        if (cells := _plain_cells(some, delimiter, names)) is None:
            break
        check_shape(len(starts) + len(some), width)
        chunks.append(cells)
        starts += range(position, position + len(some))
        stops += range(position + 1, position + len(some) + 1)
        position += len(some)
    body = _records(lines, position, delimiter, **options)
    # Arrow holds a cell in a fraction of the memory of a Python string.
    while batch := list(islice(body, max(100, CELLS_PER_CHUNK // width))):
        check_shape(len(starts) + len(batch), width)
        rows = [row.cells if len(row.cells) == width else _fit(row, header) for row in batch]
        by_row = pa.array(list(chain.from_iterable(rows)), pa.large_string())
        by_column = by_row.take(np.arange(len(by_row)).reshape(-1, width).T.ravel())
        chunks.append(pa.table([by_column.slice(at * len(rows), len(rows)) for at in range(width)], names))
        starts += [row.start for row in batch]
        stops += [row.stop for row in batch]
    _refuse_totals(next(_records(lines, starts[-1], delimiter, **options)) if starts else header)
    pieces = pa.concat_tables(chunks).columns if chunks else []
    chunks.clear()  # so that each joined column can take the memory of the one before
    return header, [pieces.pop(0).combine_chunks() for _ in range(len(pieces))], starts, stops


def _plain_cells(lines: list[str], delimiter: str, names: list[str]) -> pa.Table | None:
    """The cells, if each line is one full row with no stray quotation mark: Arrow splits those faster."""
    cell = rf'([^"{delimiter}\r\n\x{{feff}}]*|"([^"\r\n]|"")*")'
    text = pa.array(lines, pa.large_string())
    for pattern in (rf"^{cell}([{delimiter}]{cell})*\r?\n?$", r"[\pL\pN]"):
        if not pc.all(pc.match_substring_regex(text, pattern)).as_py():
            return None
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(text.buffers()[2]),
            arrow_csv.ReadOptions(column_names=names, block_size=MAX_CELL_CHARACTERS // 4),
            arrow_csv.ParseOptions(delimiter=delimiter),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:  # a row of another width, or one longer than a block
        return None


def _fit(row: Record, header: Record) -> list[str]:
    width = len(header.cells)
    if _is_filled(row.cells[width:]):
        raise InputError(
            f"Line {row.start + 1} has {len(row.cells)} cells, but the header on line {header.start + 1} has "
            f"{width}. Put quotes around any cell that holds the separator."
        )
    return (row.cells + [""] * width)[:width]


def _find_header(top: list[Record]) -> int:
    """The position of the column names, below any title, export details or group names."""
    width = median_high(len(row.cells) for row in top)
    if width == 1:
        return 0
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in top]
    enough = max(2, median_high(filled) // 2 + 1) if max(filled) > 1 else 1
    for position in range(len(top)):
        if filled[position] >= enough and not _stands_above_header(top[position : position + 3]):
            return position
    return 0


def _stands_above_header(rows: list[Record]) -> bool:
    """Whether the first of these rows is a detail ("Exported:, today"), a comment or names of groups."""
    first, *others = (cell.strip() for cell in rows[0].cells)
    if first.endswith(":") and not any(others[1:]) and not "".join(others).endswith(":"):
        return True
    has_number = [any(cell.strip()[:1].isdigit() for cell in row.cells) for row in rows]
    if len(rows) < 3 or has_number[1] or not all(map(str.strip, rows[1].cells)):
        return False  # the second row cannot be the header
    return first.startswith("# ") or (not all(others) and has_number[2])


def _refuse_totals(last: Record) -> None:
    first, *rest = (cell.strip() for cell in last.cells if cell.strip())
    if len(last.cells) > 2 and TOTALS.fullmatch(first) and not any(cell[0].isalpha() for cell in rest):
        raise InputError(f"Line {last.start + 1} is a row of totals ({first!r}), not an example. Delete it.")
