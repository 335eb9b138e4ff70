import numpy as np
import pytest
from scipy.special import softmax


def _draw(kind, rows, seed=0, width=4):
    """Rows of one fixed population, with labels of the given kind that a linear model only nearly fits."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + 0.5
    signal = X @ np.random.default_rng(99).normal(size=(width, 3)) / width**0.5 + 0.2 * X[:, :1] ** 2
    classes = (softmax(signal, axis=1).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    return X, {
        "binary": np.where(classes == 0, "yes", "no"),
        "classes": classes,
        "number": signal[:, 0] + rng.standard_t(6, rows),
        "numbers": signal + rng.normal(size=(rows, 3)),
        "count": rng.poisson(np.exp(signal[:, 0] / 2)),
        "positive": rng.gamma(3, np.exp(signal[:, 0] / 2) / 3),
    }[kind]


@pytest.fixture
def draw():
    return _draw
