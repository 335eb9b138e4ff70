"""JSON Lines and Parquet: formats whose values bring their types and may be nested."""

import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from influsub_al.errors import InputError
from influsub_al.tables.table import Parsed, check_bytes, check_shape, join_records, loose_name


def parse_json_lines(lines: list[str], mark: str, encoding: str) -> Parsed:
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    if not numbers:
        raise InputError("It is empty.")
    rows = [_parse_object(lines[number - 1], number) for number in numbers]
    keys = dict.fromkeys(key for row in rows for key in row)
    check_shape(len(rows), len(keys))
    columns = {key: _json_column([row.get(key) for row in rows]) for key in keys}
    _refuse_respelled_keys(rows, list(keys))

    def excerpt(positions: Sequence[int]) -> bytes:
        newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
        return join_records(mark, (lines[numbers[row] - 1] for row in positions), newline).encode(encoding)

    return Parsed(*_flatten(list(columns), list(columns.values())), excerpt, numbers)


def _parse_object(line: str, number: int) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(
            f"Line {number} is not JSON ({reason}). JSON Lines has one object a line."
        ) from error
    if not isinstance(row, dict):
        raise InputError(f"Line {number} is not a JSON object. JSON Lines has one object a line.")
    return row


def _refuse_respelled_keys(rows: list[dict[str, Any]], keys: list[str]) -> None:
    """Two spellings that never share a row are one field, which would be read as two half-empty columns."""
    first_spelling: dict[str, str] = {}
    for key in keys:
        first = first_spelling.setdefault(loose_name(key), key)
        if first != key and not any(first in row and key in row for row in rows):
            raise InputError(f"Some lines have the key {first!r} and others {key!r}. Use one spelling.")


def _json_column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # mixed types: read them as a CSV file's cells would be
        return _as_text(values)
    except UnicodeError as error:
        raise InputError(f"A string holds half of a character ({error}).") from error


def _as_text(values: list[Any]) -> pa.Array:
    def spell(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)

    return pa.array([None if value is None else spell(value) for value in values], pa.large_string())


def parse_parquet(path: Path) -> Parsed:
    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            check_shape(about.num_rows, about.num_columns)
            check_bytes(sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
            table = file.read()
    except pa.ArrowException as error:
        raise InputError(f"It is not a readable Parquet file ({error}).") from error

    def excerpt(positions: Sequence[int]) -> bytes:
        buffer = io.BytesIO()
        pq.write_table(table.take(pa.array(positions, pa.int64())), buffer)
        return buffer.getvalue()

    # pandas stores an unnamed index under this prefix: row numbers, not a feature.
    kept = [i for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    names, columns = [table.column_names[i] for i in kept], [table.column(i).combine_chunks() for i in kept]
    return Parsed(*_flatten(names, columns), excerpt)


def _flatten(names: list[str], columns: list[pa.Array]) -> tuple[list[str], list[pa.Array]]:
    leaves = [leaf for name, column in zip(names, columns, strict=True) for leaf in _leaves(name, column)]
    return [name for name, _ in leaves], [column for _, column in leaves]


def _leaves(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """An object's fields become columns. A list that is not a vector becomes its JSON text."""
    if pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child)
    elif pa.types.is_nested(column.type) and not _holds_vectors(column):
        yield name, _as_text(column.to_pylist())
    elif pa.types.is_dictionary(column.type):
        yield name, column.dictionary_decode()
    else:
        yield name, column


def _holds_vectors(column: pa.Array) -> bool:
    """Whether it holds lists of numbers that are all of one length, such as embeddings."""
    return (
        isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        and (pa.types.is_floating(column.type.value_type) or pa.types.is_integer(column.type.value_type))
        and len(pc.list_value_length(column).drop_null().unique()) == 1
    )
