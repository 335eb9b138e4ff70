"""From the model's margins to the chance that a label is wrong, by how its earlier picks fared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from influsub_al.influence.losses import Floats
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.history import Outcome

# A logistic regression. Its terms: the margin, a constant, and the margin times the log of the model's age,
# because a margin comes to mean more as the model improves.
PRIOR = np.array([5.0, 0.0, 0.7])
PRIOR_PRECISION = np.diag([0.25, 2.0, 4.0])
LATEST = 400


def scaled(margins: Floats) -> Floats:
    """In units of a wide one, since a model's sharpness drifts. Some errors hide even behind the widest."""
    unit = max(float(np.quantile(np.abs(margins), 0.75)), 1e-9)
    return np.asarray(np.arcsinh(2 * margins / unit) / np.arcsinh(2))


@dataclass(frozen=True)
class Calibration:
    slope: float
    shift: float
    hit_rate: float  # the share of the recent picks on which the model was wrong
    outcomes: int

    @classmethod
    def fit(cls, outcomes: Sequence[Outcome], labels: int, terms: Terms) -> Self:
        known = [
            (one.margin, one.labels, terms.is_wrong(one.error)) for one in outcomes if one.margin is not None
        ]
        margins, then, wrong = np.array(known, dtype=float).reshape(-1, 3).T
        recency = np.minimum((then + 1) / (labels + 1), 1)
        X, fitted = np.column_stack([-margins, np.ones(len(known)), -margins * np.log(recency)]), PRIOR
        for _ in range(20):
            chances = expit(X @ fitted)
            gradient = X.T @ (recency * (chances - wrong)) + PRIOR_PRECISION @ (fitted - PRIOR)
            hessian = (X.T * recency * chances * (1 - chances)) @ X + PRIOR_PRECISION
            step = np.linalg.solve(hessian, gradient)
            fitted = fitted - step / max(1.0, float(np.abs(step).max()) / 2)  # Newton can overshoot
        hit_rate = (recency**2 @ wrong + 1) / (recency @ recency + 2)
        # Where errors have run dry, the fit still remembers them. The latest picks correct that.
        expected = expit(X[-LATEST:] @ fitted).sum()
        shift = fitted[1] + np.log((wrong[-LATEST:].sum() + 3) / (expected + 3))
        return cls(max(float(fitted[0]), 0.1), float(shift), float(hit_rate), len(known))

    def __call__(self, margins: Floats) -> Floats:
        return np.asarray(expit(self.shift - self.slope * margins))
