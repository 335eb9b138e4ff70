"""The one test behind every accepted label. docs/finishing.md has its proof.

Draw t takes one row from a population in which m[t] of the frozen labels are wrong. No row's chance is
under floor[t], and the row that came had the chance floor[t] / weight[t]. For any stake s below 1,

    (1 - s * weight[t] * wrong[t]) / (1 - s * floor[t] * m[t])

has mean 1, wherever the errors lie. So the product over the draws reaches 1 / risk with chance at most risk.
It grows with every m[t], so it can be taken at the smallest m[t] that a broken promise would need.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from influsub_al.influence.losses import Floats

LEVEL = 0.9
# The best stake depends on how few the errors turn out to be, so the test takes the mean over several.
STAKES = np.array([0.45, 0.7, 0.85, 0.95])
FIRST_SHARE = 0.8


def risk_of(number: int) -> float:
    """The risk that a project's nth check may take. All of them together stay within 1 - LEVEL."""
    share = FIRST_SHARE if number == 1 else (1 - FIRST_SHARE) / ((number - 1) * number)
    return (1 - LEVEL) * share


def log_winnings(floors: Floats, weights: Floats, wrong: NDArray[np.bool_], errors: Floats) -> Floats:
    """The log of the product after 0, 1, 2... draws, for each stake: (draws + 1, stakes)."""
    expected = np.clip(floors * errors, 0, 1)
    steps = np.log1p(-np.outer(weights * wrong, STAKES)) - np.log1p(-np.outer(expected, STAKES))
    return np.vstack([np.zeros(len(STAKES)), steps.cumsum(axis=0)])


def is_enough(winnings: Floats, risk: float) -> bool:
    """After any number of draws will do, so draws that nobody has reached yet hold nothing up."""
    return bool(logsumexp(winnings, axis=1).max() >= np.log(len(STAKES) / risk))
