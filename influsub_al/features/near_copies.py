"""Finds texts that say the same as an earlier one, in nearly the same words."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import euclidean_distances

from influsub_al.features.matrix import Features

NEAR = 0.2  # of the typical squared distance: for sentence embeddings, a cosine of about 0.85


def near_copies(rows: Features, sample: Features) -> NDArray[np.bool_]:
    """True for each row that lies near an earlier one that is not itself a copy. `sample` sets the scale."""
    limit = NEAR * euclidean_distances(sample, squared=True).mean()
    near = euclidean_distances(rows, squared=True) < limit
    copies = np.zeros(len(near), dtype=bool)
    for row in range(len(near)):
        copies[row] = (near[row, :row] & ~copies[:row]).any()
    return copies
