"""Records as a file, written so that a failure loses nothing and a spreadsheet runs nothing."""

import csv
import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from influsub_al.errors import InputError

Records: TypeAlias = Sequence[Mapping[str, Any]]

RECORD_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
HARMLESS = re.compile(r"[-+]+|[-+][\d.,]+([eE][-+]?\d+)?")
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def check_destination(destination: Path, *sources: Path | None, suffixes: Collection[str] = ()) -> None:
    """Refuse, before any long work, a path that cannot take a result, or that is one of `sources`."""
    if suffixes and destination.suffix.lower() not in suffixes:
        raise InputError(f"{destination.name} must end in {', '.join(suffixes)}.")
    for source in filter(None, sources):
        both_exist = destination.exists() and source.exists()
        if destination.samefile(source) if both_exist else destination.resolve() == source.resolve():
            raise InputError(f"{destination} is the input file, or is named twice. Name another to write.")
    if destination.exists() and not destination.is_file():
        raise InputError(f"{destination} is not a plain file. Name a file to write.")
    if not destination.parent.is_dir():
        raise InputError(f"Cannot write {destination}: there is no folder {destination.parent}.")


def replace_file(path: Path, data: bytes) -> None:
    """Write beside the file and rename, so that a failure leaves what was there."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".influsub-") as folder:
            draft = Path(folder) / target.name
            draft.write_bytes(data)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from error


def write_records(records: Records, path: Path, *, columns: Sequence[str] = ()) -> None:
    """Write in the format that the name ends in. `columns` come first, even if there are no records."""
    check_destination(path, suffixes=RECORD_SUFFIXES)
    names = list(dict.fromkeys([*columns, *(name for record in records for name in record)]))
    replace_file(path, WRITERS[path.suffix.lower()](records, names))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    is_gap = value is pd.NaT or value is pd.NA or (isinstance(value, float) and not np.isfinite(value))
    return None if is_gap else value


def _json(value: Any) -> str:
    def other(value: Any) -> Any:
        return _plain(value) if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.dumps(value, ensure_ascii=False, default=other)


def _text(value: Any) -> str | None:
    if (value := _plain(value)) is None:
        return None
    text = _json(value) if isinstance(value, list | tuple | dict | bool) else str(value)
    return text.encode(errors="replace").decode()


def _guarded(value: Any) -> str | None:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and FORMULA.match(value) and not HARMLESS.fullmatch(value)
    return _text(f"'{value}" if is_formula else value)


def delimited_bytes(records: Records, names: Sequence[str], separator: str = ",") -> bytes:
    text = io.StringIO()
    # All quoted: a spreadsheet that splits on semicolons must not find a cell's start inside a text.
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_guarded, names))
    writer.writerows([_guarded(record.get(name)) for name in names] for record in records)
    return text.getvalue().encode()


def _json_objects(records: Records) -> list[bytes]:
    plain = ({name: _plain(value) for name, value in record.items()} for record in records)
    return [_json(record).encode(errors="backslashreplace") for record in plain]


def _json_lines_bytes(records: Records, _: Sequence[str]) -> bytes:
    return b"".join(line + b"\n" for line in _json_objects(records))


def _json_array_bytes(records: Records, _: Sequence[str]) -> bytes:
    return b"[\n" + b",\n".join(_json_objects(records)) + b"\n]\n"


def _parquet_bytes(records: Records, names: Sequence[str]) -> bytes:
    import pyarrow as pa
    from pyarrow import parquet

    columns = {}
    for name in names:
        values = [_plain(record.get(name)) for record in records]
        try:
            columns[name] = pa.array(values)
            parquet.write_table(pa.table({name: columns[name][:0]}), io.BytesIO())  # {} has no type
        except (pa.ArrowException, OverflowError, UnicodeError):  # records may disagree on a field's type
            columns[name] = pa.array([_text(value) for value in values], pa.string())
    parquet.write_table(pa.table(columns), output := io.BytesIO())
    return output.getvalue()


def _sheet_bytes(records: Records, names: Sequence[str]) -> bytes:
    return workbook_bytes([names, *([record.get(name) for name in names] for record in records)])


def workbook_bytes(rows: Sequence[Sequence[Any]], finish: Callable[[Any, Any], None] | None = None) -> bytes:
    """`finish(workbook, sheet)` may add to XlsxWriter's objects before they are closed."""
    from xlsxwriter import Workbook

    names = rows[0] if rows else []
    if len(rows) > SHEET_ROWS or len(names) > SHEET_COLUMNS:
        raise InputError(f"{len(rows):,} rows of {len(names):,} columns do not fit a sheet. Write CSV.")
    options = {"in_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with Workbook(output := io.BytesIO(), options) as workbook:
        sheet, day = workbook.add_worksheet(), workbook.add_format({"num_format": "yyyy-mm-dd"})
        for row, values in enumerate(rows):
            for column, value in enumerate(map(_plain, values)):
                # A sheet keeps 15 digits of a number.
                if isinstance(value, float | datetime) or (isinstance(value, int) and abs(value) < 10**15):
                    sheet.write(row, column, value)
                elif isinstance(value, date):
                    sheet.write(row, column, value, day)
                elif (text := _text(value)) and sheet.write_string(row, column, text):
                    raise InputError(
                        f"Row {row + 1}, column {names[column]!r} has {len(text):,} characters, and a "
                        f"sheet's cell holds {SHEET_CELL_CHARACTERS:,}. Write CSV."
                    )
        sheet.freeze_panes(1, 0)
        if finish:
            finish(workbook, sheet)
    return output.getvalue()


WRITERS: dict[str, Callable[[Records, Sequence[str]], bytes]] = {
    ".csv": delimited_bytes,
    ".tsv": partial(delimited_bytes, separator="\t"),
    ".jsonl": _json_lines_bytes,
    ".json": _json_array_bytes,
    ".parquet": _parquet_bytes,
    ".xlsx": _sheet_bytes,
}
