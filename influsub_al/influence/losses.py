"""Smooth losses of a linear model's raw outputs.

Outputs `z` and targets `y` are both (rows, outputs). Each loss is on the scale of its scikit-learn metric:
log loss, squared error (not half of it), deviance.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, xlogy

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Curvature:
    """Each row's Hessian in its outputs: diag(spread) + sign · coupling couplingᵀ."""

    spread: Floats
    coupling: Floats | None = None  # None: the outputs are separate problems
    sign: float = 1.0

    @property
    def diagonal(self) -> Floats:
        """The second derivative in each output, (rows, outputs)."""
        return self.spread if self.coupling is None else self.spread + self.sign * self.coupling**2

    def weighted(self, weights: Floats) -> "Curvature":
        coupling = None if self.coupling is None else self.coupling * np.sqrt(weights)
        return Curvature(self.spread * weights, coupling, self.sign)

    def times(self, moves: Floats) -> Floats:
        """How each row's gradient changes when its outputs change by `moves`."""
        change = self.spread * moves
        if self.coupling is not None:
            change += self.coupling * (self.sign * np.einsum("ik,ik->i", self.coupling, moves))[:, None]
        return change


class Loss(ABC):
    @abstractmethod
    def value(self, z: Floats, y: Floats) -> Floats:
        """(rows,), summed over the outputs."""

    @abstractmethod
    def gradient(self, z: Floats, y: Floats) -> Floats:
        """(rows, outputs)."""

    @abstractmethod
    def curvature(self, z: Floats, y: Floats) -> Curvature: ...


def _row_sums(terms: Floats) -> Floats:
    return np.asarray(terms.sum(axis=1))


class SquaredError(Loss):
    def value(self, z: Floats, y: Floats) -> Floats:
        return _row_sums((z - y) ** 2)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return 2 * (z - y)

    def curvature(self, z: Floats, y: Floats) -> Curvature:
        return Curvature(np.full(z.shape, 2.0))


class Logistic(Loss):
    """Targets are ±1."""

    def value(self, z: Floats, y: Floats) -> Floats:
        return _row_sums(np.logaddexp(0, -y * z))

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return np.asarray(-y * expit(-y * z))

    def curvature(self, z: Floats, y: Floats) -> Curvature:
        rarer = expit(-np.abs(z))  # 1 − p rounds to zero long before the smaller probability does
        return Curvature(rarer * (1 - rarer))


class SquaredHinge(Loss):
    """Targets are ±1."""

    def value(self, z: Floats, y: Floats) -> Floats:
        return _row_sums(np.maximum(1 - y * z, 0) ** 2)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return -2 * y * np.maximum(1 - y * z, 0)

    def curvature(self, z: Floats, y: Floats) -> Curvature:
        return Curvature(np.where(y * z < 1, 2.0, 0.0))


class Softmax(Loss):
    """Targets are +1 for the row's class and −1 for the others."""

    def value(self, z: Floats, y: Floats) -> Floats:
        return -_row_sums(log_softmax(z, axis=1) * (y > 0))

    def gradient(self, z: Floats, y: Floats) -> Floats:
        gradient = self._probabilities(z)
        gradient -= y > 0
        return gradient

    def curvature(self, z: Floats, y: Floats) -> Curvature:
        probabilities = self._probabilities(z)
        return Curvature(probabilities, probabilities, -1.0)

    @staticmethod
    def _probabilities(z: Floats) -> Floats:
        odds: Floats = z - z.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


@dataclass(frozen=True)
class Tweedie(Loss):
    """The deviance of a Tweedie distribution: power 1 is Poisson and 2 is Gamma."""

    power: float
    log_link: bool = True

    def value(self, z: Floats, y: Floats) -> Floats:
        p, mean = self.power, self._mean(z)
        if p == 1:
            half = xlogy(y, y / mean) - y + mean
        elif p == 2:
            half = np.log(mean / y) + y / mean - 1
        else:
            best = (y if p == 0 else np.maximum(y, 0)) ** (2 - p) / ((1 - p) * (2 - p))
            half = best - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
        return 2 * _row_sums(half)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        mean = self._mean(z)
        return 2 * (mean - y) * mean ** (self.log_link - self.power)

    def curvature(self, z: Floats, y: Floats) -> Curvature:
        mean, exponent = self._mean(z), self.log_link - self.power
        return Curvature(2 * mean ** (exponent + self.log_link) * (1 + exponent * (1 - y / mean)))

    def _mean(self, z: Floats) -> Floats:
        return np.exp(z) if self.log_link else z


@dataclass(frozen=True)
class Huber(Loss):
    """σ + σ·huber(residual / σ). scikit-learn fits the scale σ too, so it is a second output."""

    epsilon: float

    def value(self, z: Floats, y: Floats) -> Floats:
        scale, residual, clipped = self._parts(z, y)
        return np.asarray(scale * (1 + clipped * (2 * residual - clipped)))

    def gradient(self, z: Floats, y: Floats) -> Floats:
        _, _, clipped = self._parts(z, y)
        return np.column_stack([-2 * clipped, 1 - clipped**2])

    def curvature(self, z: Floats, y: Floats) -> Curvature:
        scale, residual, clipped = self._parts(z, y)
        size = np.sqrt(2 / scale) * (residual == clipped)
        return Curvature(np.zeros(z.shape), np.column_stack([size, size * residual]))

    def _parts(self, z: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        residual = (y[:, 0] - z[:, 0]) / z[:, 1]
        return z[:, 1], residual, np.clip(residual, -self.epsilon, self.epsilon)
