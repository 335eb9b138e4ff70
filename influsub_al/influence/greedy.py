"""The greedy loop: take the row that most lowers validation loss, update as if it were labelled, repeat.

Notation: C(a, b) is the posterior covariance of the outputs at two rows, which is J(a) H⁻¹ J(b)ᵀ, and w is
the loss's curvature. Matrices are (candidates, sites); the candidates are the first sites.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


@dataclass(frozen=True)
class Fit:
    """What labels tell of the model's errors. The last axis is the outputs."""

    pull: Array  # −∂R/∂output at each site
    residual: Array  # −∂loss/∂output at each candidate


class Greedy:
    """Keeps C as its first value less rank-one terms, so a pick costs one product with a vector."""

    def __init__(
        self, covariance: Array, curvature: Array, weights: Array, capacity: int, fit: Fit | None = None
    ) -> None:
        """`curvature` is w at the candidates; `weights` is R's curvature at the sites."""
        self._start = covariance
        self._n = len(covariance)
        self._curvature = curvature
        self._weights = weights.astype(covariance.dtype)
        self._terms = np.empty((capacity, covariance.shape[1]), covariance.dtype)
        self._used = 0
        self._variance = covariance.diagonal().astype(np.float64)
        # Where the candidates are not targets themselves, their columns need not be read.
        self._targets = slice(int((weights != 0).argmax()), None)
        counted = covariance[:, self._targets]
        self._reach = np.einsum("ij,ij->i", counted, counted * self._weights[self._targets]).astype(
            np.float64
        )
        self._fit = None if fit is None else Fit(fit.pull.astype(np.float64), fit.residual.astype(np.float64))
        if self._fit is not None:
            self._alignment = (covariance @ self._fit.pull.astype(covariance.dtype)).astype(np.float64)

    def covariance_with(self, candidate: int) -> Array:
        terms = self._terms[: self._used]
        return np.asarray(self._start[candidate] - terms[:, candidate] @ terms)

    def information(self) -> Array:
        """Each candidate's drop in R, expected over its unknown label."""
        return np.asarray(0.5 * np.maximum(self._reach, 0) * self._curvature / self._damping())

    def fit(self) -> Array:
        """Each candidate's drop in R, given its residual."""
        if self._fit is None:
            return np.zeros(self._n)
        step = self._fit.residual / self._damping()[:, None]
        return np.asarray((step * (self._alignment - 0.5 * step * self._reach[:, None])).sum(axis=1))

    def gains(self, information_share: float = 1.0) -> Array:
        return information_share * self.information() + self.fit()

    def add(self, candidate: int) -> Array:
        """Update for one more labelled row. Returns how much it settles each site."""
        row, damping = self.covariance_with(candidate), self._damping()[candidate]
        shrink = self._curvature[candidate] / damping
        weighted, own = self._weights * row, row[: self._n].astype(np.float64)
        terms = self._terms[: self._used]
        spread = self._start[:, self._targets] @ weighted[self._targets]
        spread -= (terms @ weighted) @ terms[:, : self._n]
        if self._fit is not None:
            pull, residual = self._fit.pull, self._fit.residual
            step = residual[candidate] / damping
            pull -= np.outer(weighted, step)
            residual -= np.outer(self._curvature * own, step)
            self._alignment -= np.outer(spread, step) + np.outer(shrink * own, row @ pull)
        self._reach += shrink * own * (shrink * own * float(row @ weighted) - 2 * spread)
        self._variance -= shrink * own**2
        self._terms[self._used] = np.sqrt(shrink) * row
        self._used += 1
        return np.asarray(weighted * row)

    def _damping(self) -> Array:
        return 1 + self._curvature * np.maximum(self._variance, 0)


@dataclass(frozen=True)
class Picks:
    candidates: NDArray[np.intp]
    drops: Array
    settled: Array  # (picks, sites)


def greedy_picks(gains_now: Callable[[], Array], add: Callable[[int], Array], size: int) -> Picks:
    """`size` distinct candidates, each the best once those before it are added."""
    picks: list[int] = []
    drops, settled = [], []
    for _ in range(size):
        gains = gains_now()
        gains[picks] = -np.inf
        picks.append(int(gains.argmax()))
        drops.append(gains[picks[-1]])
        settled.append(add(picks[-1]))
    return Picks(np.array(picks, np.intp), np.array(drops), np.array(settled))
