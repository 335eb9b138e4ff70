"""What the unlabelled rows tell a head: their centre, their main directions, and each row's neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from influsub_al.influence.hessian import row_blocks
from influsub_al.rows.containers import Positions, Rows

Floats = NDArray[np.floating]

POOL_ROWS, SPARSE_POOL_ROWS = 12_000, 2_000
NEIGHBOURS = 10
EMPHASIS = 0.22  # the power of its variance by which each principal direction is stretched
EMPHASISED_WIDTHS = range(50, 1500)  # with few columns, the weak directions are not noise
GUESSED_ROWS = 1200
GUESS_SMOOTHING = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class PoolGeometry:
    """What the unlabelled rows tell. Sparse rows get no centre, as that would fill them."""

    sample: Rows
    centre: Floats | None
    emphasis: Floats | None

    @classmethod
    def of(cls, pool: Rows, among: Positions | None = None) -> Self:
        """`among` limits the pool to some of its rows, without a copy of them all."""
        chosen = np.random.default_rng(0).permutation(pool.shape[0] if among is None else among)[:POOL_ROWS]
        sample = check_array(pool[chosen], accept_sparse="csr", dtype=np.float32, input_name="pool")
        if sp.issparse(sample):
            return cls(sample[:SPARSE_POOL_ROWS], None, None)
        centre, emphasis = sample.mean(axis=0), None
        if sample.shape[1] in EMPHASISED_WIDTHS:
            centred = sample - centre
            variances, axes = np.linalg.eigh(centred.T @ centred)
            emphasis = (axes * (variances + 0.3 * variances.mean() + 1e-12) ** EMPHASIS) @ axes.T
        return cls(sample, centre, emphasis)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # nothing writes to it, so clones of a model can share it

    @cached_property
    def neighbourhoods(self) -> Rows:
        """The sample's first rows, each moved towards its neighbours."""
        return self.smoothed(self.sample[:GUESSED_ROWS], GUESS_SMOOTHING)

    def smoothed(self, X: Rows, share: float) -> Rows:
        """Rows moved this share of the way to the mean of their nearest pool rows."""
        if sp.issparse(X):
            return X
        count, half_norms = min(NEIGHBOURS, len(self.sample) // 50 + 1), row_norms(self.sample, True) / 2
        means = []
        for rows in row_blocks(len(X), len(self.sample)):
            nearest = np.argpartition(half_norms - X[rows] @ self.sample.T, count - 1, axis=1)[:, :count]
            means.append(self.sample[nearest].mean(axis=1))
        return X + share * (np.vstack(means) - X)

    def turn(self, X: Rows) -> Rows:
        X = X if self.centre is None else X - self.centre
        return X if self.emphasis is None else X @ self.emphasis


def column_variances(X: Rows) -> Floats:
    if not sp.issparse(X):
        return np.asarray(X.var(axis=0))
    return np.asarray(np.maximum(X.power(2).mean(axis=0) - np.square(X.mean(axis=0)), 0)).ravel()
