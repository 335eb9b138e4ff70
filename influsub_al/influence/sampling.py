"""Priority sampling (Duffield, Lund and Thorup): a few rows whose weighted sums stand for all rows'."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def smallest(keys: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The positions of the smallest keys, smallest first."""
    if count >= len(keys):
        return np.argsort(keys, kind="stable")
    # Sorting values and then comparing is several times faster than argpartition.
    within = np.flatnonzero(keys <= np.partition(keys, count)[count])
    return within[np.argsort(keys[within], kind="stable")[:count]]


def priority_sample(
    weights: NDArray[np.floating], draws: NDArray[np.floating], size: int
) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """At most `size` rows and their new weights, given one uniform draw per row. Heavy rows are all kept."""
    if size >= len(weights):
        return np.arange(len(weights)), weights
    keys = draws / weights
    *kept, first_left_out = smallest(keys, size + 1)
    rows = np.sort(kept)
    return rows, np.maximum(weights[rows], 1 / keys[first_left_out])
