"""What every format's parser returns, and the table that users get."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from influsub_al.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000


@dataclass(frozen=True)
class Parsed:
    """A file split into columns, before their types are settled."""

    names: list[str]
    columns: list[pa.Array]
    excerpt: Callable[[Sequence[int]], bytes]  # a file of the same format that holds only these rows
    lines: Sequence[int] | None = None  # where each row starts; None where the format has types and no lines
    delimiter: str = ","


@dataclass(frozen=True)
class Table:
    """A file's rows as a typed frame, indexed by position."""

    path: Path
    frame: pd.DataFrame
    excerpt: Callable[[Sequence[int]], bytes]

    def column(self, name: str) -> str:
        """The real name of a column, forgiving case and spaces."""
        return find_column(name, self.frame.columns)


def find_column(wanted: str, columns: Iterable[str]) -> str:
    names = list(columns)
    if wanted in names:
        return wanted
    matches = [name for name in names if loose_name(name) == loose_name(wanted)]
    if len(matches) > 1:
        raise InputError(f"{wanted!r} could be the column {matches[0]!r} or {matches[1]!r}. Name it exactly.")
    if not matches:
        shown = ", ".join(repr(name[:40]) for name in names[:20])
        more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
        raise InputError(f"There is no column {wanted!r}. The columns are {shown}{more}.")
    return matches[0]


def loose_name(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"It has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"It has {rows:,} rows of {columns:,} columns; the limit is {MAX_CELLS:,} cells.")


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"It holds more than {MAX_BYTES / 1e9:g} GB, which is the limit.")


def join_records(head: str, records: Iterable[str], newline: str) -> str:
    """A text file of these records. Only a file's last one can lack its line end."""
    return head + "".join(record if record[-1] in "\r\n" else record + newline for record in records)
