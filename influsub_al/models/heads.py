"""Kernel ridge heads that take their geometry from the unlabelled pool."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.extmath import row_norms, safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from influsub_al.influence.hessian import row_blocks
from influsub_al.influence.kernels import matern
from influsub_al.models.pool_geometry import GUESSED_ROWS, Floats, PoolGeometry, column_variances
from influsub_al.rows.containers import Rows

# Saved models predict with these two, so changing either needs a migration.
WIDTH = 2.0  # of the Matérn kernel, squared, in units of the pool's variance
LINEAR_SHARE = 0.15

RELEVANCE = 3.0  # how far a column that tracks the labels is stretched
SMOOTHING = 0.25  # how far a labelled row moves towards its neighbours
SMOOTHING_FADE = 1000  # labels at which the smoothing has halved
CLASS_PENALTIES = (0.05, 0.15, 0.5)
SELF_TRAINING_LABELS = 1200  # beyond these it adds more time than accuracy
GUESSED_CENTRES = 200
GUESSES_WORTH = 140  # labels, all together
GUESS_SHARPNESS, GUESS_SHARPNESS_GROWTH = 7.0, 0.7  # scores lie closer together the more classes there are
NUMBER_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
PENALTY_HANDICAP = 0.017  # picked rows are the hard ones, so they look noisier than the pool is
MAX_CENTRES = 3000
TUNING_ROWS = 600
_SCALE_ROWS = 500


class _KernelHead(BaseEstimator):  # type: ignore[misc]
    """Least squares with a Matérn plus linear kernel."""

    def __init__(self, pool: PoolGeometry) -> None:
        self.pool = pool

    def _rows(self, X: Rows, *, reset: bool) -> Rows:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=reset)
        return sp.csr_matrix(X) if self.pool.centre is None else X.toarray() if sp.issparse(X) else X

    def _fit(self, X: Rows, targets: Floats, penalties: tuple[float, ...]) -> tuple[float, Floats, Floats]:
        """Returns the best penalty, some rows' targets and their leave-one-out predictions."""
        self.mean_ = targets.mean(axis=0)
        targets = targets - self.mean_
        stretch = _relevance(X, targets)
        variance = float(column_variances(self.pool.turn(self.pool.sample[:_SCALE_ROWS])) @ stretch**2)
        self.stretch_ = stretch / np.float32(variance**0.5 or 1)
        rows = self._embed(X)
        order = np.random.default_rng(0).permutation(len(targets))
        tuning = order[:TUNING_ROWS]
        penalty, held_out = _leave_one_out(_kernel(rows[tuning], rows[tuning]), targets[tuning], penalties)
        self.centres_ = rows[order[:MAX_CENTRES]]
        if len(targets) > MAX_CENTRES:
            self.weights_ = _solve_on_centres(rows, self.centres_, targets, np.ones(len(targets)), penalty)
        else:
            gram = _kernel(self.centres_, self.centres_) + penalty * np.eye(len(targets))
            self.weights_ = np.linalg.solve(gram, targets[order]).astype(np.float32)
        return penalty, targets[tuning] + self.mean_, held_out + self.mean_

    def _embed(self, X: Rows) -> Rows:
        X = self.pool.turn(X)
        return X @ sp.diags(self.stretch_) if sp.issparse(X) else X * self.stretch_

    def _scores(self, X: Rows) -> Floats:
        check_is_fitted(self, "weights_")
        return self._checked_scores(self._rows(X, reset=False))

    def _checked_scores(self, X: Rows) -> Floats:
        blocks = (self._embed(X[rows]) for rows in row_blocks(X.shape[0], len(self.weights_)))
        return np.asarray(np.vstack([_kernel(b, self.centres_) @ self.weights_ for b in blocks]) + self.mean_)


class KernelRegressor(RegressorMixin, _KernelHead):  # type: ignore[misc]
    def fit(self, X: Rows, y: Any) -> Self:
        self._fit(self._rows(X, reset=True), np.asarray(y, float).reshape(-1, 1), NUMBER_PENALTIES)
        return self

    def predict(self, X: Rows) -> Floats:
        return self._scores(X)[:, 0]


class KernelClassifier(ClassifierMixin, _KernelHead):  # type: ignore[misc]
    """`y` is one class a row, or a 0/1 matrix of labels. Probabilities are calibrated by leave-one-out."""

    def fit(self, X: Rows, y: Any) -> Self:
        y = np.asarray(y)
        self.multilabel_ = y.ndim == 2
        self.classes_ = np.arange(y.shape[1]) if self.multilabel_ else np.unique(y)
        if len(self.classes_) < 2 and not self.multilabel_:
            raise ValueError("A classifier needs two classes, but the labels hold one class")
        targets = (y if self.multilabel_ else y[:, None] == self.classes_).astype(np.float32)
        # A label speaks for its neighbourhood, the more so while labels are few.
        X = self.pool.smoothed(self._rows(X, reset=True), SMOOTHING / (1 + len(y) / SMOOTHING_FADE))
        penalty, true, held_out = self._fit(X, targets, CLASS_PENALTIES)
        # On sparse words, guesses from a few labels do more harm than good.
        if not (self.multilabel_ or sp.issparse(X)) and len(y) <= SELF_TRAINING_LABELS:
            self._self_train(self._embed(X), targets, penalty)
        self.sharpness_ = max(np.geomspace(2, 40, 14), key=lambda s: self._likelihood(s, true, held_out))
        return self

    def _self_train(self, rows: Rows, targets: Floats, penalty: float) -> None:
        """Fits again, now also to pool rows, each with the classes that its neighbourhood seems to have."""
        sharpness = GUESS_SHARPNESS * len(self.classes_) ** GUESS_SHARPNESS_GROWTH
        guesses = softmax(sharpness * self._checked_scores(self.pool.neighbourhoods), axis=1)
        guessed = self._embed(self.pool.sample[: len(guesses)])
        self.centres_ = np.vstack([rows, guessed[:GUESSED_CENTRES]])
        worth = np.repeat([1, GUESSES_WORTH / GUESSED_ROWS], [len(targets), len(guesses)])
        rows, targets = np.vstack([rows, guessed]), np.vstack([targets, guesses]) - self.mean_
        self.weights_ = _solve_on_centres(rows, self.centres_, targets, worth, penalty)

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
