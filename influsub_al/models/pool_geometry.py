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
from influsub_al.rows.containers import Positions, Rows, count_rows, take_rows

Floats = NDArray[np.floating]

POOL_ROWS, SPARSE_POOL_ROWS = 12_000, 2_000
NEIGHBOURS = 10
EMPHASIS = 0.22  # the power of its variance by which each principal direction is stretched
EMPHASISED_WIDTHS = range(50, 1500)  # with few columns, the weak directions are not noise
GUESSED_ROWS = 1200
GUESS_SMOOTHING = 0.5
LANDMARKS, LANDMARK_SPREAD = 400, 0.7
MAX_REACH = 4.0  # standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class PoolGeometry:
    """A saved model holds `centre`, `emphasis` and `landmarks`, so no row can be worked out from those.

    Sparse rows get none of them, as a centre would fill them.
    """

    sample: Rows
    centre: Floats | None = None
    emphasis: Floats | None = None
    landmarks: Floats | None = None  # made-up points that are spread as the pool is

    @classmethod
    def of(cls, pool: Rows, among: Positions | None = None) -> Self:
        """`among` limits the pool to some of its rows, without a copy of them all."""
        rng = np.random.default_rng(0)
        chosen = rng.permutation(count_rows(pool) if among is None else among)[:POOL_ROWS]
        sample = check_array(
            take_rows(pool, chosen), accept_sparse="csr", dtype=np.float32, input_name="pool"
        )
        if sp.issparse(sample):
            return cls(sample[:SPARSE_POOL_ROWS])
        count, width = sample.shape
        mean = sample.mean(axis=0, dtype=np.float64)
        reach = np.maximum(sample.max(axis=0) - mean, mean - sample.min(axis=0))
        centre = (_octave(reach) * _coarse(mean / _octave(reach), count)).astype(np.float32)
        # One far outlier would make the rounding coarser than all else in its column.
        reach = _octave(np.minimum(reach, MAX_REACH * sample.std(axis=0)))
        unit = ((sample - centre) / reach.astype(np.float32)).clip(-1.5, 1.5)
        draws = LANDMARK_SPREAD * rng.normal(size=(LANDMARKS, width))
        if width >= EMPHASISED_WIDTHS.stop:
            deviations = reach * np.sqrt(_coarse(unit.var(axis=0), count))
            return cls(sample, centre, None, (centre + draws * deviations).astype(np.float32))
        variances, axes = np.linalg.eigh(np.outer(reach, reach) * _coarse(unit.T @ unit / count, count))
        variances, emphasis = variances.clip(0), None
        if width in EMPHASISED_WIDTHS:
            stretch = (variances + 0.3 * variances.mean() + 1e-12) ** EMPHASIS
            emphasis = ((axes * stretch) @ axes.T).astype(np.float32)
        landmarks = centre + (draws @ axes * np.sqrt(variances)) @ axes.T
        return cls(sample, centre, emphasis, landmarks.astype(np.float32))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # nothing writes to it, so clones of a model can share it

    @cached_property
    def neighbourhoods(self) -> Rows:
        """The sample's first rows, each moved towards its neighbours."""
        return self.smoothed(self.sample[:GUESSED_ROWS], GUESS_SMOOTHING)

    def smoothed(self, X: Rows, share: float) -> Rows:
        """Rows moved this share of the way to the mean of their nearest pool rows."""
        count, half_norms = min(NEIGHBOURS, len(self.sample) // 50 + 1), row_norms(self.sample, True) / 2
        means = []
        for rows in row_blocks(len(X), len(self.sample)):
            nearest = np.argpartition(half_norms - X[rows] @ self.sample.T, count - 1, axis=1)[:, :count]
            means.append(self.sample[nearest].mean(axis=1))
        return X + share * (np.vstack(means) - X)


def _octave(sizes: Floats) -> Floats:
    return np.asarray(np.exp2(np.round(np.log2(np.maximum(sizes, 1e-20)))))


def _coarse(moments: Floats, count: int) -> Floats:
    """Means over `count` rows of terms up to about 1, rounded by more than any one row adds to them.

    Exact ones give a row away if it alone has some column, or if nearly all the others are labelled.
    """
    return np.asarray(np.round(moments * (count / 4)) * (4 / count))


def column_variances(X: Rows) -> Floats:
    if not sp.issparse(X):
        return np.asarray(X.var(axis=0))
    return np.asarray(np.maximum(X.power(2).mean(axis=0) - np.square(X.mean(axis=0)), 0)).ravel()
