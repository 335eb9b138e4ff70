"""From the model's margins to the chance that a label is wrong, by how its earlier picks fared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from influsub_al.influence.losses import Floats
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.history import Outcome

# A logistic regression. Its terms: the margin; a constant; the margin's square, which lets the random picks
# say how sure the sure rows are; and the margin by the model's age, since it comes to mean more.
PRIOR = np.array([5.0, 0.0, 0.0, 0.5])
PRIOR_PRECISION = np.diag([0.25, 2.0, 0.2, 4.0])
LEAST_SLOPE = 0.5


def scaled(margins: Floats) -> Floats:
    """In units of a wide one, since a model's sharpness drifts. Some errors hide even behind the widest."""
    unit = max(float(np.quantile(np.abs(margins), 0.75)), 1e-9)
    return np.asarray(np.arcsinh(2 * margins / unit) / np.arcsinh(2))


@dataclass(frozen=True)
class Calibration:
    slope: float
    shift: float
    bend: float
    hit_rate: float  # the share of the recent picks on which the model was wrong
    outcomes: int

    @classmethod
    def fit(cls, outcomes: Sequence[Outcome], labels: int, terms: Terms) -> Self:
        known = [
            (one.margin, one.labels, terms.is_wrong(one.error)) for one in outcomes if one.margin is not None
        ]
        margins, then, wrong = np.array(known, dtype=float).reshape(-1, 3).T
        recency = np.minimum((then + 1) / (labels + 1), 1)
        X = np.column_stack(
            [-margins, np.ones(len(known)), -(margins.clip(0) ** 2), -margins * np.log(recency)]
        )
        fitted = _regress(X, wrong, recency, PRIOR, PRIOR_PRECISION)
        if fitted[0] < LEAST_SLOPE:  # held there, so that the other terms make up for it
            held = np.diag([1e6, *PRIOR_PRECISION.diagonal()[1:]])
            fitted = _regress(X, wrong, recency, np.r_[LEAST_SLOPE, PRIOR[1:]], held)
        hit_rate = (recency**2 @ wrong + 1) / (recency @ recency + 2)
        slope, shift, bend, _ = fitted.tolist()
        return cls(slope, shift, bend, float(hit_rate), len(known))

    def __call__(self, margins: Floats) -> Floats:
        if self.bend < 0:  # a wider margin never makes an error likelier
            margins = np.minimum(margins, -self.slope / (2 * self.bend))
        return np.asarray(expit(self.shift - self.slope * margins - self.bend * margins.clip(0) ** 2))


def _regress(X: Floats, wrong: Floats, weights: Floats, prior: Floats, precision: Floats) -> Floats:
    fitted = prior
    for _ in range(30):
        chances = expit(X @ fitted)
        gradient = X.T @ (weights * (chances - wrong)) + precision @ (fitted - prior)
        step = np.linalg.solve((X.T * weights * chances * (1 - chances)) @ X + precision, gradient)
        fitted = fitted - step / max(1.0, float(np.abs(step).max()))  # Newton can overshoot
    return fitted
