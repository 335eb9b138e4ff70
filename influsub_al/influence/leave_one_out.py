"""How far each row's outputs would move if the model were fitted without it: one Newton step, no refit.

With C = J H⁻¹ Jᵀ for the row, and its own gradient g and curvature W, the move is C (I − W C)⁻¹ g.
For squared error this is exact.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from influsub_al.influence.hessian import Hessian, Matrix, row_blocks
from influsub_al.influence.losses import Curvature, Floats

# Up to these the Hessian is inverted. Beyond, that would cost more than cross-validation.
MAX_DENSE_WIDTH = 2_000
MAX_SPARSE_WIDTH = 500
MAX_EXACT_FLOPS = 1e8
ROWS_PER_FEATURE = 10  # with more for each parameter, the moves are too small to be worth decorrelating
LEAST_SUPPORT = 1e-8  # of 1 − leverage, which is zero for a row that alone decides a parameter


def leave_one_out_moves(hessian: Hessian, gradients: Floats) -> Floats:
    """(rows, outputs), from each training row's weighted gradient in its outputs."""
    rows, width = hessian.features.shape
    if min(rows, width) > (MAX_SPARSE_WIDTH if sparse.issparse(hessian.features) else MAX_DENSE_WIDTH):
        return _diagonal_moves(hessian.features, _uncoupled(hessian.curvature), hessian.penalty, gradients)
    if width > rows:
        hessian = _in_row_space(hessian)
    width, outputs = hessian.penalty.shape
    is_affordable = rows * (width * outputs) ** 2 <= MAX_EXACT_FLOPS
    # Huber's two outputs, the prediction and the scale, are too unlike to be treated apart.
    if hessian.curvature.coupling is not None and (is_affordable or outputs == 2):
        return _coupled_moves(hessian, gradients)
    weights = _uncoupled(hessian.curvature)
    is_squared_error = not np.ptp(weights)
    if is_affordable or is_squared_error or (outputs == 1 and rows < ROWS_PER_FEATURE * width):
        return _separate_moves(hessian, weights, gradients)
    features = _centred(hessian, weights)
    if rows < ROWS_PER_FEATURE * width * outputs:
        rooted = features * np.sqrt(np.abs(weights).sum(axis=1, keepdims=True), dtype=features.dtype)
        features = features @ np.linalg.eigh(rooted.T @ rooted)[1]  # the curvature that the outputs share
    return _diagonal_moves(features, weights, hessian.penalty, gradients)


def _uncoupled(curvature: Curvature) -> Floats:
    """A curvature for each output alone. Softmax spreads its trace over one direction fewer than it has."""
    outputs = curvature.spread.shape[1]
    return curvature.diagonal * (outputs / (outputs - 1) if curvature.sign < 0 else 1)


def _in_row_space(hessian: Hessian) -> Hessian:
    """The same problem with at most as many features as rows. The penalty is the same in any direction."""
    features = hessian.features.astype(np.float64)
    gram = features @ features.T
    sizes, directions = np.linalg.eigh(gram.toarray() if sparse.issparse(gram) else gram)
    rotated = directions * np.sqrt(sizes.clip(0))
    return replace(hessian, features=rotated, penalty=hessian.penalty[-len(rotated) - 1 :])


def _coupled_moves(hessian: Hessian, gradients: Floats) -> Floats:
    (width, outputs), curvature = hessian.penalty.shape, hessian.curvature
    assert curvature.coupling is not None
    inverse, identity = hessian.inverse().reshape(outputs, width, -1), np.eye(outputs)
    moves = np.empty_like(gradients)
    for rows in row_blocks(len(gradients), width * outputs):
        design, coupling = hessian.design(rows), curvature.coupling[rows]
        reach = np.concatenate(
            [(design @ part).reshape(-1, outputs, width) @ design[:, :, None] for part in inverse], axis=2
        )
        own = curvature.spread[rows, :, None] * reach
        own += curvature.sign * coupling[:, :, None] * (coupling[:, None, :] @ reach)
        support = (1 + LEAST_SUPPORT) * identity - own
        moves[rows] = (reach @ np.linalg.solve(support, gradients[rows, :, None]))[:, :, 0]
    return moves


def _separate_moves(hessian: Hessian, weights: Floats, gradients: Floats) -> Floats:
    reach = np.empty_like(gradients)
    for k in range(reach.shape[1]):
        if k and all(np.array_equal(part[:, k], part[:, 0]) for part in (weights, hessian.penalty)):
            reach[:, k] = reach[:, 0]
            continue
        alone = Hessian(hessian.features, Curvature(weights[:, [k]]), hessian.penalty[:, [k]])
        inverse = alone.inverse()[0, :, 0]
        for rows in row_blocks(len(reach), len(inverse)):
            design = alone.design(rows)
            reach[rows, k] = np.einsum("ij,ij->i", design @ inverse, design)
    support = np.maximum(1 - weights * reach, LEAST_SUPPORT)
    if not hessian.penalty[:-1].all():
        support[support < 1e-6] = np.inf  # it is fitted exactly: its gradient is only the solver's noise
    return reach * gradients / support


def _centred(hessian: Hessian, weights: Floats) -> Matrix:
    features = hessian.features.toarray() if sparse.issparse(hessian.features) else hessian.features
    shared = np.abs(weights).sum(axis=1).astype(features.dtype)
    return features if hessian.penalty[-1].any() else features - shared @ features / shared.sum()


def _diagonal_moves(features: Matrix, weights: Floats, penalty: Floats, gradients: Floats) -> Floats:
    """Treat the Hessian as diagonal, which is close for decorrelated features and for sparse ones."""
    squares = features.power(2) if sparse.issparse(features) else np.square(features)
    weights = np.abs(weights)
    intercepts = _reciprocal(weights.sum(axis=0) + penalty[-1])
    if not sparse.issparse(squares):
        totals = (weights.T.astype(squares.dtype) @ squares).T + penalty[:-1]
        return np.asarray((squares @ _reciprocal(totals).astype(squares.dtype) + intercepts) * gradients)
    # A rare word is known mostly from the row itself, so take the row's own share out of its total.
    # Copies of the row go out with it, and come back as what they are: curvature along that very row.
    totals, shared = squares.T @ weights + penalty[:-1], _summed_over_copies(features, weights)
    reach = np.empty_like(gradients)
    for rows in row_blocks(len(reach), 1 + squares.nnz * reach.shape[1] // len(reach)):
        block = squares[rows]
        own = np.repeat(shared[rows], np.diff(block.indptr), axis=0) * block.data[:, None]
        by_entry = sparse.csr_matrix(
            (block.data, np.arange(block.nnz), block.indptr), shape=(block.shape[0], block.nnz)
        )
        reach[rows] = by_entry @ _reciprocal(totals[block.indices] - own) + intercepts
    return np.asarray(reach / (1 + reach * (shared - weights)) * gradients)


def _summed_over_copies(features: Matrix, weights: Floats) -> Floats:
    fingerprints = features @ np.random.default_rng(0).normal(size=features.shape[1])
    groups = np.unique(fingerprints, return_inverse=True)[1]
    return np.array([np.bincount(groups, column) for column in weights.T], dtype=np.float64).T[groups]


def _reciprocal(totals: Floats) -> Floats:
    return 1 / np.maximum(totals, LEAST_SUPPORT)
