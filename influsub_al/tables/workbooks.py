"""Excel workbooks."""

import re
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from influsub_al.errors import InputError
from influsub_al.tables.cells import spell
from influsub_al.tables.grid import TOP_ROWS, Parsed, counted, find_header, rows_of_data
from influsub_al.tables.limits import MAX_SHEET_CELLS, check_bytes
from influsub_al.tables.writing import workbook_bytes

LAST_CELL = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


def parse_workbook(path: Path, header: bool | None) -> Parsed:
    """The visible sheet with the most cells."""
    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = [
                workbook.get_sheet_by_name(about.name)
                for about in workbook.sheets_metadata
                if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
            ]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"It is not a readable .xlsx file ({error}).") from error
    sheets = sorted((one for one in sheets if one.start), key=lambda one: -one.height * one.width)
    first_row = sheets[0].start[0] + 1 if sheets and sheets[0].start else 0
    numbered = enumerate(sheets[0].to_python() if sheets else [], first_row)
    rows = [(number, cells) for number, cells in numbered if any(str(cell).strip() for cell in cells)]
    if not rows:
        raise InputError("It is empty.")
    top = [[spell(cell) or "" for cell in cells] for _, cells in rows[:TOP_ROWS]]
    above = 0 if header is False else find_header(top)
    names = [f"column {at + 1}" for at in range(len(top[0]))] if header is False else top[above]
    notes = [f"Read the sheet {sheets[0].name!r} and left out {one.name!r}." for one in sheets[1:]]
    notes += [f"Skipped {counted(above, 'row')} above the header, which is row {rows[above][0]}."] * bool(
        above
    )
    head, rows = ([], rows) if header is False else ([rows[above]], rows[above + 1 :])

    def excerpt(positions: Sequence[int]) -> bytes:
        return workbook_bytes([cells for _, cells in [*head, *(rows[row] for row in positions)]])

    def plain(cell: object) -> object:  # a sheet keeps 3 as 3.0
        is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
        return int(cell) if is_whole else None if cell == "" else cell  # type: ignore[call-overload]

    columns = [pd.Series([plain(cells[at]) for _, cells in rows], dtype=object) for at in range(len(names))]
    return rows_of_data(Parsed(names, columns, excerpt, lambda row: f"Row {rows[row][0]}", notes), header)


def _check_size(path: Path) -> None:
    """A sheet is unpacked as a full rectangle, so one cell far from the others can fill the memory."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()))
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as sheet:
                last = LAST_CELL.search(sheet.read(4096))
            if (
                last
                and reduce(lambda n, letter: 26 * n + letter - 64, last[1], 0) * int(last[2])
                > MAX_SHEET_CELLS
            ):
                raise InputError(
                    f"A sheet reaches to {(last[1] + last[2]).decode()}; the limit is {MAX_SHEET_CELLS:,} "
                    "cells. Delete its empty rows and columns, or save it as CSV."
                )
