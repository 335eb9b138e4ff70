"""Read a table from a file, decide what its columns hold, and write rows back."""

from influsub_al.tables.examples import Examples, labelled_examples
from influsub_al.tables.files import read_table, write_rows
from influsub_al.tables.table import Table

__all__ = ["Examples", "Table", "labelled_examples", "read_table", "write_rows"]
