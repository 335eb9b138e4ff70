"""Numbers as people and spreadsheets spell them: 1,234.5 or 1.234,5, with a currency or a unit."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from influsub_al.tables.cells import matches

CURRENCIES = "$€£¥₹"
SPACES = r" \x{a0}\x{202f}\x{2009}"
SPELLED = (
    rf"^(?P<bound>[<>≤≥]=?)?[{SPACES}]*(?P<lead>[-−+(]?)(?P<currency>[{CURRENCIES}]?)[{SPACES}]*(?P<sign>[-−(]?)"
    rf"(?P<digits>[\d.,'’{SPACES}]*\d\.?(?:[eE][-+]?\d+)?)(?P<trail>[-)]?)[{SPACES}]*"
    rf"(?P<unit>[%‰{CURRENCIES}]|[\pL°][\pL°²³/]{{0,8}}\.?)?(?P<close>\)?)$"
)
DIGITS_BY_MARK = {
    mark: rf"^(\d*|[1-9]\d{{0,2}}(\d?[{group}'’{SPACES}]\d\d)*([{group}'’{SPACES}]\d{{3}})+)([{mark}]\d*)?([eE].+)?$"
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Spelled:
    """What each cell says. NaN where it is no number."""

    by_mark: dict[str, NDArray[np.float64]]  # under each decimal mark
    units: NDArray[np.str_]  # "" for none
    is_bound: NDArray[np.bool_]  # as in <0.5


def plain_numbers(texts: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """The fast path: None unless every cell is a number as a program writes it."""
    try:
        texts[:20].cast(pa.float64())  # a cast that fails is slow
        return finite(np.asarray(texts.cast(pa.float64())))
    except pa.ArrowInvalid:
        return None


def finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def spelled_numbers(texts: pa.ChunkedArray) -> Spelled:
    distinct = texts.unique()
    rows = np.asarray(pc.index_in(texts, distinct))
    found = pc.extract_regex(distinct, SPELLED)
    part = {field.name: cells.fill_null("") for field, cells in zip(found.type, found.flatten(), strict=True)}

    def joined(*names: str) -> pa.Array:
        return pc.binary_join_element_wise(*(part[name] for name in names), pa.scalar("", texts.type))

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
