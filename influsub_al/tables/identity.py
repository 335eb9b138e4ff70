"""A name for each row that comes from its content, so that it outlives a re-sort or a save by Excel."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from influsub_al.tables.cells import as_texts, is_filled, loose_name, tidy
from influsub_al.tables.measures import measure_columns
from influsub_al.tables.readings import reading_of
from influsub_al.tables.table import Table


def row_keys(table: Table, names: Iterable[str]) -> list[str]:
    """From these columns of `table.cells`. Users' files hold the keys, so the recipe must stay.

    Numbers and dates count by their value, and an empty cell not at all. Copies of a row are numbered.
    The first letter keeps a spreadsheet from taking a key for a number.
    """
    columns = {name: table.cells[name] for name in sorted(names, key=loose_name)}
    measured = measure_columns(columns, table.parsed.separator)
    parts = []
    for name, column in columns.items():
        texts = pc.replace_substring_regex(tidy(as_texts(column)), r"\s+", " ")
        if name in measured and measured[name].is_usable:
            values = reading_of(measured[name]).read(column)
            spelled = pa.array([f"{value + 0.0:.15g}" for value in values.tolist()], texts.type)
            is_read = np.abs(values) < 1e15
            texts = pc.if_else(is_read, spelled, pc.if_else(is_filled(texts), texts, None))
        prefix = f"{loose_name(name)}\0"
        parts.append([f"{prefix}{text}\0" if text else "" for text in texts.to_pylist()])
    keys, copies = [], Counter[str]()
    for cells in zip(*parts, strict=True):
        key = "r" + hashlib.blake2b("".join(cells).encode(), digest_size=7).hexdigest()
        copies[key] += 1
        keys.append(key if copies[key] == 1 else f"{key}-{copies[key]}")
    return keys
