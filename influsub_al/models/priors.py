"""What is known of the classes before any label: one made-up, typical row for each, its prototype.

A head learns from prototypes as from labelled rows, as far as the labels bear them out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.preprocessing import normalize

from influsub_al.influence.greedy import Array
from influsub_al.models.pool_geometry import PoolGeometry

MOVES = 2
ASSIGNING_SHARPNESS = 6.0  # per standard deviation of the scores
EVENING = 0.9  # without it, a vague name gathers the rows of many classes
NAME_PULL = 0.35  # keeps a prototype from wandering off to another cluster
NAME_RADIUS = 0.6  # in units of the pool's spread, for a name that has too few rows to move
PREDICTING_SHARPNESS = 3.0
SCALE_ROWS = 500
SHARES = np.linspace(0, 1, 21)
USELESS_AT_FIRST = 0.3  # the belief, before any label, that a prior knows nothing
NO_TRUST, FULL_TRUST = 0.1, 0.3  # as shares of the labels that a prior explains


class NameVectors(NamedTuple):
    """The class names in one view."""

    span: slice  # the view's features
    vectors: Array  # (classes, the view's width)


@dataclass(frozen=True, eq=False, repr=False)
class Prototypes:
    source: str  # "names" or "guesses"
    places: NDArray[np.intp]  # the classes that have one, among all classes
    points: Array

    @classmethod
    def of_names(cls, pool: PoolGeometry, directions: Array) -> Self:
        """A name is worded unlike a row, so each moves in a few steps to the rows nearest to it."""
        assert pool.centre is not None
        named = directions.any(axis=0)
        rows, names = pool.centred(pool.sample)[:, named], directions[:, named]
        shares = evened(ASSIGNING_SHARPNESS * _scores(rows, names, rows), EVENING)
        for _ in range(MOVES):
            moved = normalize(normalize(shares.T @ rows) + NAME_PULL * names)
            shares = evened(ASSIGNING_SHARPNESS * _scores(rows, moved, rows), EVENING)
        starts = pool.centre + NAME_RADIUS * float(np.linalg.norm(pool.deviations[named])) * directions
        return cls("names", np.arange(len(names)), pool.moved(starts, pool.sample, shares))

    @classmethod
    def of_guesses(cls, pool: PoolGeometry, rows: Array, guessed: Array) -> Self:
        """The mean of the rows that are guessed to have each class. `guessed` is 0 or 1, (rows, classes)."""
        points = pool.moved(np.tile(pool.centre, (guessed.shape[1], 1)), rows, guessed)  # type: ignore[arg-type]
        places = np.flatnonzero((points != pool.centre).any(axis=1))
        return cls("guesses", places, points[places])

    def chances(self, pool: PoolGeometry, X: Array, classes: int) -> Array:
        """What the prototypes alone say of these rows."""
        directions = normalize(pool.centred(self.points))
        scores = _scores(pool.centred(X), directions, pool.centred(pool.sample[:SCALE_ROWS]))
        chances = np.zeros((len(X), classes))
        chances[:, self.places] = softmax(PREDICTING_SHARPNESS * scores, axis=1)
        return chances

    def trust(self, pool: PoolGeometry, X: Array, targets: Array) -> float:
        """From 0 to 1, by the share of the labels that follow the prototypes and not just the class sizes.

        This is a likelihood, not an accuracy: picked rows are the hard ones, and where the prototypes
        are unsure themselves, a miss says little against them.
        """
        if not (has_label := targets.any(axis=1)).any():
            return 1.0
        X, targets = X[has_label], normalize(targets[has_label], "l1")
        classes, others = targets.shape[1], targets.sum(axis=0) - targets
        by_prior = (self.chances(pool, X, classes) * targets).sum(axis=1)
        by_size = ((others + 1) * targets).sum(axis=1) / (len(X) - 1 + classes)
        evidence = np.log(np.outer(SHARES, by_prior) + np.outer(1 - SHARES, by_size) + 1e-12).sum(axis=1)
        evidence[0] += np.log(len(SHARES) * USELESS_AT_FIRST / (1 - USELESS_AT_FIRST))
        share = softmax(evidence) @ SHARES
        return float(np.clip((share - NO_TRUST) / (FULL_TRUST - NO_TRUST), 0, 1) ** 2)


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    classes: NDArray[Any]  # as the head's `y` has them; for several labels a row, the columns' numbers
    sources: Sequence[Prototypes]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # nothing writes to it, so clones of a model can share it


def name_directions(views: Sequence[NameVectors], width: int) -> Array:
    """A unit vector for each class, in the features. What all the names have in common is taken out."""
    directions = np.zeros((len(views[0].vectors), width), np.float32)
    for span, vectors in views:
        directions[:, span] = normalize(vectors - vectors.mean(axis=0))
    return np.asarray(normalize(directions))


def _scores(rows: Array, directions: Array, typical: Array) -> Array:
    """In units of how far a typical row's scores lie apart."""
    usual = typical[:SCALE_ROWS] @ directions.T
    return np.asarray(rows @ directions.T / (float(np.sqrt(usual.var(axis=1).mean())) or 1.0))


def evened(logits: Array, part: float) -> Array:
    """Each row's share in each class, with the classes brought part of the way to one size."""
    shares, factors = softmax(logits, axis=1), np.ones(logits.shape[1], np.float32)
    for _ in range(3):
        factors /= (1 / (shares @ factors)) @ shares * factors / len(shares) * len(factors) + 1e-6
    return np.asarray(normalize(shares * factors**part, "l1"))
