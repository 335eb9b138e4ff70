"""Find labels that are likely to be wrong, by how badly the other rows predict them."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection._search import BaseSearchCV

from influsub_al.errors import InputError
from influsub_al.estimators.linear_input import as_matrix, fit_steps, is_fitted
from influsub_al.estimators.outputs import probabilities
from influsub_al.estimators.smooth import NoHessianError, SmoothModel, check_smooth, smooth_model
from influsub_al.estimators.unwrap import Estimator, fit_transformers, seeded_copy, unwrap
from influsub_al.influence.hessian import Hessian, Matrix
from influsub_al.influence.leave_one_out import leave_one_out_moves
from influsub_al.influence.losses import Floats
from influsub_al.rows.checks import Labels, check_labels, check_rows
from influsub_al.rows.containers import Rows, take_rows

FOLDS = 5
FEWEST_TREES = 30  # with fewer, some row is likely to be in every tree's sample
LEAST_PROBABILITY = 1e-15
SETTLED = 1e-3


def suspect_labels(estimator: Estimator, X: Rows, y: Any) -> Floats:
    """Each row's loss under a model that never saw it. The highest are the likeliest to be wrong.

    For the smooth linear models of `influence_scores` this is the leave-one-out loss, from one fit and its
    Hessian. A random forest gives its out-of-bag loss, and any other model its loss in 5-fold
    cross-validation. `estimator` may be fitted or not, and is left as it is.
    """
    if not hasattr(estimator, "get_params"):
        raise InputError(f"estimator must be a scikit-learn model, not {type(estimator).__name__}")
    X = check_rows("X", X)
    y = check_labels("y", y, "X", X)
    if len(y) < 3:
        raise InputError(f"suspect_labels needs at least 3 rows to compare, not {len(y)}")
    if is_classifier(estimator) and (y == y[0]).all():
        raise InputError(f"All {len(y)} labels are the same, so none stands out")
    if isinstance(estimator, BaseSearchCV):
        estimator = (estimator if is_fitted(estimator) else clone(estimator).fit(X, y)).best_estimator_
    model = unwrap(estimator).model
    if isinstance(model, RandomForestClassifier | RandomForestRegressor) and _has_bags(model, y):
        return _out_of_bag_losses(seeded_copy(estimator, 0), X, y)
    with suppress(NoHessianError):
        return _leave_one_out_losses(estimator, X, y)
    return _cross_validated_losses(seeded_copy(estimator, 0), X, y)


def _leave_one_out_losses(estimator: Estimator, X: Rows, y: Labels) -> Floats:
    check_smooth(unwrap(estimator).model)
    if y.ndim > 1 and is_classifier(estimator):
        raise NoHessianError("The losses here take one class a row.")
    model, features = _existing_fit(estimator, X, y) or _new_fit(estimator, X, y)
    if not model.penalty[:-1].all() and features.shape[1] >= len(y) - 1:
        raise NoHessianError(
            "With no penalty it fits every row exactly, and learns nothing from the gradient."
        )
    targets, outputs = model.targets(y), model.outputs(features)
    weights = model.training_weights(targets)
    hessian = Hessian(features, model.loss.curvature(outputs, targets).weighted(weights), model.penalty)
    moves = leave_one_out_moves(hessian, model.loss.gradient(outputs, targets) * weights)
    outputs[:, : model.n_predictions] += moves[:, : model.n_predictions]
    return model.loss.value(outputs, targets)


def _new_fit(estimator: Estimator, X: Rows, y: Labels) -> tuple[SmoothModel, Matrix]:
    frozen, features = fit_steps(seeded_copy(estimator, 0), X, y)
    return smooth_model(frozen.model.fit(features, y), y), features


def _existing_fit(estimator: Estimator, X: Rows, y: Labels) -> tuple[SmoothModel, Matrix] | None:
    """The estimator's own fit, if it is a minimum on these very rows and labels."""
    fitted = unwrap(estimator)
    if not is_fitted(fitted.model):
        return None
    try:
        model, features = smooth_model(fitted.model, y), as_matrix("X", X, fitted)
        targets = model.targets(y)
    except ValueError:  # it was fitted to other columns or classes
        return None
    slope, walk = model.slope(features, targets)
    return (model, features) if slope.sum() <= SETTLED * walk.sum() else None


def _has_bags(forest: Estimator, y: Labels) -> bool:
    return bool(forest.bootstrap) and forest.n_estimators >= FEWEST_TREES and y.ndim == 1


def _out_of_bag_losses(estimator: Estimator, X: Rows, y: Labels) -> Floats:
    frozen, features = fit_transformers(estimator, X, y)
    forest = frozen.model.set_params(oob_score=True).fit(features, y)
    if is_classifier(forest):
        return _log_losses(forest.oob_decision_function_, forest.classes_, y)
    return np.asarray((forest.oob_prediction_ - y) ** 2)


def _cross_validated_losses(estimator: Estimator, X: Rows, y: Labels) -> Floats:
    order = np.random.default_rng(0).permutation(len(y))
    if is_classifier(estimator) and y.ndim == 1:  # deal each class out evenly, however few its rows
        order = order[np.argsort(y[order], kind="stable")]
    losses = np.empty(len(y))
    for fold in range(min(FOLDS, len(y))):
        held_out, rest = order[fold::FOLDS], np.sort(np.delete(order, slice(fold, None, FOLDS)))
        if is_classifier(estimator) and y.ndim == 1 and (y[rest] == y[rest[0]]).all():
            losses[held_out] = _log_losses(np.ones((len(held_out), 1)), y[rest[:1]], y[held_out])
            continue
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Label .* is present in all training examples")
            model = clone(estimator).fit(take_rows(X, rest), y[rest])
        losses[held_out] = _losses(model, take_rows(X, held_out), y[held_out])
    return losses


def _losses(model: Estimator, X: Rows, y: Labels) -> Floats:
    if not is_classifier(model):
        return np.asarray(((np.reshape(model.predict(X), y.shape) - y) ** 2).reshape(len(y), -1).sum(axis=1))
    if y.ndim > 1 and not np.isin(y, (0, 1)).all():  # several outputs, each with classes of its own
        return np.asarray(sum(map(_log_losses, model.predict_proba(X), model.classes_, y.T)))
    chances = probabilities(model, X)
    if y.ndim == 1:
        return _log_losses(chances, model.classes_, y)
    return np.asarray(-np.log(np.where(y, chances, 1 - chances).clip(LEAST_PROBABILITY)).sum(axis=1))


def _log_losses(chances: Floats, classes: Labels, y: Labels) -> Floats:
    of_label = (chances * (y[:, None] == classes)).sum(axis=1, dtype=np.float64)
    return np.asarray(-np.log(of_label.clip(LEAST_PROBABILITY)))
