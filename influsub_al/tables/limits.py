"""The sizes past which a file is refused, before it can fill the memory."""

from influsub_al.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
MAX_SHEET_CELLS = 20_000_000
MAX_CELL_CHARACTERS = 10_000_000
MAX_LINE_CHARACTERS = 30_000_000


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"It has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"It has {rows:,} rows of {columns:,} columns; the limit is {MAX_CELLS:,} cells.")


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"It holds more than {MAX_BYTES / 1e9:g} GB, which is the limit.")
