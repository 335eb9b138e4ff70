"""The Hessian of a linear model's summed loss plus penalty, and solves with it.

Parameters are (features + 1, outputs), the intercepts last. Features are dense or CSR.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from influsub_al.errors import InputError
from influsub_al.influence.losses import Curvature, Floats

Matrix = Any  # an ndarray or a CSR matrix

# Past both of these, products with the Hessian cost less than the matrix itself.
MAX_DIRECT_PARAMETERS = 300
MAX_DIRECT_FLOPS = 1e9
BLOCK_CELLS = 250_000  # small enough to stay in cache between two uses
MAX_ITERATIONS = 5_000
NEGLIGIBLE = 1e-12  # of the largest eigenvalue, once the parameters are on one scale


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(256, BLOCK_CELLS // width)
    return (slice(start, start + size) for start in range(0, rows, size))


def linear_outputs(features: Matrix, parameters: Floats) -> Floats:
    """(rows, outputs). Single-precision features are multiplied as they are, not copied."""
    precision = np.float32 if features.dtype == np.float32 else np.float64
    coefficients = parameters[:-1].astype(precision)
    # Column by column in memory, where sums and maxima over a row's few outputs are several times faster.
    products = features @ coefficients if sparse.issparse(features) else (coefficients.T @ features.T).T
    return np.asarray(np.add(products, parameters[-1], order="F"))


def parameter_gradient(features: Matrix, output_gradients: Floats) -> Floats:
    """The gradient in the parameters of a sum over rows, from its gradient in their outputs."""
    return np.vstack([(output_gradients.T @ features).T, output_gradients.sum(axis=0)])


@dataclass(frozen=True)
class Hessian:
    """Σ rows (x, 1)(x, 1)ᵀ ⊗ curvature + diag(penalty). An infinite penalty pins its parameter.

    Solves centre and scale the parameters first, so that the features' units and offsets cost no precision.
    """

    features: Matrix
    curvature: Curvature
    penalty: Floats

    def solve(self, gradient: Floats) -> Floats:
        """H⁻¹ gradient. Directions that neither the rows nor the penalty constrain are left unmoved."""
        size, rows = self.penalty.size, self.features.shape[0]
        is_small = size <= MAX_DIRECT_PARAMETERS or (rows + size) * size**2 <= MAX_DIRECT_FLOPS
        centred = gradient - np.outer(self._centre, gradient[-1])
        direct = is_small and not sparse.issparse(self.features)
        step = self._solve_directly(centred) if direct else self._solve_by_products(centred)
        return self._uncentred(step)

    def design(self, rows: slice) -> Floats:
        """These rows' features, dense and centred, and a column of ones."""
        block = self.features[rows]
        design = np.empty((block.shape[0], block.shape[1] + 1))
        design[:, -1] = 1
        np.subtract(
            block.toarray() if sparse.issparse(block) else block, self._centre[:-1], out=design[:, :-1]
        )
        return design

    def inverse(self) -> Floats:
        """H⁻¹ for the columns of `design`, as (outputs, features + 1, outputs, features + 1)."""
        matrix, scale = self._scaled_matrix()
        if self._is_penalised:
            inverse = linalg.lapack.dpotri(self._cholesky(matrix), lower=True)[0]
            inverse = np.tril(inverse) + np.tril(inverse, -1).T
        else:
            inverse = linalg.pinvh(matrix, rtol=NEGLIGIBLE)
        return np.asarray(inverse * np.outer(scale, scale)).reshape(2 * self.penalty.shape[::-1])

    @cached_property
    def _centre(self) -> Floats:
        """The point that features are measured from. Only a free intercept can absorb a shift."""
        weights = np.abs(self.curvature.diagonal).sum(axis=1)
        if self.penalty[-1].any() or not weights.any():
            return np.zeros(len(self.penalty))
        return np.append(self.features.T @ (weights / weights.sum()).astype(self.features.dtype), 0.0)

    @property
    def _is_penalised(self) -> bool:
        return bool(self.penalty[:-1].all())

    @cached_property
    def _finite_penalty(self) -> Floats:
        return np.where(np.isinf(self.penalty), 0, self.penalty)

    def _uncentred(self, step: Floats) -> Floats:
        return np.vstack([step[:-1], step[-1] - self._centre @ step])

    def _scale(self, diagonal: Floats) -> Floats:
        """What brings the diagonal to one; zero for parameters that are pinned or that nothing constrains."""
        # Centring leaves rounding noise in a constant feature, which must not pass for spread.
        noise = np.outer(self._centre**2, diagonal[-1]) * np.finfo(self.features.dtype).eps ** 1.5
        total = np.where(np.abs(diagonal) > np.abs(noise), np.abs(diagonal), 0) + self.penalty
        return np.asarray(np.where(total > 0, total, np.inf) ** -0.5)

    def _scaled_matrix(self) -> tuple[Floats, Floats]:
        (width, outputs), spread, coupling = (
            self.penalty.shape,
            self.curvature.spread,
            self.curvature.coupling,
        )
        matrix = np.zeros((outputs * width, outputs * width))
        blocks = matrix.reshape(outputs, width, outputs, width)
        for rows in row_blocks(len(spread), outputs * width // 4 + 1):
            design = self.design(rows)
            for k in range(outputs):
                blocks[k, :, k] += _weighted_gram(design, spread[rows, k])
            if coupling is not None:
                stacked = (coupling[rows, :, None] * design[:, None, :]).reshape(len(design), -1)
                matrix += self.curvature.sign * (stacked.T @ stacked)
        scale = self._scale(matrix.diagonal().reshape(outputs, width).T).T.ravel()
        matrix[np.diag_indices_from(matrix)] += self._finite_penalty.T.ravel()
        return matrix * np.outer(scale, scale), scale

    @staticmethod
    def _cholesky(matrix: Floats) -> Floats:
        # Softmax ignores a shift of all its intercepts. No gradient points that way, so any filler will do.
        try:
            return np.asarray(linalg.cholesky(matrix + 1e-11 * np.eye(len(matrix)), lower=True))
        except linalg.LinAlgError as error:
            raise InputError(
                "The model is not at a minimum of its loss on these rows. Fit it on them until it converges."
            ) from error

    def _solve_directly(self, gradient: Floats) -> Floats:
        matrix, scale = self._scaled_matrix()
        target = scale * gradient.T.ravel()
        if self._is_penalised:
            step = linalg.cho_solve((self._cholesky(matrix), True), target)
        else:
            step = linalg.pinvh(matrix, rtol=NEGLIGIBLE) @ target
        return np.asarray(scale * step).reshape(gradient.shape[::-1]).T

    def _solve_by_products(self, gradient: Floats) -> Floats:
        features = self.features.astype(np.float64, copy=False)
        diagonal = self._diagonal()
        if self.curvature.sign < 0:  # one scale for all classes keeps the steps off softmax's flat direction
            diagonal[:] = diagonal.mean(axis=1, keepdims=True)
        scale = self._scale(diagonal)

        def product(flat: Floats) -> Floats:
            step = scale * flat.reshape(scale.shape)
            moves = linear_outputs(features, self._uncentred(step))
            change = parameter_gradient(features, self.curvature.times(moves))
            change += self._finite_penalty * step - np.outer(self._centre, change[-1])
            return (scale * change).ravel()

        operator = LinearOperator((scale.size, scale.size), product, dtype=np.float64)
        target = (scale * gradient).ravel()
        if not self._is_penalised:
            # Conjugate gradients diverge on a target outside the range, so project onto it: H⁺H target.
            target = _conjugate_gradients(operator, product(target), 1e-12)
        return scale * _conjugate_gradients(operator, target, 1e-7).reshape(scale.shape)

    def _diagonal(self) -> Floats:
        weights, centre = self.curvature.diagonal, self._centre[:-1, None]
        if not sparse.issparse(self.features):
            blocks = row_blocks(*self.features.shape)
            return np.asarray(sum((self.design(rows) ** 2).T @ weights[rows] for rows in blocks))
        diagonal = parameter_gradient(self.features.power(2, np.float64), weights)
        diagonal[:-1] += centre * (centre * diagonal[-1] - 2 * (self.features.T @ weights))
        diagonal[:-1] *= np.abs(diagonal[:-1]) > NEGLIGIBLE * centre**2 * diagonal[-1]  # lost in cancellation
        return diagonal


def _weighted_gram(design: Floats, weights: Floats) -> Floats:
    if (weights < 0).any():
        return design.T @ (design * weights[:, None])
    rooted = design * np.sqrt(weights)[:, None]
    return rooted.T @ rooted  # numpy does half the work when both sides are one array


def _conjugate_gradients(operator: LinearOperator, target: Floats, tolerance: float) -> Floats:
    solution, unfinished = cg(operator, target, rtol=tolerance, maxiter=MAX_ITERATIONS)
    if unfinished and not np.linalg.norm(operator @ solution - target) <= 1e-4 * np.linalg.norm(target):
        raise InputError(
            f"The Hessian is too ill-conditioned to solve in {MAX_ITERATIONS:,} steps. "
            "Scale the features or strengthen the penalty."
        )
    return np.asarray(solution)
