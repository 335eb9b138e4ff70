"""The batch files: writing the next one, and reading back what people filled in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from influsub_al.errors import InputError
from influsub_al.labelling.kinds import Kind
from influsub_al.sheets.settings import SETTINGS_NAME
from influsub_al.tables.cells import loose_name
from influsub_al.tables.files import FORMATS, UNREADABLE, read_cells, reading_file, suffix_of
from influsub_al.tables.grid import Parsed
from influsub_al.tables.table import Table, named_columns
from influsub_al.tables.text_file import BYTE_ORDER_MARK
from influsub_al.tables.writing import (
    SHEET_CELL_CHARACTERS,
    Records,
    delimited_bytes,
    replace_file,
    workbook_bytes,
    write_records,
)

KEY, LABEL, SUGGESTION = OWN_COLUMNS = ("row_key", "label", "suggestion")
INLINE_LIST_CHARACTERS = 255  # Excel's limit for a drop-down that does not point to cells
WIDEST_COLUMN = 80


@dataclass(frozen=True)
class BatchFile:
    path: Path
    parsed: Parsed
    columns: dict[str, pd.Series]  # by loose name


def batches_folder(file: Path) -> Path:
    return file.with_name(f"{file.name}.batches")


def read_batches(folder: Path, notes: list[str]) -> Iterator[BatchFile]:
    """Every table in the folder, whatever name or format it was saved under."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        if path.name.startswith((".", "~$")) or path.name == SETTINGS_NAME:  # ~$ marks Excel's lock
            continue
        is_table = suffix_of(path) in {*FORMATS, *UNREADABLE} or path.match("batch*.txt")
        if not (is_table and path.is_file()):
            notes.append(f"Left out {path}: it is not a batch.")
            continue
        parsed = read_cells(path)
        with reading_file(path):
            if not len(parsed.columns[0]):
                continue
            named = named_columns(parsed, []).items()
            columns = {loose_name(name.strip(f'{BYTE_ORDER_MARK}"')): column for name, column in named}
            if LABEL not in columns:
                raise InputError(
                    f"It has no column {LABEL!r}. Restore that, or move the file out of {folder}."
                )
        yield BatchFile(path, parsed, columns)


def write_batch(folder: Path, table: Table, records: Records, kind: Kind) -> Path:
    """In the input's format, but CSV for Parquet, which no spreadsheet opens."""
    numbers = [int(found[1]) for path in folder.iterdir() if (found := re.match(r"batch-(\d+)", path.name))]
    suffix, names = suffix_of(table.path), list(records[0])
    suffix = {".ndjson": ".jsonl", ".tab": ".tsv"}.get(suffix, suffix)
    suffix = suffix if suffix in (".tsv", ".jsonl", ".json", ".xlsx") else ".csv"
    path = folder / f"batch-{max(numbers, default=0) + 1:03}{suffix}"
    if suffix == ".xlsx":
        rows = [names, *(list(record.values()) for record in records)]
        replace_file(path, workbook_bytes(rows, lambda book, sheet: _dress(book, sheet, rows, kind)))
    elif suffix in (".csv", ".tsv"):
        text = delimited_bytes(records, names, "\t" if suffix == ".tsv" else table.parsed.separator)
        # Without the mark Excel takes UTF-8 for the local code page.
        replace_file(path, text if text.isascii() else BYTE_ORDER_MARK.encode() + text)
    else:
        write_records(records, path)
    return path


def _dress(workbook: Any, sheet: Any, rows: Sequence[Sequence[Any]], kind: Kind) -> None:
    """Columns wide enough to read, and a drop-down of the classes."""
    classes, label = [str(name) for name in kind.classes], rows[0].index(LABEL)
    wrapped = workbook.add_format({"text_wrap": True, "valign": "top"})
    for at, cells in enumerate(zip(*rows, strict=True)):
        longest = max(len(str(cell or "")) for cell in [*cells, *(classes if at == label else [])])
        # As text, the class 1-2 does not turn into a date.
        style = workbook.add_format({"num_format": "@"}) if at == label and classes else wrapped
        sheet.set_column(at, at, min(longest, WIDEST_COLUMN) + 3, style)
    if not classes:
        return
    source: str | list[str] = classes
    if len(",".join(classes)) > INLINE_LIST_CHARACTERS or re.search('[,"=]', "".join(classes)):
        (listing := workbook.add_worksheet("classes")).hide()
        for row, name in enumerate(classes):
            listing.write_string(row, 0, name[:SHEET_CELL_CHARACTERS])
        source = f"=classes!$A$1:$A${len(classes)}"
    # Other text is let in: a question mark, or several classes.
    sheet.data_validation(
        1, label, len(rows) - 1, label, {"validate": "list", "source": source, "show_error": False}
    )
