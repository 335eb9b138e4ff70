"""Numbers as people and spreadsheets spell them: 1,234.5 or 1.234,5, with a currency or a unit."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.errors import InputError

# These stand for a missing value among numbers. Among words they are words.
GAPS = (
    r"^(n/?a|n\.a\.|nan|null|none|nil|missing|unknown|\\n|<na>|[-+]?inf(inity)?|[-–—?.]+|#[a-z/0]+[!?]|#n/a)$"
)
DRESSED = re.compile(
    r"(?P<lead>[-+(]?)(?P<currency>[$€£¥₹]?) ?(?P<sign>-?)(?P<digits>[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)"
    r"(?P<trail>[-)]?)(?P<unit> ?[%$€£¥₹]| [^\W\d]\D{0,7})?",
    re.ASCII,
)
BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(\d?[{group}' ]\d{{2}})??([{group}' ]\d{{3}})+)(\{mark}\d*)?(e.+)?"
    )
    for mark, group in (".,", ",.")
}
CODE = re.compile(r"[A-Za-z]+[-_]?\d[\w.-]*|\d+[A-Za-z]\w*|\d+(-\d+)+")
IDENTIFIER = r"^(0\d+|\d{16,})$"  # reading these as numbers would lose their zeros or their last digits
THOUSANDS_OR_DECIMALS = r"^[-+]?([1-9]\d{0,2}\.\d{3}|\d{1,3})$"


@dataclass(frozen=True)
class Numbers:
    """A column's values under each decimal mark that can read all of it."""

    readings: dict[str, NDArray[np.float64]]
    doubtful: int | None = None  # a row that the two marks read differently

    @property
    def proven_mark(self) -> str | None:
        return next(iter(self.readings)) if len(self.readings) == 1 else None


def read_numbers(cells: pa.Array, locate: Callable[[int], str]) -> Numbers | None:
    """The numbers in a column of trimmed text, or None if it is not a column of numbers."""
    top = cells.drop_null()[:300]
    if len(top) and not pc.any(pc.match_substring_regex(top, rf"\d|{GAPS}", ignore_case=True)).as_py():
        return None
    values = _cast(cells)
    if values is None:
        cells = pc.if_else(pc.match_substring_regex(cells, GAPS, ignore_case=True), None, cells)
        if cells.null_count == len(cells):
            return None
        values = _cast(cells)
    if values is None:
        return _read_spelled(cells, locate)
    whole = np.isnan(values) | (values == np.round(values))
    if whole.all() and pc.any(pc.match_substring_regex(cells, IDENTIFIER)).as_py():
        return None
    if not pc.any(pc.match_substring(cells, ".")).as_py():
        return Numbers({".": values, ",": values})
    if all(
        pc.all(pc.match_substring_regex(part, THOUSANDS_OR_DECIMALS)).as_py() for part in (cells[:50], cells)
    ):
        return _read_spelled(cells, locate)
    return Numbers({".": values})


def _cast(cells: pa.Array) -> NDArray[np.float64] | None:
    try:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return np.where(np.isfinite(values), values, np.nan)


def _read_spelled(cells: pa.Array, locate: Callable[[int], str]) -> Numbers | None:
    sample = cells.drop_null()[:300].to_pylist()
    if 2 * sum(_undress(cell) is not None for cell in sample) <= len(sample):
        return None
    with_decimal_commas = None
    if not pc.any(pc.match_substring_regex(cells, r"\.|^[-+]?[1-9]\d{0,2},\d{3}$")).as_py():
        with_decimal_commas = _cast(pc.replace_substring(cells, ",", "."))
    if with_decimal_commas is not None:
        return Numbers({",": with_decimal_commas})

    encoded = cells.dictionary_encode()
    parts = [_undress(cell) for cell in encoded.dictionary.to_pylist()]
    codes = encoded.indices.fill_null(len(parts)).to_numpy()
    if len({part[2] for part in parts if part} - {""}) > 1:
        return None  # "3 days" and "2 weeks" are not on one scale
    readings = {
        mark: np.array([_value(part, mark) for part in parts] + [np.nan])[codes] for mark in BY_DECIMAL_MARK
    }
    unread = {
        mark: np.flatnonzero(np.isnan(values) & (codes < len(parts))) for mark, values in readings.items()
    }
    complete = {mark: values for mark, values in readings.items() if not len(unread[mark])}
    if not complete:
        best = min(unread, key=lambda mark: len(unread[mark]))
        _refuse_strays(cells, readings[best], unread[best], locate)
        return None
    differing = np.flatnonzero(np.abs(readings["."] - readings[","]) > 0)
    return Numbers(complete, int(differing[0]) if len(complete) == 2 and len(differing) else None)


def _undress(cell: str) -> tuple[int, str, str] | None:
    """A cell's sign, digits and unit."""
    match = (
        DRESSED.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-")) if len(cell) < 50 else None
    )
    if not match or (match["lead"] == "(") != (match["trail"] == ")"):
        return None
    negative = match["lead"] == "-" or match["sign"] or match["trail"]
    return -1 if negative else 1, match["digits"].lower(), match["currency"] + (match["unit"] or "").strip()


def _value(part: tuple[int, str, str] | None, mark: str) -> float:
    if part is None or not BY_DECIMAL_MARK[mark].fullmatch(part[1]):
        return np.nan
    return part[0] * float(re.sub(rf"[^-+\de{mark}]", "", part[1]).replace(",", "."))


def _refuse_strays(
    cells: pa.Array, values: NDArray[np.float64], strays: NDArray[np.intp], locate: Callable[[int], str]
) -> None:
    """A slip in a column of measurements must not turn it into text. Codes and class names may mix freely."""
    numbers = values[~np.isnan(values)]
    are_measurements = (numbers != np.round(numbers)).any() or len(np.unique(numbers)) > 20
    if not are_measurements or len(strays) > max(2, len(numbers) // 50) or 3 * len(strays) > len(numbers):
        return
    for row in strays.tolist():
        if not CODE.fullmatch(cell := cells[row].as_py()):
            raise InputError(
                f"{locate(row)} has {cell[:40]!r}, where the other rows have numbers. "
                "Correct or empty that cell."
            )
