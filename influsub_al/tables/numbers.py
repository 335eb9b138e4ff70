"""Numbers as people and spreadsheets spell them: 1,234.5 or 1.234,5, with a currency or a unit."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.tables.cells import as_texts, holds, matches

CURRENCIES = "$€£¥₹"
SPACES = r" \x{a0}\x{202f}\x{2009}"
SPELLED = (
    rf"^(?P<bound>[<>≤≥]=?)?[{SPACES}]*(?P<lead>[-−+(]?)(?P<currency>[{CURRENCIES}]?)[{SPACES}]*(?P<sign>[-−(]?)"
    rf"(?P<digits>[\d.,'’{SPACES}]*\d\.?(?:[eE][-+]?\d+)?)(?P<trail>[-)]?)[{SPACES}]*"
    rf"(?P<unit>[%‰{CURRENCIES}]|[\pL°][\pL°²³/]{{0,8}}\.?)?(?P<close>\)?)$"
)
DIGITS_BY_MARK = {
    mark: rf"^(\d*|[1-9]\d{{0,2}}(\d?[{group}'’{SPACES}]\d\d)*([{group}'’{SPACES}]\d{{3}})+)"
    rf"([{mark}]\d*)?([eE].+)?$"
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Spelled:
    """What each cell says. NaN where it is no number."""

    by_mark: dict[str, NDArray[np.float64]]  # under each decimal mark
    units: NDArray[np.str_]  # "" for none
    is_bound: NDArray[np.bool_]  # as in <0.5

    def marks_differ(self) -> NDArray[np.bool_]:
        return np.abs(self.by_mark["."] - self.by_mark[","]) > 0


def read_numbers(column: pd.Series, decimal: str, unit: str) -> NDArray[np.float64]:
    """NaN for another spelling or unit. A currency sign may be left off, and so may a zero's unit."""
    typed, texts = typed_and_texts(column)
    if texts.null_count == len(texts):
        return typed
    values = None if unit else plain_numbers(texts, decimal)
    if values is None:
        spelled = spelled_numbers(texts)
        same = ["", *CURRENCIES] if not unit else ["", unit] if unit in CURRENCIES else [unit]
        values = spelled.by_mark[decimal]
        values = np.where(np.isin(spelled.units, same) | (values == 0), values, np.nan)
    return np.where(np.isnan(typed), values, typed)


def typed_and_texts(column: pd.Series) -> tuple[NDArray[np.float64], pa.ChunkedArray]:
    """The cells that came as numbers, to which no decimal mark applies; and the others."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iufb":
        no_texts = pa.chunked_array([pa.nulls(len(column), pa.large_string())])
        return finite(column.to_numpy(dtype=float, na_value=np.nan)), no_texts
    typed = np.full(len(column), np.nan)
    if column.dtype == object:
        is_typed = np.array(
            [
                isinstance(cell, float | np.floating | Decimal) or (type(cell) is int and abs(cell) < 10**15)
                for cell in column
            ],
            dtype=bool,
        )
        typed[is_typed], column = column[is_typed], column.mask(is_typed, None)
    return finite(typed), as_texts(column)


def plain_numbers(texts: pa.ChunkedArray, mark: str) -> NDArray[np.float64] | None:
    """The fast path: None unless every cell is a bare number with this decimal mark."""
    try:
        for part in (texts[:20], texts):  # a cast that fails is slow
            if mark == "," and holds(part, "."):
                return None
            values = (pc.replace_substring(part, ",", ".") if mark == "," else part).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return finite(np.require(values.to_numpy(), requirements="W"))


def finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def spelled_numbers(texts: pa.ChunkedArray) -> Spelled:
    distinct = texts.unique()
    rows = np.asarray(pc.index_in(texts, distinct))
    found = pc.extract_regex(pc.utf8_normalize(distinct, "NFKC"), SPELLED)
    part = {field.name: cells.fill_null("") for field, cells in zip(found.type, found.flatten(), strict=True)}

    def joined(*names: str) -> pa.Array:
        return pc.binary_join_element_wise(*(part[name] for name in names), pa.scalar("", distinct.type))

    signs = joined("lead", "sign", "trail", "close")
    sign = np.select([matches(signs, r"^\+?$"), matches(signs, r"^([-−]|\(\))$")], [1.0, -1.0], np.nan)
    by_mark = {}
    for mark, pattern in DIGITS_BY_MARK.items():
        digits = pc.replace_substring_regex(part["digits"], rf"[^-+\deE{mark}]", "")
        is_valid = matches(part["digits"], pattern) & matches(digits, r"\d")
        digits = pc.if_else(is_valid, pc.replace_substring(digits, ",", "."), None)
        by_mark[mark] = (sign * finite(np.asarray(digits.cast(pa.float64()))))[rows]
    units = pc.replace_substring_regex(joined("currency", "unit"), r"^(\pL{3,})s$", r"\1")  # 1 day, 2 days
    return Spelled(by_mark, np.array(units.to_pylist(), dtype=str)[rows], matches(part["bound"], ".")[rows])
