"""From a path to a table, and from chosen rows to a path."""

import gzip
import io
import zlib
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from influsub_al.errors import InputError
from influsub_al.tables.columns import typed_frame
from influsub_al.tables.delimited import parse_delimited
from influsub_al.tables.records import parse_json_lines, parse_parquet
from influsub_al.tables.table import MAX_BYTES, Parsed, Table, check_bytes
from influsub_al.tables.writing import check_destination, replace_file

FORMATS = {
    ".csv": "CSV",
    **dict.fromkeys([".tsv", ".tab"], "TSV"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
}
UNREADABLE = {".xls", ".xlsx", ".xlsm", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".npy", ".npz"}


def read_table(path: str | PathLike[str], *, encoding: str = "utf-8", ignore: Sequence[str] = ()) -> Table:
    """Read CSV, TSV or JSON Lines (each may be gzipped) or Parquet, leaving out the columns in `ignore`."""
    path = Path(path)
    try:
        parsed = _parse(path, encoding)
        return Table(path, typed_frame(parsed, ignore), parsed.excerpt)
    except (OSError, EOFError, zlib.error, InputError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _parse(path: Path, encoding: str) -> Parsed:
    if _suffix(path) in UNREADABLE:
        raise InputError(f"{_suffix(path)} files are not read. Save it as CSV, TSV, JSON Lines or Parquet.")
    check_bytes(path.stat().st_size)
    if FORMATS.get(_suffix(path)) == "Parquet":
        return parse_parquet(path)
    parse = parse_json_lines if FORMATS.get(_suffix(path)) == "JSON Lines" else parse_delimited
    lines = _read_lines(path, encoding) or [""]
    mark = "\ufeff" * lines[0].startswith("\ufeff")  # a byte-order mark is no part of the first cell
    lines[0] = lines[0].removeprefix(mark)
    return parse(lines, mark, encoding)


def _read_lines(path: Path, encoding: str) -> list[str]:
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    check_bytes(len(data))
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding, newline="").readlines()
    except LookupError as error:
        raise InputError(f"There is no text encoding named {encoding!r}.") from error
    except UnicodeError as error:
        line = data.decode(encoding, "replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            f"Line {line} is not {encoding} text. Name the file's encoding with --encoding, "
            "such as cp1252 or utf-16, or save it as UTF-8."
        ) from error


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _suffix(path: Path) -> str:
    return (Path(path.stem) if _is_gzipped(path) else path).suffix.lower()


def check_rows_destination(destination: Path, source: Path) -> None:
    check_destination(destination, source)
    have, wanted = FORMATS.get(_suffix(source), "CSV"), FORMATS.get(_suffix(destination))
    if _suffix(destination) != _suffix(source) and have != wanted:
        raise InputError(
            f"Rows are written exactly as they were read, so {destination.name} "
            f"must end in {_suffix(source) or '.csv'}, like the input."
        )


def write_rows(table: Table, positions: Iterable[int], path: str | PathLike[str]) -> None:
    """Write these rows of `table` in this order, each as it stands in the file that it was read from."""
    path = Path(path)
    check_rows_destination(path, table.path)
    data = table.excerpt([int(position) for position in positions])
    replace_file(path, gzip.compress(data, mtime=0) if _is_gzipped(path) else data)
