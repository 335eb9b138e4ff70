"""What the unlabelled rows tell a head: their centre, their main directions, and each row's neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from influsub_al.influence.greedy import Array
from influsub_al.influence.hessian import row_blocks
from influsub_al.rows.containers import Positions, Rows, count_rows, take_rows

POOL_ROWS, SPARSE_POOL_ROWS = 12_000, 2_000
NEIGHBOURS = 10
EMPHASIS = 0.22  # the power of its variance by which each principal direction is stretched
EMPHASISED_WIDTHS = range(50, 1500)  # with few columns, the weak directions are not noise
GUESSED_ROWS = 1200
GUESS_SMOOTHING = 0.5
LANDMARKS, LANDMARK_SPREAD = (200, 400), 0.7  # one for each column, within these bounds
MAX_REACH = 4.0  # standard deviations
FEWEST_PULLING = 5  # rows
PULL, PULL_STEP = 2.5, 6.0  # standard deviations: the most that one row adds to a sum, and the sum's rounding


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The centre and spread of some rows, rounded so that none of them can be worked out."""

    centre: NDArray[np.float32]
    reach: Array
    unit: Array  # the rows, from the centre, in units of `reach`

    @classmethod
    def of(cls, rows: Array) -> Self:
        mean = rows.mean(axis=0, dtype=np.float64)
        reach = np.maximum(rows.max(axis=0) - mean, mean - rows.min(axis=0))
        centre = (_octave(reach) * coarse(mean / _octave(reach), len(rows))).astype(np.float32)
        # One far outlier would make the rounding coarser than all else in its column.
        reach = _octave(np.minimum(reach, MAX_REACH * rows.std(axis=0)))
        return cls(centre, reach, ((rows - centre) / reach.astype(np.float32)).clip(-1.5, 1.5))

    def deviations(self) -> Array:
        return np.asarray(self.reach * np.sqrt(coarse(self.unit.var(axis=0), len(self.unit))))

    def principal(self) -> tuple[Array, Array]:
        """The variances along the principal axes, least first, and the axes as columns."""
        products = coarse(self.unit.T @ self.unit / len(self.unit), len(self.unit))
        variances, axes = np.linalg.eigh(np.outer(self.reach, self.reach) * products)
        return variances.clip(0), axes


@dataclass(frozen=True, eq=False, repr=False)
class PoolGeometry:
    """A saved model holds `centre`, `emphasis` and `landmarks`, so no row can be worked out from those.

    Sparse rows get none of them, as a centre would fill them.
    """

    sample: Rows
    centre: Array | None = None
    emphasis: Array | None = None
    landmarks: Array | None = None  # made-up points that are spread as the pool is
    views: NDArray[np.intp] | None = None  # for each feature, a number for the view that it is part of

    @classmethod
    def of(cls, pool: Rows, among: Positions | None = None, views: NDArray[np.intp] | None = None) -> Self:
        """`among` limits the pool to some of its rows, without a copy of them all."""
        rng = np.random.default_rng(0)
        chosen = rng.permutation(count_rows(pool) if among is None else among)[:POOL_ROWS]
        sample = check_array(
            take_rows(pool, chosen), accept_sparse="csr", dtype=np.float32, input_name="pool"
        )
        if sp.issparse(sample):
            return cls(sample[:SPARSE_POOL_ROWS], views=views)
        moments, width = Moments.of(sample), sample.shape[1]
        centre = moments.centre
        draws = LANDMARK_SPREAD * rng.normal(size=(np.clip(width, *LANDMARKS), width))
        if width >= EMPHASISED_WIDTHS.stop:
            return cls(
                sample, centre, None, (centre + draws * moments.deviations()).astype(np.float32), views
            )
        (variances, axes), emphasis = moments.principal(), None
        if width in EMPHASISED_WIDTHS:
            stretch = (variances + 0.3 * variances.mean() + 1e-12) ** EMPHASIS
            emphasis = ((axes * stretch) @ axes.T).astype(np.float32)
        landmarks = centre + (draws @ axes * np.sqrt(variances)) @ axes.T
        return cls(sample, centre, emphasis, landmarks.astype(np.float32), views)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # nothing writes to it, so clones of a model can share it

    @cached_property
    def neighbourhoods(self) -> Rows:
        """The sample's first rows, each moved towards its neighbours."""
        return self.smoothed(self.sample[:GUESSED_ROWS], GUESS_SMOOTHING)

    @cached_property
    def deviations(self) -> Array:
        return Moments.of(self.sample).deviations().astype(np.float32)

    def centred(self, rows: Array) -> Array:
        return rows if self.centre is None else rows - self.centre

    def moved(self, starts: Array, rows: Array, shares: Array) -> Array:
        """Each start moved to the mean of its share of the rows, in steps too coarse for one row to cause."""
        unit = self.deviations + np.float32(1e-20)
        counts, origins = shares.sum(axis=0)[:, None], self.centred(starts) / unit
        sums = shares.T @ (self.centred(rows) / unit).clip(-PULL, PULL) - counts * origins
        steps = np.round(sums / PULL_STEP) * (counts >= FEWEST_PULLING)
        # An exact count would show in the size of the steps.
        rough = np.exp2(np.round(4 * np.log2(counts + 1)) / 4)
        return np.asarray(starts + steps * PULL_STEP / rough * unit, np.float32)

    def smoothed(self, X: Rows, share: float) -> Rows:
        """Rows moved this share of the way to the mean of their nearest pool rows."""
        count, half_norms = min(NEIGHBOURS, len(self.sample) // 50 + 1), row_norms(self.sample, True) / 2
        means = []
        for rows in row_blocks(len(X), len(self.sample)):
            nearest = np.argpartition(half_norms - X[rows] @ self.sample.T, count - 1, axis=1)[:, :count]
            means.append(self.sample[nearest].mean(axis=1))
        return X + share * (np.vstack(means) - X)


def _octave(sizes: Array) -> Array:
    return np.asarray(np.exp2(np.round(np.log2(np.maximum(sizes, 1e-20)))))


def coarse(moments: Array, count: int) -> Array:
    """Means over `count` rows of terms up to about 1, rounded by more than any one row adds to them.

    Exact ones give a row away if it alone has some column, or if nearly all the others are labelled.
    """
    return np.asarray(np.round(moments * (count / 4)) * (4 / count))


def column_variances(X: Rows) -> Array:
    if not sp.issparse(X):
        return np.asarray(X.var(axis=0))
    return np.asarray(np.maximum(X.power(2).mean(axis=0) - np.square(X.mean(axis=0)), 0)).ravel()
