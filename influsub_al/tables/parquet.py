"""Parquet, whose columns keep their types."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from influsub_al.errors import InputError
from influsub_al.tables.grid import Parsed
from influsub_al.tables.limits import check_bytes, check_shape

BYTES_OF_TYPE = {"BOOLEAN": 1, "INT64": 8, "DOUBLE": 8, "INT96": 12}


def parse_parquet(path: Path) -> Parsed:
    try:
        _check_size(path)
        with pq.ParquetFile(path) as file:
            table = file.read(use_threads=False)
    except pa.ArrowException as error:
        raise InputError(f"It is not a readable Parquet file ({error}).") from error

    def excerpt(positions: Sequence[int]) -> bytes:
        pq.write_table(table.take(pa.array(positions, pa.int64())), buffer := io.BytesIO())
        return buffer.getvalue()

    # pandas stores an unnamed index under this prefix: row numbers, not a feature.
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    leaves = [
        leaf
        for name, column in zip(names, table.columns, strict=True)
        if name
        for leaf in _leaves(name, column)
    ]
    notes = ["Left out the index that pandas stored."] * ("" in names)
    names, columns = [name for name, _ in leaves], [column for _, column in leaves]
    return Parsed(names, columns, excerpt, lambda row: f"Row {row + 1}", notes, is_typed=True)


def _check_size(path: Path) -> None:
    """A value that is repeated is stored once, so a small file can unpack to any size."""
    about = pq.read_metadata(path)
    check_shape(about.num_rows, about.num_columns)
    groups = [about.row_group(at) for at in range(about.num_row_groups)]
    check_bytes(sum(group.total_byte_size for group in groups))
    chunks = [group.column(at) for group in groups for at in range(about.num_columns)]
    size = sum(chunk.num_values * BYTES_OF_TYPE.get(chunk.physical_type, 4) for chunk in chunks)
    check_bytes(size)
    texts = sorted({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
    with pq.ParquetFile(path, read_dictionary=texts) as file:
        for at in range(len(groups)):
            size += sum(map(_text_bytes, file.read_row_group(at, texts, use_threads=False).columns))
            check_bytes(size)


def _text_bytes(column: pa.ChunkedArray) -> int:
    if pa.types.is_struct(column.type):
        return sum(map(_text_bytes, column.flatten()))
    if pa.types.is_nested(column.type):
        return sum(_text_bytes(pa.chunked_array([chunk.values])) for chunk in column.chunks)
    chunks = column.chunks if pa.types.is_dictionary(column.type) else []
    return sum(pc.sum(pc.binary_length(one.dictionary).take(one.indices)).as_py() or 0 for one in chunks)


def _leaves(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pd.Series]]:
    if pa.types.is_struct(column.type) and [field.name for field in column.type] != ["choices"]:
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child)
    else:
        plain = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        yield name, plain.to_pandas(integer_object_nulls=True, date_as_object=False)
