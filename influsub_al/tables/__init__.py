"""Read a table from CSV, TSV, JSON Lines or Parquet, and write chosen rows back as they were."""

from influsub_al.errors import needs_extra

with needs_extra("files"):
    from influsub_al.tables.examples import Examples, labelled_examples
    from influsub_al.tables.files import read_table, write_rows
    from influsub_al.tables.table import Table

__all__ = ["Examples", "Table", "labelled_examples", "read_table", "write_rows"]
