"""From a path to a table, and from chosen rows to a path."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path

from influsub_al.errors import InputError
from influsub_al.tables.delimited import parse_delimited
from influsub_al.tables.grid import Parsed
from influsub_al.tables.limits import check_bytes
from influsub_al.tables.parquet import parse_parquet
from influsub_al.tables.records import parse_json
from influsub_al.tables.table import Table, find_column, named_columns, typed_columns
from influsub_al.tables.text_file import TextFile, is_gzipped
from influsub_al.tables.workbooks import parse_workbook
from influsub_al.tables.writing import check_destination, replace_file

FORMATS = {
    ".csv": "CSV",
    **dict.fromkeys([".tsv", ".tab"], "TSV"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    ".xlsx": "Excel",
}
UNREADABLE = {".xls", ".xlsm", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".npy", ".npz"}


def read_table(
    path: str | PathLike[str],
    *,
    encoding: str = "utf-8",
    ignore: Sequence[str] = (),
    header: bool | None = None,
    label: str | None = None,
) -> Table:
    """Read CSV, TSV, JSON or JSON Lines (each may be gzipped), Parquet or .xlsx.

    The columns in `ignore` are left out. The column `label`, if there is one, stays as it is spelled.
    With `header=False` the columns are named "column 1", "column 2" and so on. With None, a first
    row that looks like data is refused.
    """
    path = Path(path)
    with reading_file(path):
        parse = _parser(path, encoding, header)
        parsed = parse()
        notes = list(parsed.notes)
        columns = named_columns(parsed, notes)
        parsed = replace(parsed, columns=[])
        for name in dict.fromkeys([find_column(name, columns) for name in ignore]):
            del columns[name]
            notes.append(f"Left out {name!r}, as asked.")
        try:
            label = label and find_column(label, columns, parsed.answers)
        except InputError:
            label = None
        frame, measured = typed_columns(columns, parsed, label)
    return Table(path, frame, measured, notes, parsed, lambda: named_columns(parse(), []))


def read_cells(path: Path) -> Parsed:
    """A file with a header, split into cells of which none is judged. What is not UTF-8 reads as U+FFFD."""
    with reading_file(path):
        return _parser(path, "utf-8", header=True, errors="replace")()


@contextmanager
def reading_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, InputError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    except MemoryError as error:
        raise InputError(f"Cannot read {path}: it does not fit in this machine's memory.") from error


def _parser(path: Path, encoding: str, header: bool | None, errors: str = "strict") -> Callable[[], Parsed]:
    """CSV is split again when its cells are wanted: they take more memory than the file itself."""
    if suffix_of(path) in UNREADABLE:
        raise InputError(f"{suffix_of(path)} files are not read. Save it as CSV or .xlsx.")
    check_bytes(path.stat().st_size)
    kind = FORMATS.get(suffix_of(path))
    if kind in ("Parquet", "Excel"):
        return cache(lambda: parse_parquet(path) if kind == "Parquet" else parse_workbook(path, header))
    file = TextFile(path, encoding, errors)

    def parse() -> Parsed:
        try:
            return (
                parse_json(file)
                if kind == "JSON"
                else parse_delimited(file, says_tabs=kind == "TSV", header=header)
            )
        except UnicodeError as error:
            raise file.wrong_encoding() from error

    return cache(parse) if kind == "JSON" else parse


def suffix_of(path: Path) -> str:
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def check_rows_destination(destination: Path, source: Path) -> None:
    check_destination(destination, source)
    have, wanted = FORMATS.get(suffix_of(source), "CSV"), FORMATS.get(suffix_of(destination))
    if suffix_of(destination) != suffix_of(source) and have != wanted:
        raise InputError(
            f"Rows are written exactly as they were read, so {destination.name} "
            f"must end in {suffix_of(source) or '.csv'}, like the input."
        )


def write_rows(table: Table, positions: Iterable[int], path: str | PathLike[str]) -> None:
    """Write these rows of `table` in this order, each as it stands in the file that it was read from."""
    path = Path(path)
    check_rows_destination(path, table.path)
    data = table.parsed.excerpt([int(position) for position in positions])
    replace_file(path, gzip.compress(data, mtime=0) if is_gzipped(path) else data)
