"""The greedy loop for a least-squares model, whose step on any label is known in closed form.

A Gaussian process stands for the truth. Under it, each row's residual r and the model's remaining error e are
jointly Gaussian, and a pick moves both linearly. So the expected drop in loss, E[2 r step·e − r² |step|²], is
exact. Steps and e are in coordinates where the mean squared error on the targets is a squared length.
"""

from dataclasses import dataclass, replace

import numpy as np

from influsub_al.influence.batching import Chosen, Roles
from influsub_al.influence.covariance import whiten
from influsub_al.influence.greedy import Array, greedy_picks
from influsub_al.influence.kernels import Indices, TrendKernel

LEARNING_SHARE = 2 / 3  # of the score: what the process learns only pays in later rounds


@dataclass(frozen=True)
class Process:
    """A Gaussian process over all sites, up to a factor that its labels set."""

    kernel: TrendKernel
    variance: Array  # of each site's label, with the noise
    labelled: Indices
    labels: Array  # (labelled, outputs)

    def covariance(self, a: Indices, b: Indices) -> Array:
        return np.where(a[:, None] == b, self.variance[b], self.kernel(a, b))


@dataclass(frozen=True)
class LeastSquaresProblem:
    design: Array  # (sites, parameters)
    penalty: Array
    predicted: Array  # (sites, outputs)
    truth: Process
    roles: Roles  # its weights sum to one

    def choose(self, size: int, random_sites: Indices) -> Chosen:
        rows = np.concatenate([random_sites, self.roles.candidates])
        size = min(size, len(self.roles.candidates))
        greedy = LeastSquaresGreedy(self, rows, len(random_sites) + size)
        for row in range(len(random_sites)):
            greedy.add(row)
        picks = greedy_picks(greedy.gains, greedy.add, size)
        return Chosen.of(replace(picks, drops=np.maximum(picks.drops, 0)), rows)


class LeastSquaresGreedy:
    def __init__(self, problem: LeastSquaresProblem, rows: Indices, capacity: int) -> None:
        self._truth, self._rows, self._design = problem.truth, rows, problem.design[rows]
        known, targets = problem.design[problem.roles.known], problem.design[problem.roles.targets]
        self._inverse = np.linalg.inv(known.T @ known + np.diag(problem.penalty))
        basis = _orthonormal(targets, problem.roles.weights)
        self._steps = self._design @ self._inverse @ (targets.T @ basis)
        self._damping = 1 + _row_products(self._design @ self._inverse, self._design)

        labelled, mean = problem.truth.labelled, problem.truth.labels.mean(axis=0)
        sites, at = np.unique(np.concatenate([rows, problem.roles.targets]), return_inverse=True)
        columns = np.hstack([problem.truth.kernel(labelled, sites), problem.truth.labels - mean])
        explained, surprise = np.hsplit(
            whiten(problem.truth.covariance(labelled, labelled), columns), [len(sites)]
        )
        self._unit = float(np.square(surprise).mean()) or 1.0
        errors = (explained.T @ surprise + mean - problem.predicted[sites]) / (self._unit * len(mean)) ** 0.5
        own, of_targets = np.split(at, [len(rows)])
        self._explained, self._residuals = explained[:, own], errors[own]

        # Covariances of r, with e and with itself; then the same as second moments, with the means added.
        self._covariance = problem.truth.kernel.times(rows, problem.roles.targets, basis)
        self._covariance -= self._explained.T @ (explained[:, of_targets] @ basis)
        self._variance = problem.truth.variance[rows] - np.square(self._explained).sum(axis=0)
        self._alignment = self._covariance + self._residuals @ (errors[of_targets].T @ basis)
        self._squares = self._variance + np.square(self._residuals).sum(axis=1)
        self._learnt, self._moved, self._shared = np.empty((3, capacity, len(rows)))
        self._taken: list[int] = []

    def fit(self) -> Array:
        """Each row's expected drop in the model's mean squared error."""
        along = 2 * _row_products(self._steps, self._alignment)
        across = self._squares * _row_products(self._steps, self._steps) / self._damping
        return np.asarray(self._unit * (along - across) / self._damping)

    def gains(self) -> Array:
        learning = self._unit * _row_products(self._covariance, self._covariance) / self._variance
        gains = (1 - LEARNING_SHARE) * self.fit() + LEARNING_SHARE * learning
        gains[self._taken] = -np.inf
        return np.asarray(gains)

    def add(self, row: int) -> Array:
        """Update for one more label, still unknown. Returns how much it settles each row."""
        used = len(self._taken)
        learnt, moved, shared = self._learnt[:used], self._moved[:used], self._shared[:used]
        covariance = self._truth.covariance(self._rows, self._rows[[row]])[:, 0]
        covariance -= self._explained[:, row] @ self._explained
        moment = covariance + self._residuals @ self._residuals[row]
        moment -= shared[:, row] @ moved + moved[:, row] @ shared

        spread = np.sqrt(self._variance[row])
        self._learnt[used] = news = (covariance - learnt[:, row] @ learnt) / spread
        self._covariance -= np.outer(news, self._covariance[row] / spread)
        self._variance = np.maximum(self._variance - news**2, 1e-9)

        change = self._inverse @ self._design[row]
        damping, half = self._damping[row], self._squares[row] / 2
        self._moved[used] = move = self._design @ change / damping
        self._shared[used] = share = moment - half * move
        step = self._steps[row] / damping
        self._alignment -= np.column_stack([move, share]) @ [self._alignment[row] - half * step, step]
        self._squares -= 2 * move * share
        self._steps -= np.outer(move, self._steps[row])
        self._damping = np.maximum(self._damping - damping * move**2, 1)
        self._inverse -= np.outer(change, change / damping)
        self._taken.append(row)
        return np.asarray(news**2)


def _orthonormal(design: Array, weights: Array) -> Array:
    """Weighted columns that turn a function on these rows into the coordinates of its best linear fit."""
    weighted = design * weights[:, None]
    variances, axes = np.linalg.eigh(design.T @ weighted)
    kept = variances > 1e-9 * variances[-1]
    return np.asarray(weighted @ (axes[:, kept] / np.sqrt(variances[kept])))


def _row_products(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", a, b))
