"""Kernel ridge heads that take their geometry from the unlabelled pool."""

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.extmath import row_norms, safe_sparse_dot
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from influsub_al.influence.hessian import row_blocks
from influsub_al.influence.kernels import matern
from influsub_al.models.pool_geometry import GUESSED_ROWS, Floats, PoolGeometry, column_variances
from influsub_al.rows.containers import Rows, stack_rows

# Saved models predict with these two, so changing either needs a migration.
WIDTH = 2.0  # of the Matérn kernel, squared, in units of the pool's variance
LINEAR_SHARE = 0.15

RELEVANCE = 3.0  # how far a column that tracks the labels is stretched
SMOOTHING = 0.25  # how far a labelled row moves towards its neighbours
SMOOTHING_FADE = 1000  # labels at which the smoothing has halved
CLASS_PENALTIES = (0.05, 0.15, 0.5)
SELF_TRAINING_LABELS = 1200  # beyond these it adds more time than accuracy
FEWEST_UNLABELLED = 20
GUESSES_WORTH = 140  # labels, all together
GUESS_SHARPNESS, GUESS_SHARPNESS_GROWTH = 7.0, 0.7  # scores lie closer together the more classes there are
NUMBER_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
PENALTY_HANDICAP = 0.017  # picked rows are the hard ones, so they look noisier than the pool is
MAX_CENTRES = 3000
TUNING_ROWS = 600
_SCALE_ROWS = 500


class _KernelHead(BaseEstimator):  # type: ignore[misc]
    """Least squares with a Matérn plus linear kernel. Its centres are labelled rows or made-up points."""

    def __init__(self, pool: Rows = None) -> None:
        self.pool = pool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _start(self, X: Rows, y: Any, **options: bool) -> tuple[Rows, Any, PoolGeometry]:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32, **options)
        pool = X if self.pool is None else self.pool
        pool = pool if isinstance(pool, PoolGeometry) else PoolGeometry.of(pool)
        if pool.sample.shape[1] != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the pool has {pool.sample.shape[1]}.")
        self.centre_, self.emphasis_ = pool.centre, pool.emphasis
        return self._like_the_pool(X), y, pool

    def _like_the_pool(self, X: Rows) -> Rows:
        if self.centre_ is None:
            return sp.csr_matrix(X, dtype=np.float32)
        return X.toarray() if sp.issparse(X) else X

    def _fit(
        self, X: Rows, moved: Rows, targets: Floats, pool: PoolGeometry, penalties: tuple[float, ...]
    ) -> tuple[float, Floats, Floats]:
        """Fits the targets at `moved`, on centres at X.

        Returns the best penalty, some rows' targets and their leave-one-out predictions.
        """
        self.mean_ = targets.mean(axis=0)
        targets = targets - self.mean_
        stretch = _relevance(moved, targets)
        variance = float(column_variances(self._turn(pool.sample[:_SCALE_ROWS])) @ stretch**2)
        self.stretch_ = stretch / np.float32(variance**0.5 or 1)
        rows = self._embed(moved)
        order = np.random.default_rng(0).permutation(len(targets))
        tuning = order[:TUNING_ROWS]
        penalty, held_out = _leave_one_out(_kernel(rows[tuning], rows[tuning]), targets[tuning], penalties)
        self.centres_ = self._embed(X[order[:MAX_CENTRES]])
        if len(targets) > MAX_CENTRES:
            self.weights_ = _solve_on_centres(rows, self.centres_, targets, np.ones(len(targets)), penalty)
        else:
            gram = _kernel(rows[order], self.centres_) + penalty * np.eye(len(targets))
            self.weights_ = np.linalg.solve(gram, targets[order]).astype(np.float32)
        return penalty, targets[tuning] + self.mean_, held_out + self.mean_

    def _turn(self, X: Rows) -> Rows:
        X = X if self.centre_ is None else X - self.centre_
        return X if self.emphasis_ is None else X @ self.emphasis_

    def _embed(self, X: Rows) -> Rows:
        X = self._turn(X)
        return X @ sp.diags(self.stretch_) if sp.issparse(X) else X * self.stretch_

    def _scores(self, X: Rows) -> Floats:
        check_is_fitted(self, "weights_")
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float32, np.float64], reset=False)
        return self._checked_scores(self._like_the_pool(X))

    def _checked_scores(self, X: Rows) -> Floats:
        blocks = (self._embed(X[rows]) for rows in row_blocks(X.shape[0], len(self.weights_)))
        return np.asarray(np.vstack([_kernel(b, self.centres_) @ self.weights_ for b in blocks]) + self.mean_)


class KernelRegressor(RegressorMixin, _KernelHead):  # type: ignore[misc]
    """The default model for numbers. `pool` holds the features of all rows, labelled or not."""

    def fit(self, X: Rows, y: Any) -> Self:
        X, y, pool = self._start(X, y, y_numeric=True)
        self._fit(X, X, np.asarray(y, float).reshape(-1, 1), pool, NUMBER_PENALTIES)
        return self

    def predict(self, X: Rows) -> Floats:
        return self._scores(X)[:, 0]


class KernelClassifier(ClassifierMixin, _KernelHead):  # type: ignore[misc]
    """The default model for classes. `pool` holds the features of all rows, labelled or not.

    `y` is one class a row, or a 0/1 matrix of labels. Probabilities are calibrated by leave-one-out.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Rows, y: Any) -> Self:
        X, y, pool = self._start(X, y, multi_output=True)
        targets = self._targets(y.toarray() if sp.issparse(y) else y)
        # A few last unlabelled rows teach little, and could be worked out from what they did teach.
        uses_pool = pool.sample.shape[0] >= len(targets) + FEWEST_UNLABELLED and not sp.issparse(X)
        # A label speaks for its neighbourhood, the more so while labels are few.
        moved = pool.smoothed(X, SMOOTHING / (1 + len(targets) / SMOOTHING_FADE)) if uses_pool else X
        # A moved row tells of its neighbours, so it may be a centre only of a fit that is then replaced.
        refits = uses_pool and len(targets) <= SELF_TRAINING_LABELS
        penalty, true, held_out = self._fit(moved if refits else X, moved, targets, pool, CLASS_PENALTIES)
        if refits:
            self._self_train(X, moved, targets, pool, penalty)
        self.sharpness_ = max(np.geomspace(2, 40, 14), key=lambda s: self._likelihood(s, true, held_out))
        return self

    def _targets(self, y: NDArray[Any]) -> Floats:
        with warnings.catch_warnings(action="ignore"):  # a first batch may well have a class for each row
            check_classification_targets(y)
        is_binary = y.ndim == 2 and bool(np.isin(y, (0, 1)).all())
        self.multilabel_ = is_binary and y.shape[1] > 1
        if self.multilabel_:
            self.classes_ = np.arange(y.shape[1])
            return y.astype(np.float32)
        self.classes_, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("A classifier needs two classes, but the labels hold one class")
        return np.equal.outer(codes, np.arange(len(self.classes_))).astype(np.float32)

    def _self_train(self, X: Rows, moved: Rows, targets: Floats, pool: PoolGeometry, penalty: float) -> None:
        """Fits again, now also to pool rows, each with the class that its neighbourhood seems to have."""
        worth = np.ones(len(targets))
        if not self.multilabel_:
            sharpness = GUESS_SHARPNESS * len(self.classes_) ** GUESS_SHARPNESS_GROWTH
            guesses = softmax(sharpness * self._checked_scores(pool.neighbourhoods), axis=1)
            moved, targets = np.vstack([moved, pool.sample[: len(guesses)]]), np.vstack([targets, guesses])
            worth = np.append(worth, np.full(len(guesses), GUESSES_WORTH / GUESSED_ROWS))
        self.centres_ = self._embed(stack_rows([X, pool.landmarks]))
        rows = self._embed(moved)
        self.weights_ = _solve_on_centres(rows, self.centres_, targets - self.mean_, worth, penalty)

    def _likelihood(self, sharpness: float, true: Floats, scores: Floats) -> float:
        prior = -2 * np.log(sharpness / 5) ** 2  # a few labels cannot calibrate
        if self.multilabel_:
            return float(log_expit(2 * sharpness * (scores - 0.5) * (2 * true - 1)).sum() + prior)
        return float((log_softmax(sharpness * scores, axis=1) * true).sum() + prior)

    def decision_function(self, X: Rows) -> Floats:
        """Logits: (rows,) for two classes."""
        scores = self._scores(X)
        if self.multilabel_:
            return 2 * float(self.sharpness_) * (scores - 0.5)
        return float(self.sharpness_) * (scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict_proba(self, X: Rows) -> Floats:
        logits = self.decision_function(X).astype(np.float64)
        if logits.ndim == 1:
            return np.asarray(expit(np.column_stack([-logits, logits])))
        return np.asarray(expit(logits) if self.multilabel_ else softmax(logits, axis=1))

    def predict(self, X: Rows) -> NDArray[Any]:
        scores = self._scores(X)
        return (
            (scores > 0.5).astype(int)
            if self.multilabel_
            else np.asarray(self.classes_[scores.argmax(axis=1)])
        )


def _kernel(a: Rows, b: Rows) -> Floats:
    dots = safe_sparse_dot(a, b.T, dense_output=True)
    kernel = matern(dots, row_norms(a, squared=True), row_norms(b, squared=True), WIDTH)
    dots *= LINEAR_SHARE
    kernel += dots
    kernel += 1
    return kernel


def _relevance(X: Rows, centred_targets: Floats) -> NDArray[np.float32]:
    """A factor per column that grows with its squared correlation with the targets."""
    correlation = np.square(X.T @ centred_targets) @ (1 / np.maximum(centred_targets.var(axis=0), 1e-12))
    variances = column_variances(X)
    varied = variances > 1e-9 * variances.max()
    correlation = np.where(varied, correlation / np.where(varied, variances, 1), 0)
    typical = correlation.sum() / max(varied.sum(), 1) or 1.0
    return np.asarray(np.sqrt(1 + RELEVANCE * correlation / typical), np.float32)


def _leave_one_out(gram: Floats, targets: Floats, penalties: tuple[float, ...]) -> tuple[float, Floats]:
    """The penalty with the least leave-one-out error, and its predictions."""
    errors = []
    for penalty in penalties:
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
        errors.append(inverse @ targets / inverse.diagonal()[:, None])
    best = int(np.argmin(np.square(errors).sum(axis=(1, 2)) * np.power(penalties, PENALTY_HANDICAP)))
    return penalties[best], targets - errors[best]


def _solve_on_centres(rows: Rows, centres: Rows, targets: Floats, worth: Floats, penalty: float) -> Floats:
    """Weights on fewer centres than there are rows. Each row still counts, by its `worth` (Nyström)."""
    count, roots = centres.shape[0], np.sqrt(worth)[:, None]
    normal = penalty * (_kernel(centres, centres) + 1e-4 * np.eye(count))
    right = np.zeros((count, targets.shape[1]))
    for start in range(0, len(targets), MAX_CENTRES):
        some = slice(start, start + MAX_CENTRES)
        block = _kernel(rows[some], centres) * roots[some]
        normal += block.T @ block
        right += block.T @ (targets[some] * roots[some])
    return np.linalg.solve(normal, right).astype(np.float32)
