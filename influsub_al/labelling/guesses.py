"""Another model's labels for the rows, as they were given, and as a kind of answer reads them."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from influsub_al.errors import InputError
from influsub_al.features.blocks import COMMON
from influsub_al.labelling.kinds import Choices, Kind, Label, Number
from influsub_al.labelling.kinds.base import as_label
from influsub_al.models.advice import Advice

LISTS = (list, tuple, set, frozenset, np.ndarray)
NEARLY = 0.85  # of their letters in common: "postive" is "positive"
MOST_RESPELLED, LONGEST = 500, 200  # different guesses, and characters


class Given(NamedTuple):
    """A guess. A tuple stands for several names."""

    value: str | float | tuple[str | float, ...]
    confidence: float | None = None  # on any scale, as only its rank counts

    @classmethod
    def of(cls, value: Any, confidence: Any = None) -> "Given | None":
        """None for a gap. A confidence that is no number counts as unknown."""
        if isinstance(value, LISTS):
            return cls(tuple(_plain(one) for one in value if not _is_gap(one)), _number(confidence))
        return None if _is_gap(value) else cls(_plain(value), _number(confidence))


def given_for(keys: Sequence[int], guesses: Any, confidence: Any) -> dict[int, Given | None]:
    """From a caller's two lists, each with an entry for each row."""
    if guesses is None and confidence is not None:
        raise InputError("confidence says how sure the guesses are, but no guesses were given")
    if guesses is None:
        return {}
    values = _one_for_each("guesses", guesses, len(keys))
    sure = [None] * len(keys) if confidence is None else _one_for_each("confidence", confidence, len(keys))
    for position, one in enumerate(sure):
        if not _is_gap(one) and _number(one) is None:
            raise InputError(f"The confidence {str(one)[:60]!r} of row {position:,} is not a number")
    return {int(key): Given.of(*pair) for key, *pair in zip(keys, values, sure, strict=True)}


def _one_for_each(name: str, values: Any, rows: int) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | pd.DataFrame) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list with one entry for each row, not {type(values).__name__}")
    if len(listed := list(values)) != rows:
        raise InputError(
            f"There are {rows:,} rows but {len(listed):,} entries in {name}. Write None for a gap."
        )
    return listed


@dataclass(frozen=True, eq=False)
class Guesses:
    """Each different guess has a code from 1 up."""

    kind: Kind  # with the classes that only the guesses name, if it named none itself
    labels: list[Label | None]  # for each code; None for a word that is no class, whose meaning is learnt
    table: pd.DataFrame  # the code and the sureness, by key
    unknown: Counter[str]  # the guesses that name no class, or are no number, with their rows
    respelled: int  # rows

    @classmethod
    def read(cls, given: Mapping[int, Given], kind: Kind, labelled: Sequence[Any]) -> "Guesses":
        """`labelled` are the classes that people have used."""
        counts = Counter(one.value for one in given.values())
        if not kind.classes and not isinstance(kind, Number):
            kind = replace(kind, classes=_classes_from(counts, kind, labelled))
        else:
            kind = replace(kind, classes=as_label([*kind.classes, *labelled]))
        reader = _Reader(kind)
        meant = {
            value: reader.label(value, nearly=rank < MOST_RESPELLED)
            for rank, (value, _) in enumerate(counts.most_common())
        }
        codes: dict[Any, int] = {None: 0}
        code_of = {}
        for value in sorted(meant, key=str):
            word = None if isinstance(kind, Number) else _loose(value)
            code_of[value] = codes.setdefault(word if meant[value] is None else meant[value], len(codes))
        confidences = np.array([one.confidence for one in given.values()], dtype=float)
        ranks = (rankdata(confidences, nan_policy="omit") - 0.5) / max(np.isfinite(confidences).sum(), 1)
        columns = {
            "code": [code_of[one.value] for one in given.values()],
            "sureness": np.nan_to_num(ndtri(ranks)),
        }
        return cls(
            kind,
            [None if isinstance(label, str) else label for label in codes],
            pd.DataFrame(columns, index=list(given)),
            Counter({str(value)[:60]: counts[value] for value, label in meant.items() if label is None}),
            sum(counts[value] for value in reader.respelled),
        )

    def advice(self, keys: Any) -> Advice:
        found = self.table.reindex(keys, fill_value=0)
        return Advice(found["code"].to_numpy(np.intp), found["sureness"].to_numpy(np.float32))

    def labels_of(self, keys: Any) -> list[Label | None]:
        return [self.labels[code] for code in self.advice(keys).codes]


class _Reader:
    def __init__(self, kind: Kind) -> None:
        self._kind, self.respelled = kind, set[Any]()
        self._exact = {str(name): name for name in kind.classes}
        self._loose: dict[str, set[Any]] = {}
        for name in kind.classes:
            title = kind.titles.get(name, str(name))
            for spelling in (name, title, title.rpartition(" > ")[2]):
                self._loose.setdefault(_loose(spelling), set()).add(name)

    def label(self, value: Any, *, nearly: bool) -> Label | None:
        if isinstance(self._kind, Number):
            return _number(value[0] if isinstance(value, tuple) and len(value) == 1 else value)
        if value in ((), "[]"):
            return () if self._kind.optional else None
        is_whole = not isinstance(value, tuple) and self._name(value, nearly=False) is not None
        parts = [value] if is_whole else _parts(value, self._kind)
        names = [self._name(part, nearly=nearly) for part in parts]
        if not names or None in names or (len(set(names)) > 1 and not isinstance(self._kind, Choices)):
            return None
        if any(str(part) not in self._exact for part in parts):
            self.respelled.add(value)
        return as_label(names)

    def _name(self, word: Any, *, nearly: bool) -> Any:
        if str(word) in self._exact:
            return self._exact[str(word)]
        loose = _loose(word)
        found = [loose] if loose in self._loose else []
        if not found and nearly and not re.search(r"\d", loose):
            # A name inside another word may be its opposite, as in "disagrees" or "nontoxic".
            close = difflib.get_close_matches(loose, self._loose, 2, NEARLY)
            found = [one for one in close if one[0] == loose[0]]
        names = {name for spelling in found for name in self._loose[spelling]}
        return names.pop() if len(names) == 1 else None


def _parts(value: Any, kind: Kind) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if not isinstance(kind, Choices) or not isinstance(value, str):
        return [value]
    return [part for one in re.split(r"[|,;]", value) if (part := one.strip(" []'\""))]


def _classes_from(counts: Counter[Any], kind: Kind, labelled: Sequence[Any]) -> tuple[Any, ...]:
    """People's spelling, and else the commonest. A rare guess is more likely a slip than a class."""
    rows = Counter[Any]()
    for value, count in counts.items():
        rows.update(dict.fromkeys(_parts(value, kind), count))
    fewest = min(COMMON, max(rows.values(), default=0) / COMMON)
    names = {_loose(name): name for name, count in reversed(rows.most_common()) if count >= fewest}
    used = set(map(_loose, labelled))
    return as_label([*labelled, *(name for loose, name in names.items() if loose not in used)])


def _letters(text: str) -> str:
    """A sign can be all that tells two names apart, as in "A+" and "A-", or "1.5" and "15"."""
    return re.sub(r"(?<=[^\W\d])[-./](?=\w)|[\s_'\"`*]|[.!]$", "", text.strip().casefold())


def _loose(value: Any) -> str:
    number = _number(value) if not isinstance(value, bool) and "%" not in str(value) else None
    return _letters(str(value)[:LONGEST]) if number is None else repr(number)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():  # one gap turns a column's 3 into 3.0
        return int(value)
    return value if isinstance(value, int | float) else str(value).strip()


def _is_gap(value: Any) -> bool:
    return pd.isna(value) is True or (isinstance(value, str) and not value.strip())


def _number(value: Any) -> float | None:
    try:
        # "0,9" has a decimal comma, while "1,200" could be either, and so is no number.
        text = re.sub(r",(?!\d{3}$)", ".", value.strip()) if isinstance(value, str) else value
        number = float(text[:-1]) / 100 if isinstance(text, str) and text.endswith("%") else float(text)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
