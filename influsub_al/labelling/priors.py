"""What a project knows before its first label: the names of its classes, and another model's guesses."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from influsub_al.features.pool import Pool
from influsub_al.influence.greedy import Array
from influsub_al.labelling.guesses import Given, Guesses
from influsub_al.labelling.kinds import NOTHING, Choices, Kind, Label, Number
from influsub_al.labelling.kinds.base import as_label
from influsub_al.models.pool_geometry import POOL_ROWS
from influsub_al.models.priors import Prior, Prototypes, name_directions

MOST_CLASSES = 2_000  # beyond these, prototypes would slow every fit down
FEWEST_GROUPED = 3
WORDING_WEIGHTS = (1.0, 0.7, 0.7)
ROWS_AT_ONCE = 20_000
TRIES = 5  # rows that are asked about for a class, before it is taken to be absent


class Priors:
    """Keeps what it works out until the features, the classes or the guesses change."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.given: dict[int, Given] = {}
        self.guesses: Guesses | None = None  # as the last `read` found them
        self._read_for: object = None
        self._made_for: tuple[object, object, object] = (None, None, None)
        self._sources: list[Prototypes] = []
        self._directions: Array | None = None
        self._nearest: dict[int, list[int]] = {}

    def update(self, given: Mapping[int, Given | None]) -> None:
        """None takes a row's guess back."""
        for key, one in given.items():
            if one != self.given.get(key):
                self._read_for = None
            self.given.pop(key, None)
            if one:
                self.given[key] = one

    def read(self, kind: Kind, labels: Sequence[Label]) -> Kind:
        """The kind with every class that is named anywhere."""
        used = as_label(name for label in labels for name in kind.names(label))
        beyond = as_label(set(used).difference(kind.classes))
        if self._read_for != (kind, beyond):
            self.guesses = (
                Guesses.read(dict(sorted(self.given.items())), kind, beyond) if self.given else None
            )
            self._read_for = kind, beyond
        return self.guesses.kind if self.guesses else replace(kind, classes=as_label([*kind.classes, *used]))

    def prior(self, kind: Kind, labels: Sequence[Label]) -> Prior | None:
        """For the default model, of the kind that `read` gave. None if nothing is known of the classes."""
        if isinstance(kind, Number) or not 2 <= len(kind.classes) <= MOST_CLASSES:
            return None
        features, made_kind, guesses = self._made_for
        if features is not self.pool.fitted or made_kind != kind or guesses is not self.guesses:
            self._sources, self._directions, self._nearest = [], None, {}
            if self.pool.geometry.centre is not None:
                self._sources = [one for one in (self._of_guesses(kind), self._of_names(kind)) if one]
            self._made_for = self.pool.fitted, kind, self.guesses
        return Prior(head_classes(kind, labels), self._sources) if self._sources else None

    def _of_names(self, kind: Kind) -> Prototypes | None:
        ways = [self.pool.name_vectors(texts) for texts in wordings(kind)]
        if not ways or not ways[0]:
            return None
        width = self.pool.geometry.sample.shape[1]
        directions = np.array([name_directions(views, width) for views in ways])
        self._directions = normalize(np.tensordot(np.array(WORDING_WEIGHTS, np.float32), directions, 1))
        return Prototypes.of_names(self.pool.geometry, self._directions)

    def _of_guesses(self, kind: Kind) -> Prototypes | None:
        if not self.guesses:
            return None
        keys = np.random.default_rng(0).permutation(np.intersect1d(self.guesses.table.index, self.pool.ready))
        keys = keys[:POOL_ROWS]
        guessed = said_classes(self.guesses)[self.guesses.advice(keys).codes].toarray()
        found = Prototypes.of_guesses(self.pool.geometry, self.pool.features(keys), guessed)
        return found if len(found.places) > 1 else None

    def likeliest(self, places: Sequence[int], candidates: Sequence[int]) -> list[int]:
        """For each of these classes, the row that is most like its name, unless the best few are answered."""
        if self._directions is None:
            return []
        if new := [place for place in places if place not in self._nearest]:
            keys = self.pool.ready
            parts = np.array_split(keys, len(keys) // ROWS_AT_ONCE + 1)
            likeness = np.vstack([self.pool.features(part) @ self._directions[new].T for part in parts])
            best = keys[np.argsort(-likeness, axis=0, kind="stable")[:TRIES]]
            self._nearest |= dict(zip(new, best.T.tolist(), strict=True))
        is_open = set(candidates).__contains__
        return list(dict.fromkeys(key for at in places for key in [*filter(is_open, self._nearest[at])][:1]))


def head_classes(kind: Kind, labels: Sequence[Label]) -> Any:
    """An estimator's `classes_`, in the kind's order. "None of them" comes last, once it has been said."""
    if isinstance(kind, Choices):
        return np.arange(len(kind.classes))
    return kind.targets([*((name,) for name in kind.classes), *[NOTHING] * (NOTHING in labels)])


def said_classes(guesses: Guesses) -> sp.csr_matrix:
    """(codes, classes): 1 where a guess names a class."""
    place = {name: at for at, name in enumerate(guesses.kind.classes)}
    named = [[place[name] for name in guesses.kind.names(label or NOTHING)] for label in guesses.labels]
    ends, columns = np.cumsum([0, *map(len, named)]), [at for some in named for at in some]
    return sp.csr_matrix((np.ones(len(columns), np.float32), columns, ends), (len(named), len(place)))


def wordings(kind: Kind) -> list[list[str]]:
    """The classes in plain words, three times over. None if the names are mere codes, as "3" or "B2" are.

    An encoder is swayed by wording, so a name is also read backwards, and without a first word that
    only groups the classes, as in "iot_coffee".
    """
    names = [
        [*dict.fromkeys(filter(None, map(_words, (kind.titles.get(one, ""), one))))] for one in kind.classes
    ]
    hints = [kind.descriptions.get(name, "").strip() for name in kind.classes]
    if len({(*name, hint) for name, hint in zip(names, hints, strict=True) if name or hint}) < 2:
        return []
    whole = [" ".join(name).split() for name in names]
    leading = Counter(words[0] for words in whole if len(words) > 1)
    bare = [words[1:] if words[1:] and leading[words[0]] >= FEWEST_GROUPED else words for words in whole]
    return [
        [
            ": ".join(filter(None, (" ".join(words), hint))) or str(name)
            for words, hint, name in zip(way, hints, kind.classes, strict=True)
        ]
        for way in (whole, bare, [words[::-1] for words in whole])
    ]


def _words(name: Any) -> str:
    spaced = re.sub(r"[\s_>]+|(?<=[a-z])(?=[A-Z][a-z])", " ", str(name)).strip().lower()
    return "" if re.fullmatch(r"((class|label|option) ?|[a-z])?[\d\s.,+-]*", spaced) else spaced
