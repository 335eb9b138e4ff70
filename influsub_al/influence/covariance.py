"""Influence between rows: the posterior covariance of their contested gaps, C(a, b) = J(a) H⁻¹ J(b)ᵀ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from influsub_al.influence.contest import Contest, pair_overlap
from influsub_al.influence.greedy import Array
from influsub_al.influence.kernels import Indices, Kernel, LinearKernel
from influsub_al.influence.sampling import priority_sample

MAX_KNOWN = 1200  # the dual costs the cube of this; more labelled rows are sampled and reweighted
_SOLVED_AT_ONCE = 128


@dataclass(frozen=True)
class Sites:
    """All the rows in play, in one index space."""

    kernel: Kernel
    contest: Contest
    curvature: Array  # of the training loss, with class weights

    def prior(self, a: Indices, b: Indices) -> Array:
        matrix = self.kernel(a, b)
        matrix *= pair_overlap(self.contest.take(a), self.contest.take(b))
        return matrix

    def posterior(
        self,
        known: Indices,
        rows: Indices,
        n_first: int,
        rng: np.random.Generator,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """C between the first `n_first` of `rows` and all of them, once the rows `known` are labelled."""
        if self._is_small_in_parameters(len(known)):
            whitened = np.asarray(self._in_parameters(known, rows), dtype)
            return np.asarray(whitened[:, :n_first].T @ whitened)
        covariance = self.prior(rows[:n_first], rows)
        if len(known):
            kept, curvature = priority_sample(self.curvature[known], rng.random(len(known)), MAX_KNOWN)
            known, root = known[kept], np.sqrt(curvature).astype(covariance.dtype)[:, None]
            # Woodbury: only the labelled rows' Gram matrix is factored, however wide the features are.
            gram = self.prior(known, known)
            gram *= root
            gram *= root.T
            gram[np.diag_indices_from(gram)] += 1
            cross = self.prior(known, rows)
            cross *= root
            explained = whiten(gram, cross)
            covariance -= explained[:, :n_first].T @ explained
        return np.asarray(covariance, dtype)

    def _is_small_in_parameters(self, n_known: int) -> bool:
        return (
            isinstance(self.kernel, LinearKernel)
            and isinstance(self.kernel.features, np.ndarray)
            and self.kernel.features.shape[1] < min(max(n_known, _SOLVED_AT_ONCE), MAX_KNOWN)
            and max(self.contest.first.max(), self.contest.second.max()) == 1
        )

    def _in_parameters(self, known: Indices, rows: Indices) -> Array:
        """Columns whose products are C."""
        assert isinstance(self.kernel, LinearKernel)
        signs = np.sqrt(2) * (self.contest.first - self.contest.second)
        weighted = self.kernel.features[known] * np.sqrt(2 * self.curvature[known])[:, None]
        hessian = weighted.T @ weighted + np.eye(weighted.shape[1])
        return whiten(hessian, self.kernel.features[rows].T * signs[rows])


def whiten(matrix: Array, columns: Array) -> Array:
    """L⁻¹ columns, where L Lᵀ = matrix. Overwrites both.

    Done in blocks with numpy alone: SciPy ships a second BLAS, and the two thread pools starve each other.
    """
    for start in range(0, len(matrix), _SOLVED_AT_ONCE):
        block = slice(start, start + _SOLVED_AT_ONCE)
        done = matrix[block, :start]
        panel = matrix[start:, block] - matrix[start:, :start] @ done.T
        inverse = np.linalg.inv(np.linalg.cholesky(panel[:_SOLVED_AT_ONCE]))
        matrix[start:, block] = panel @ inverse.T
        columns[block] = inverse @ (columns[block] - done @ columns[:start])
    return columns
