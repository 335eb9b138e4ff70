"""Any fitted estimator's predictions as one contested logit gap per row."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.linear_model._base import LinearClassifierMixin, LinearModel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, NuSVC

from influsub_al.estimators.linear_input import is_fitted
from influsub_al.estimators.smooth import GENERALISED
from influsub_al.estimators.unwrap import Estimator, innermost, unwrap
from influsub_al.influence.contest import Contest, contest_of, pair_column, smallest_gaps
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Rows, chunks, take_rows

LOGITS_PER_MARGIN = 3.0  # a margin of 1, as in an SVM, reads as 95% sure
PROBABILITY_FLOOR = 0.01  # votes and neighbours give exact zeros


@dataclass(frozen=True)
class Outputs:
    """A fitted estimator. Classes are numbered across all its outputs, in the order of `classes`."""

    estimator: Estimator
    classes: list[Labels]  # one array per output; empty in regression
    live: list[int]  # the outputs whose label has varied so far
    lean: NDArray[np.floating] | None = None  # added to the logits of a model with one output

    @classmethod
    def of(cls, estimator: Estimator, y: Labels) -> "Outputs":
        model = unwrap(estimator).model
        if not (is_classifier(model) or hasattr(model, "classes_")):
            return cls(estimator, [], [])
        if y.ndim == 1:
            return cls(estimator, [np.asarray(model.classes_)], [0] if len(model.classes_) > 1 else [])
        per_output = isinstance(model.classes_, list)
        classes = [np.asarray(c) for c in model.classes_] if per_output else [np.arange(2)] * y.shape[1]
        varied = (y != y[0]).any(axis=0) | (len(y) == 1)  # one row only shows the shape
        return cls(estimator, classes, [j for j in range(len(classes)) if varied[j] and len(classes[j]) > 1])

    @property
    def n_classes(self) -> int:
        return sum(len(self.classes[output]) for output in self.live)

    def gaps(self, rows: Rows) -> NDArray[np.floating]:
        """How far each row is from a tie; zero in regression. This is the one pass over the pool."""
        return np.concatenate([self._chunk_gaps(chunk) for chunk in chunks(rows, self.n_classes)])

    def contest(self, rows: Rows, y: Labels | None = None) -> Contest:
        parts = [self._chunk_logits(chunk) for chunk in chunks(rows, self.n_classes)]
        truth = None if y is None else self.class_numbers(y)
        contests, start = [], 0
        for logits, pairwise in parts:
            stop = start + len(logits[0])
            contests.append(contest_of(logits, None if truth is None else truth[start:stop], pairwise))
            start = stop
        return Contest.joined(contests)

    def logits(self, rows: Rows) -> NDArray[np.floating]:
        """(rows, classes) of the first output."""
        return self._chunk_logits(rows)[0][0]

    def raw(self, rows: Rows) -> NDArray[np.floating]:
        """What an objective sees: a linear model's linear outputs, else predictions or logits."""
        model = self.estimator
        if isinstance(model, LinearClassifierMixin):
            return np.asarray(model.decision_function(rows), dtype=float)
        if isinstance(model, GENERALISED):
            return np.asarray(rows @ model.coef_ + model.intercept_, dtype=float)
        if not self.classes:
            return np.asarray(model.predict(rows), dtype=float)
        logits = self.logits(rows)
        return np.asarray(logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits, dtype=float)

    def class_numbers(self, y: Labels) -> NDArray[np.intp]:
        """(rows, live outputs): each label's position among its output's classes, or -1 if unseen."""
        columns = y.reshape(len(y), -1).T
        return np.column_stack([_positions(self.classes[j], columns[j]) for j in self.live])

    def _chunk_gaps(self, rows: Rows) -> NDArray[np.floating]:
        if self.classes:
            return smallest_gaps(*self._chunk_logits(rows))
        parts = unwrap(self.estimator)
        return np.zeros(len(_finite(parts.model, "predict", parts.transform(rows))), np.float32)

    def _chunk_logits(self, rows: Rows) -> tuple[list[NDArray[Any]], NDArray[Any] | None]:
        """Per live output (rows, classes) logits, and a multiclass SVM's one-vs-one logits."""
        logits, pairwise = self._model_logits(rows)
        return logits if self.lean is None else [logits[0] + self.lean], pairwise

    def _model_logits(self, rows: Rows) -> tuple[list[NDArray[Any]], NDArray[Any] | None]:
        parts = unwrap(self.estimator)
        model, features = parts.model, parts.transform(rows)
        if isinstance(model, SVC | NuSVC) and len(model.classes_) > 2:
            return _one_vs_one_logits(model, features)
        scores = class_scores(model, features)
        if isinstance(scores, list):
            return [scores[output] for output in self.live], None
        if scores.ndim == 2 and len(self.classes) == 1:
            return [scores], None
        columns = scores.reshape(len(scores), -1).T
        if _reads_probabilities(model):  # one probability per label
            columns = columns - np.log(np.maximum(1 + 2 * PROBABILITY_FLOOR - np.exp(columns), 1e-9))
        return [np.stack([np.zeros_like(columns[j]), columns[j]]).T for j in self.live], None


def is_trained(estimator: Estimator, y: Labels | None) -> bool:
    """A fit on one class fails yet can leave an estimator that looks fitted, so ask the labels too."""
    has_one_label = y is not None and (y == y[0]).all()
    return not has_one_label and is_fitted(getattr(estimator, "leading_member", unwrap(estimator).model))


def probabilities(estimator: Estimator, X: Rows) -> NDArray[np.float64]:
    """Any fitted classifier's probabilities: (rows, classes) in the order of its `classes_`.

    With several labels a row they are (rows, labels), each the chance that the label applies.
    """
    parts = unwrap(estimator)
    model, features = parts.model, parts.transform(X)
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(features)
    elif isinstance(model, SVC | NuSVC) and len(model.classes_) > 2:
        [votes], pairwise = _one_vs_one_logits(model, features)
        winners, classes = votes.argmax(axis=1)[:, None], np.arange(len(model.classes_))
        behind = np.take_along_axis(pairwise, pair_column(winners, classes, len(classes)), axis=1)
        chances = softmax(np.where(winners == classes, 0, -np.abs(behind)), axis=1)
    else:
        logits = class_scores(model, features)
        if isinstance(logits, list):
            chances = [softmax(part, axis=1) for part in logits]
        elif logits.ndim == 1:
            chances = expit(np.column_stack([-logits, logits]))
        else:
            has_several_labels = np.ndim(model.predict(take_rows(features, slice(1)))) == 2
            chances = expit(logits) if has_several_labels else softmax(logits, axis=1)
    if isinstance(chances, list):  # one table for each label, with one column if that label never varied
        tables = zip(chances, model.classes_, strict=True)
        chances = np.column_stack([table[:, classes == 1].sum(axis=1) for table, classes in tables])
    return np.asarray(chances, dtype=np.float64)


def class_scores(model: Estimator, features: Rows) -> Any:
    """Scores on the scale of logits, in the shape that the model gives them."""
    if _reads_probabilities(model):
        probabilities = model.predict_proba(features)
        if isinstance(probabilities, list):
            return [np.log(part + PROBABILITY_FLOOR) for part in probabilities]
        return np.log(probabilities + PROBABILITY_FLOOR)
    if hasattr(model, "decision_function"):
        scores = _finite(model, "decision_function", features)
        is_logit = hasattr(model, "predict_proba") and not isinstance(innermost(model).model, SVC | NuSVC)
        return scores if is_logit else LOGITS_PER_MARGIN * scores
    predicted = np.asarray(model.predict(features))
    if predicted.ndim == 1:
        return LOGITS_PER_MARGIN * (predicted[:, None] == model.classes_)
    if hasattr(model, "estimators_") and isinstance(model.classes_, list):
        members = [class_scores(member, features) for member in model.estimators_]
        return [np.column_stack([np.zeros(len(s)), s]) if s.ndim == 1 else s for s in members]
    return LOGITS_PER_MARGIN * (predicted - 0.5)


def _reads_probabilities(model: Estimator) -> bool:
    """Linear models and SVMs have better scores: theirs never saturate, and an SVM's agree with `predict`."""
    core = innermost(model).model if isinstance(model, OneVsRestClassifier) else model
    return hasattr(model, "predict_proba") and not isinstance(core, LinearClassifierMixin | SVC | NuSVC)


def _finite(model: Estimator, method: str, features: Rows) -> NDArray[Any]:
    """A linear model passes NaN on to its outputs, which are far cheaper to check than its inputs."""
    if isinstance(model, LinearClassifierMixin | LinearModel):
        with config_context(assume_finite=True), np.errstate(invalid="ignore"):
            outputs = np.asarray(getattr(model, method)(features))
        if np.isfinite(outputs).all():
            return outputs
    return np.asarray(getattr(model, method)(features))


def _one_vs_one_logits(svm: Estimator, features: Rows) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    """The usual scores are mostly vote counts: they rank the classes, but the pair's own value is the gap."""
    pairwise = copy.copy(svm)
    pairwise.decision_function_shape = "ovo"
    values = pairwise.decision_function(features)
    lower, upper = np.triu_indices(len(svm.classes_), 1)
    sides = np.eye(len(svm.classes_))[lower] - np.eye(len(svm.classes_))[upper]
    votes, totals = np.sign(values) @ sides / 2, values @ sides
    return [votes + totals / (3 * (np.abs(totals) + 1))], LOGITS_PER_MARGIN * values


def _positions(classes: Labels, labels: Labels) -> NDArray[np.intp]:
    if classes.dtype.kind in "biuf" and labels.dtype.kind in "biuf":  # pandas holds that True is not 1
        classes, labels = (part.astype(np.result_type(classes, labels)) for part in (classes, labels))
    return np.asarray(pd.Index(classes).get_indexer(labels))
