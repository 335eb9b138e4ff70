"""Kernel ridge regression, with leave-one-out in closed form. Rows are centred, and have a variance of 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from influsub_al.influence.greedy import Array
from influsub_al.influence.kernels import matern
from influsub_al.rows.containers import Rows

# Saved models predict with these two, so changing either needs a migration.
WIDTH = 2.0  # of the Matérn kernel, squared
LINEAR_SHARE = 0.15

JITTER = 1e-4  # above the rounding errors of a kernel in single precision
PENALTY_HANDICAP = 0.017  # picked rows are the hard ones, so they look noisier than the pool is
ROWS_AT_ONCE = 3000
LEADING_SHARE = 0.85  # of the variance, for a view that is tried in the lead
VIEW_PENALTY = 0.15
VIEW_EVIDENCE = 100  # labels, at most: more would flip the weights on differences that do not matter


class Solution(NamedTuple):
    weights: Array
    errors: Array  # of leave-one-out, for the first rows


def kernel(a: Rows, b: Rows) -> Array:
    dots = safe_sparse_dot(a, b.T, dense_output=True)
    return _kernel_of(dots, row_norms(a, squared=True), row_norms(b, squared=True))


def _kernel_of(dots: Array, squares_a: Array, squares_b: Array) -> Array:
    values = matern(dots, squares_a, squares_b, WIDTH)
    values += LINEAR_SHARE * dots
    values += 1
    return values


def solve(gram: Array, targets: Array, penalties: Array | float) -> Solution:
    """With every row as a centre. Each may have a penalty of its own."""
    system = gram.copy()
    np.fill_diagonal(system, gram.diagonal() * (1 + JITTER) + penalties)
    factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((factor, True), targets.astype(gram.dtype), check_finite=False)
    inverse, _ = linalg.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)
    return Solution(weights, weights / row_norms(inverse.T, squared=True)[:, None])


def solve_on_centres(
    rows: Rows, centres: Rows, targets: Array, worth: Array, penalty: float, tested: int = 0
) -> Solution:
    """On fewer centres than there are rows. Each row still counts, by its `worth` (Nyström)."""
    count, roots = centres.shape[0], np.sqrt(worth, dtype=np.float64)[:, None]
    normal = penalty * (kernel(centres, centres) + JITTER * np.eye(count))
    right, first = np.zeros((count, targets.shape[1])), np.zeros((0, count))
    for start in range(0, len(targets), ROWS_AT_ONCE):
        some = slice(start, start + ROWS_AT_ONCE)
        block = kernel(rows[some], centres) * roots[some]
        normal += block.T @ block
        right += block.T @ (targets[some] * roots[some])
        first = first if start else block[:tested]
    weights, spread = np.split(np.linalg.solve(normal, np.hstack([right, first.T])), [right.shape[1]], axis=1)
    leverage = np.einsum("ij,ji->i", first, spread)[:, None]
    errors = (targets[: len(first)] - first @ weights / roots[: len(first)]) / (1 - leverage)
    return Solution(weights.astype(np.float32), errors)


def best_penalty(
    gram: Array, targets: Array, worth: Array, tested: int, penalties: tuple[float, ...]
) -> float:
    """The one with the least leave-one-out error on the first `tested` rows."""
    errors = [np.square(solve(gram, targets, one / worth).errors[:tested]).sum() for one in penalties]
    return penalties[int(np.argmin(errors * np.power(penalties, PENALTY_HANDICAP)))]


def view_shares(views: list[Rows], even: Array, targets: Array, worth: Array, tested: int) -> Array:
    """How much of the variance each view should have. Each has 1 as given, and `even` if labels are silent.

    Each view is tried in the lead, and the trials are averaged by how well they predict left-out labels.
    """
    dots = np.array([safe_sparse_dot(view, view.T, dense_output=True) for view in views])
    leads = LEADING_SHARE * np.eye(len(views)) + (1 - LEADING_SHARE) * even
    trials, errors = np.vstack([even, leads]).astype(np.float32), []
    for shares in trials:
        mixed = np.tensordot(shares, dots, 1)
        gram = _kernel_of(mixed, mixed.diagonal(), mixed.diagonal())
        errors.append(np.square(solve(gram, targets, VIEW_PENALTY / worth).errors[:tested]).sum() + 1e-12)
    belief = (min(errors) / np.array(errors)) ** min(tested, VIEW_EVIDENCE)
    belief[0] *= len(views)
    shares_found: NDArray[np.float64] = belief @ trials / belief.sum()
    return shares_found
