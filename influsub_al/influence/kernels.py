"""Prior covariance of a model's output between rows, which are given as indices into one feature matrix."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from influsub_al.influence.greedy import Array

Indices = NDArray[np.intp]

COSINE_OFFSET = 0.1  # of the spread; it stands for the intercept
_ROWS_IN_CACHE = 64


class Kernel(Protocol):
    def __call__(self, a: Indices, b: Indices) -> Array: ...


@dataclass(frozen=True)
class LinearKernel:
    """A linear model's own prior: features already divided by the root of their penalty."""

    features: Any

    def __call__(self, a: Indices, b: Indices) -> Array:
        return _products(self.features, a, b)


@dataclass(frozen=True)
class Blend:
    cosine_share: float
    length: float  # of the Laplace part, in root mean square distances from the centre


class BlendKernel:
    """Cosine plus Laplace on centred features.

    A real model is wrong somewhere, and under its own linear kernel the far outliers look the most useful.
    Here every row has the same prior variance, and part of each label's worth is local.
    """

    def __init__(self, features: Any, typical: Indices, variance: float, blend: Blend) -> None:
        """The rows `typical` set the centre and the length scale."""
        self._cosine, self._laplace = variance * blend.cosine_share, variance * (1 - blend.cosine_share)
        self.variance, self._length = variance, blend.length
        centre = np.asarray(features[typical].mean(axis=0), np.float32).ravel()
        if sp.issparse(features):  # centring would fill it, so correct the products instead
            self._features = features
            self._shift = features @ centre - 0.5 * (centre @ centre)
            squares = np.asarray(features.multiply(features).sum(axis=1)).ravel() - 2 * self._shift
        else:
            self._features, self._shift = features - centre, None
            squares = np.einsum("ij,ij->i", self._features, self._features)
        self._spread = max(float(squares[typical].mean()), 1e-12)
        self._squares = np.maximum(squares / self._spread, 0).astype(np.float32)
        self._inverse_norms = (self._squares + COSINE_OFFSET) ** -0.5

    def __call__(self, a: Indices, b: Indices) -> Array:
        matrix = _products(self._features, a, b)
        squares_b = self._squares[b]
        inverse_norms_b = self._inverse_norms[b] * self._cosine
        for start in range(0, len(a), _ROWS_IN_CACHE):
            dots, rows = matrix[start : start + _ROWS_IN_CACHE], a[start : start + _ROWS_IN_CACHE]
            if self._shift is not None:
                dots -= self._shift[rows, None] + self._shift[b]
            dots *= 1 / self._spread
            local = squares_b - 2 * dots
            local += self._squares[rows, None]
            np.sqrt(np.abs(local, out=local), out=local)  # rounding can leave a tiny negative
            local *= -1 / self._length
            np.exp(local, out=local)
            local *= self._laplace
            dots += COSINE_OFFSET
            dots *= self._inverse_norms[rows, None]
            dots *= inverse_norms_b
            dots += local
        return matrix


@dataclass(frozen=True)
class TrendKernel:
    """A linear trend, plus smooth departures from it whose size differs by row."""

    trend: Array
    local: Array
    amplitude: Array

    def __call__(self, a: Indices, b: Indices) -> Array:
        local = matern(_products(self.local, a, b), self._squares(a), self._squares(b))
        return np.asarray(local * self.amplitude[a, None] * self.amplitude[b] + _products(self.trend, a, b))

    def diagonal(self) -> Array:
        return np.asarray(np.square(self.trend).sum(axis=1) + self.amplitude**2)

    def times(self, a: Indices, b: Indices, columns: Array) -> Array:
        """`self(a, b) @ columns`, without the whole matrix."""
        scaled = (self.amplitude[b, None] * columns).astype(self.local.dtype)
        others, squares = self.local[b].T.copy(), self._squares(b)
        local = [
            matern(self.local[rows] @ others, self._squares(rows), squares) @ scaled
            for rows in np.array_split(a, len(a) // _ROWS_IN_CACHE + 1)
        ]
        trend = self.trend[a] @ (self.trend[b].T @ columns)
        return np.asarray(self.amplitude[a, None] * np.vstack(local) + trend)

    def _squares(self, rows: Indices) -> Array:
        return np.asarray(np.square(self.local[rows]).sum(axis=1))


def matern(dots: Array, squares_a: Array, squares_b: Array, width: float = 1.0) -> Array:
    """Matérn 3/2, from the rows' products and squared lengths. `width` is the length scale, squared."""
    scale = 3 / width
    distances = dots * (-2 * scale)
    distances += scale * squares_a[:, None]
    distances += scale * squares_b
    np.sqrt(np.abs(distances, out=distances), out=distances)
    decay = np.exp(-distances)
    distances += 1
    decay *= distances
    return np.asarray(decay)


def _products(features: Any, a: Indices, b: Indices) -> Array:
    left = features[a]
    products = left @ (left if b is a else features[b]).T
    return np.asarray(products.toarray() if sp.issparse(products) else products)
