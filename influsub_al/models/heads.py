"""Kernel ridge heads that take their geometry from the unlabelled pool."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from influsub_al.influence.greedy import Array
from influsub_al.influence.hessian import row_blocks
from influsub_al.models import ridge
from influsub_al.models.pool_geometry import GUESSED_ROWS, PoolGeometry, column_variances
from influsub_al.models.priors import Prior, evened
from influsub_al.rows.containers import Positions, Rows, stack_rows

RELEVANCE = 3.0  # how far a column that tracks the labels is stretched
SMOOTHING = 0.25  # how far a labelled row moves towards its neighbours
SMOOTHING_FADE = 1000  # labels at which the smoothing has halved
CLASS_PENALTIES = (0.05, 0.15, 0.5)
SELF_TRAINING_LABELS = 1200  # beyond these it adds more time than accuracy
FEWEST_UNLABELLED = 20
GUESSES_WORTH = 140  # labels, all together
GUESS_SHARPNESS, GUESS_SHARPNESS_GROWTH = 7.0, 0.7  # scores lie closer together the more classes there are
PROTOTYPE_WORTH, PROTOTYPES_WORTH = 2.0, 100.0  # labels: each at least, and all together at least
REGROUPED_ROWS, REGROUPING_SHARPNESS, REGROUP_EVENING = 4000, 0.3, 0.75
NUMBER_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
EXACT_ROWS, MAX_CENTRES = 4000, 3000  # beyond the first, only some rows are centres
TUNING_ROWS, VIEW_TUNING_ROWS, TESTED_ROWS = 600, 400, 1000
_SCALE_ROWS = 500


class Lessons(NamedTuple):
    """What a head learns from: the `labelled` rows, and then any made-up ones."""

    rows: Rows
    targets: Array
    worth: Array  # in labels
    labelled: int

    @classmethod
    def of(cls, rows: Rows, targets: Array) -> Self:
        return cls(rows, targets, np.ones(len(targets)), len(targets))

    def plus(self, rows: Rows, targets: Array, worth: Array | float) -> "Lessons":
        worths = np.append(self.worth, np.broadcast_to(worth, len(targets)))
        return Lessons(
            stack_rows([self.rows, rows]), np.vstack([self.targets, targets]), worths, self.labelled
        )

    def first(self, count: int) -> "Lessons":
        """At most `count` labelled rows, and as many made-up ones."""
        labelled = min(count, self.labelled)
        kept = np.r_[:labelled, self.labelled : min(self.labelled + count, len(self.targets))]
        return Lessons(self.rows[kept], self.targets[kept], self.worth[kept], labelled)


class HeldOut(NamedTuple):
    """For some training rows, the output of a model that has not seen that row."""

    positions: Positions
    outputs: Array


class _KernelHead(BaseEstimator):  # type: ignore[misc]
    """Least squares with a Matérn plus linear kernel. Its centres are labelled rows or made-up points."""

    pool: Rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _start(self, X: Rows, y: Any, **options: Any) -> tuple[Rows, Any, Positions, PoolGeometry]:
        """The rows come back shuffled, so that the first ones are a fair sample."""
        if getattr(self, "prior", None) and not len(y):
            X = validate_data(self, X, dtype=np.float32, ensure_min_samples=0)
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32, **options)
        pool = X if self.pool is None else self.pool
        pool = pool if isinstance(pool, PoolGeometry) else PoolGeometry.of(pool)
        if pool.sample.shape[1] != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the pool has {pool.sample.shape[1]}.")
        self.centre_, self.emphasis_ = pool.centre, pool.emphasis
        order = np.random.default_rng(0).permutation(X.shape[0])
        return self._like_the_pool(X)[order], y[order], order, pool

    def _like_the_pool(self, X: Rows) -> Rows:
        if self.centre_ is None:
            return sp.csr_matrix(X, dtype=np.float32)
        return X.toarray() if sp.issparse(X) else X

    def _tune(self, lessons: Lessons, pool: PoolGeometry, penalties: tuple[float, ...]) -> float:
        """Sets how far each feature is stretched, and returns the best penalty."""
        mean, variances = (
            lessons.targets.mean(axis=0),
            column_variances(self._turn(pool.sample[:_SCALE_ROWS])),
        )
        stretch = _relevance(lessons.rows, lessons.targets - mean)
        if pool.views is not None and pool.views.any():
            stretch *= self._weigh_views(lessons.first(VIEW_TUNING_ROWS), pool.views, variances)
        self.stretch_ = stretch / np.float32(float(variances @ stretch**2) ** 0.5 or 1)
        some = lessons.first(TUNING_ROWS)
        rows = self._embed(some.rows)
        return ridge.best_penalty(
            ridge.kernel(rows, rows), some.targets - mean, some.worth, some.labelled, penalties
        )

    def _weigh_views(self, lessons: Lessons, views: NDArray[np.intp], variances: Array) -> Array:
        """A factor for each feature. It goes by unstretched rows, which know nothing of a left-out label."""
        totals, rows = np.bincount(views, variances) + 1e-12, self._turn(lessons.rows)
        parts = [rows[:, views == view] * np.float32(total**-0.5) for view, total in enumerate(totals)]
        centred = lessons.targets - lessons.targets.mean(axis=0)
        self.shares_ = ridge.view_shares(
            parts, totals / totals.sum(), centred, lessons.worth, lessons.labelled
        )
        return np.asarray(np.sqrt(self.shares_ / totals)[views], np.float32)

    def _solve(self, lessons: Lessons, penalty: float) -> Array:
        """Fits on the lessons' own rows as centres. Returns the first labelled rows' leave-one-out scores."""
        self.mean_ = lessons.targets.mean(axis=0)
        rows, targets = self._embed(lessons.rows), lessons.targets - self.mean_
        if lessons.labelled <= EXACT_ROWS:
            self.centres_ = rows
            self.weights_, errors = ridge.solve(ridge.kernel(rows, rows), targets, penalty / lessons.worth)
        else:
            self.centres_ = self._embed(lessons.first(MAX_CENTRES).rows)
            self.weights_, errors = ridge.solve_on_centres(
                rows, self.centres_, targets, lessons.worth, penalty, TESTED_ROWS
            )
        return (lessons.targets[: len(errors)] - errors)[: lessons.labelled]

    def _turn(self, X: Rows) -> Rows:
        X = X if self.centre_ is None else X - self.centre_
        return X if self.emphasis_ is None else X @ self.emphasis_

    def _embed(self, X: Rows) -> Rows:
        X = self._turn(X)
        return X @ sp.diags(self.stretch_) if sp.issparse(X) else X * self.stretch_

    def _scores(self, X: Rows) -> Array:
        check_is_fitted(self, "weights_")
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float32, np.float64], reset=False)
        return self._checked_scores(self._like_the_pool(X))

    def _checked_scores(self, X: Rows) -> Array:
        blocks = (self._embed(X[rows]) for rows in row_blocks(X.shape[0], len(self.weights_)))
        scores = np.vstack([ridge.kernel(block, self.centres_) @ self.weights_ for block in blocks])
        return np.asarray(scores + self.mean_)


class KernelRegressor(RegressorMixin, _KernelHead):  # type: ignore[misc]
    """The default model for numbers. `pool` holds the features of all rows, labelled or not."""

    def __init__(self, pool: Rows = None) -> None:
        self.pool = pool

    def fit(self, X: Rows, y: Any) -> Self:
        X, y, order, pool = self._start(X, y, y_numeric=True)
        lessons = Lessons.of(X, np.asarray(y, float).reshape(-1, 1))
        scores = self._solve(lessons, self._tune(lessons, pool, NUMBER_PENALTIES))
        self.held_out_ = HeldOut(order[: len(scores)], scores[:, 0])
        return self

    def predict(self, X: Rows) -> Array:
        return self._scores(X)[:, 0]


class KernelClassifier(ClassifierMixin, _KernelHead):  # type: ignore[misc]
    """The default model for classes. `pool` holds the features of all rows, labelled or not.

    `y` is one class a row, or a 0/1 matrix of labels. Probabilities are calibrated by leave-one-out.
    `prior` is set by a `Labeller`. With one, the model knows every class, and needs no label.
    """

    def __init__(self, pool: Rows = None, prior: Prior | None = None) -> None:
        self.pool = pool
        self.prior = prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Rows, y: Any) -> Self:
        X, y, order, pool = self._start(X, y, multi_output=True)
        targets = self._targets(y.toarray() if sp.issparse(y) else y)
        count = len(targets)
        # A few last unlabelled rows teach little, and could be worked out from what they did teach.
        uses_pool = count + FEWEST_UNLABELLED <= pool.sample.shape[0] and count <= SELF_TRAINING_LABELS
        uses_pool &= not sp.issparse(X)
        # A label speaks for its neighbourhood, the more so while labels are few. A moved row tells of its
        # neighbours, so it may be a centre only of a fit that is then replaced.
        moved = pool.smoothed(X, SMOOTHING / (1 + count / SMOOTHING_FADE)) if uses_pool and count else X
        labelled = Lessons.of(moved, targets)
        lessons = self._with_prototypes(labelled, X, pool)
        penalty = self._tune(lessons, pool, CLASS_PENALTIES)
        held_out = self._solve(lessons, penalty)
        if uses_pool and self.prior and count and not self.multilabel_:
            lessons = self._regrouped(labelled, pool)
            self._solve(lessons, penalty)
        if uses_pool:
            self._self_train(X, lessons, pool, penalty)
        self._calibrate(targets[: len(held_out)], held_out)
        self.held_out_ = HeldOut(order[: len(held_out)], self._logits(held_out))
        self.prototypes_ = lessons.rows[count:], lessons.targets[count:]
        self._rule_out_absent(targets, pool)
        return self

    def _targets(self, y: NDArray[Any]) -> Array:
        with warnings.catch_warnings(action="ignore"):  # a first batch may well have a class for each row
            if len(y):
                check_classification_targets(y)
        is_binary = y.ndim == 2 and bool(np.isin(y, (0, 1)).all())
        self.multilabel_ = is_binary and y.shape[1] > 1
        if self.multilabel_:
            self.classes_ = np.arange(y.shape[1])
            return y.astype(np.float32)
        y = column_or_1d(y, warn=True)
        self.classes_ = np.unique(y) if self.prior is None else self.prior.classes
        if len(self.classes_) < 2:
            raise ValueError("A classifier needs two classes, but the labels hold one class")
        return np.equal.outer(y.astype(self.classes_.dtype), self.classes_).astype(np.float32)

    def _with_prototypes(self, lessons: Lessons, X: Rows, pool: PoolGeometry) -> Lessons:
        targets, one_hot = lessons.targets, np.eye(len(self.classes_), dtype=np.float32)
        self.trust_ = {}
        for source in self.prior.sources if self.prior else ():
            trust = self.trust_[source.source] = source.trust(pool, X, targets)
            if trust:
                lessons = lessons.plus(source.points, one_hot[source.places], trust * self._prototype_worth)
        return lessons

    @property
    def _prototype_worth(self) -> float:
        return max(PROTOTYPE_WORTH, PROTOTYPES_WORTH / len(self.classes_))

    def _regrouped(self, labelled: Lessons, pool: PoolGeometry) -> Lessons:
        """New prototypes, from the rows that the model now gives each class. So the labels correct a name."""
        assert self.prior is not None
        rows, starts = pool.sample[:REGROUPED_ROWS], np.tile(pool.centre, (len(self.classes_), 1))  # type: ignore[arg-type]
        for source in self.prior.sources:
            if self.trust_[source.source]:
                starts[source.places] = source.points
        scores = REGROUPING_SHARPNESS * self._guess_sharpness * self._checked_scores(rows)
        trust = max(self.trust_.values())
        points = pool.moved(starts, rows, evened(scores, REGROUP_EVENING * trust))
        worth = self._prototype_worth * np.where(labelled.targets.any(axis=0), 1, trust)
        placed = (points != pool.centre).any(axis=1) & (worth > 0)
        return labelled.plus(points[placed], np.eye(len(points), dtype=np.float32)[placed], worth[placed])

    @property
    def _guess_sharpness(self) -> float:
        return float(GUESS_SHARPNESS * len(self.classes_) ** GUESS_SHARPNESS_GROWTH)

    def _self_train(self, X: Rows, lessons: Lessons, pool: PoolGeometry, penalty: float) -> None:
        """Fits again, now also to pool rows, each with the class that its neighbourhood seems to have."""
        centres = stack_rows([X, lessons.rows[lessons.labelled :], pool.landmarks])
        if not self.multilabel_:
            guesses = softmax(self._guess_sharpness * self._checked_scores(pool.neighbourhoods), axis=1)
            lessons = lessons.plus(pool.sample[: len(guesses)], guesses, GUESSES_WORTH / GUESSED_ROWS)
        self.centres_ = self._embed(centres)
        self.weights_, _ = ridge.solve_on_centres(
            self._embed(lessons.rows), self.centres_, lessons.targets - self.mean_, lessons.worth, penalty
        )

    def _calibrate(self, true: Array, scores: Array) -> None:
        usual = 5.0 if self.multilabel_ else 3 + 2 * np.log(len(self.classes_))

        def loss(growth: float) -> float:
            self.sharpness_ = float(usual * np.exp(growth))
            logits = self._logits(scores.astype(np.float64))
            fit = (
                log_expit(logits * (2 * true - 1)) if self.multilabel_ else log_softmax(logits, axis=1) * true
            )
            return float(4 * growth**2 - fit.sum())  # a few labels cannot calibrate

        loss(
            minimize_scalar(loss, bounds=(-1, 2), method="bounded", options={"xatol": 1e-3}).x
            if len(true)
            else 0
        )

    def _rule_out_absent(self, targets: Array, pool: PoolGeometry) -> None:
        """A class that no label has, and that no row is given, grows less likely with each label."""
        if self.prior and (absent := np.asarray(~targets.any(axis=0))).any():
            scores = self._checked_scores(pool.sample[:GUESSED_ROWS])
            absent[np.nonzero(scores > 0.5)[1] if self.multilabel_ else scores.argmax(axis=1)] = False
            self.mean_ = self.mean_ - absent * np.float32(
                np.log1p(len(targets) / len(absent)) / self.sharpness_
            )

    def _logits(self, scores: Array) -> Array:
        return float(self.sharpness_) * (2 * (scores - 0.5) if self.multilabel_ else scores)

    def decision_function(self, X: Rows) -> Array:
        """Logits: (rows,) for two classes."""
        logits = self._logits(self._scores(X))
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 and not self.multilabel_ else logits

    def predict_proba(self, X: Rows) -> Array:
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


def _relevance(X: Rows, centred_targets: Array) -> NDArray[np.float32]:
    """A factor per column that grows with its squared correlation with the targets."""
    correlation = np.square(X.T @ centred_targets) @ (1 / np.maximum(centred_targets.var(axis=0), 1e-12))
    variances = column_variances(X)
    varied = variances > 1e-9 * variances.max()
    correlation = np.where(varied, correlation / np.where(varied, variances, 1), 0)
    typical = correlation.sum() / max(varied.sum(), 1) or 1.0
    return np.asarray(np.sqrt(1 + RELEVANCE * correlation / typical), np.float32)
