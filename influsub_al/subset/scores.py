"""The first-order influence of adding a labelled row, through the model's own Hessian."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from influsub_al.errors import InputError
from influsub_al.estimators.linear_input import as_matrix, is_fitted
from influsub_al.estimators.objectives import Objective, check_objective, custom_gradient
from influsub_al.estimators.smooth import SmoothModel, check_smooth, smooth_model
from influsub_al.estimators.unwrap import Estimator, picks_columns, unwrap, weight_keyword
from influsub_al.influence.hessian import Matrix, linear_outputs, parameter_gradient, row_blocks
from influsub_al.influence.losses import Floats
from influsub_al.rows.checks import (
    Labels,
    check_columns,
    check_labels,
    check_rows,
    check_validation,
    check_weights,
)
from influsub_al.rows.containers import CHUNK_CELLS, Rows, chunks, count_rows, summarise

# Steepness is about the share of the training rows that a fit has not seen.
LEVEL_ENOUGH, FAR_FROM_LEVEL = 0.01, 0.2
SLOPE_SPREAD, LOSS_SPREAD = 30, 1.1  # two runs of one solver can end this many times apart


def influence_scores(
    estimator: Estimator,
    X_train: Rows,
    y_train: Any,
    X: Rows,
    y: Any,
    *,
    X_val: Rows,
    y_val: Any,
    objective: Objective = None,
    sample_weight: Any = None,
) -> Floats:
    """For each row of (X, y), the predicted drop in mean validation loss if it joined the training set.

    This is ∇Rᵀ H⁻¹ ∇ℓ(row) of Raj, Musco, Mackey and Fusi, "Model-specific Data Subsampling with Influence
    Functions" (arXiv 2010.10218). The scores of several rows add up.

    `estimator` is a smooth linear model, or a Pipeline that ends in one, fitted to (X_train, y_train); if it
    is unfitted, a copy is fitted. `sample_weight` is what that fit was given; a new row has weight 1.
    The earlier steps and "balanced" class weights count as frozen.
    `objective` is "loss" (the default), "balanced", or a function of (outputs, y_val) that returns the
    gradient of your own R in the model's raw outputs on X_val.
    """
    check_smooth(unwrap(estimator).model)
    check_objective(objective)
    X_train, X = check_rows("X_train", X_train), check_rows("X", X)
    y_train, y = check_labels("y_train", y_train, "X_train", X_train), check_labels("y", y, "X", X)
    by_name = picks_columns(estimator)
    X = check_columns("X", X, "X_train", X_train, by_name=by_name)
    X_val, y_val = check_validation(X_val, y_val, "X_train", X_train, by_name=by_name)
    if y_val is None:
        raise InputError("influence_scores needs a labelled validation set: pass X_val and y_val")
    if sample_weight is not None:
        sample_weight = check_weights("sample_weight", sample_weight, "X_train", X_train)
    fitted = unwrap(estimator)
    if not is_fitted(fitted.model):
        weighted = {} if sample_weight is None else {weight_keyword(estimator): sample_weight}
        fitted = unwrap(clone(estimator).fit(X_train, y_train, **weighted))
    model = smooth_model(fitted.model, y_train, sample_weight)
    train, val = as_matrix("X_train", X_train, fitted), as_matrix("X_val", X_val, fitted)
    _check_at_minimum(fitted.model, model, train, y_train)
    direction = objective_direction(model, train, y_train, val, y_val, objective)

    def score_block(block: Rows, start: int) -> Floats:
        scores = []
        # Slicing a sparse matrix copies it, which costs more than scoring it.
        whole = (
            sparse.issparse(block) and not fitted.steps and block.shape[0] * direction.shape[1] <= CHUNK_CELLS
        )
        for chunk in [block] if whole else chunks(block, direction.shape[1]):
            # A NaN reaches the score, where it is far cheaper to look for.
            features = as_matrix("X", chunk, fitted, check_finite=False)
            scores.append(row_scores(model, direction, features, y[start : start + count_rows(chunk)]))
            start += count_rows(chunk)
        return np.concatenate(scores)

    scores = summarise(X, score_block, np.concatenate)
    if not np.isfinite(scores).all():
        row = np.flatnonzero(~np.isfinite(scores))[0]
        raise InputError(f"Row {row} of X holds NaN, infinity or a value that overflows the model")
    return scores


def _check_at_minimum(estimator: Estimator, model: SmoothModel, train: Matrix, y_train: Labels) -> None:
    """Influence is an expansion around the minimum. Anywhere else, even its signs are wrong."""
    targets = model.targets(y_train)
    slope, walk = model.slope(train, targets)
    steepness = np.mean(slope / walk)
    if steepness <= LEVEL_ENOUGH:
        return
    # Solvers stop short by their own rules, so see how near this one gets on these very rows.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        refit = clone(estimator).fit(train, y_train, sample_weight=model.sample_weight)
    fresh = smooth_model(refit, y_train, model.sample_weight)
    if (
        fresh.parameters.shape != model.parameters.shape
        or steepness > SLOPE_SPREAD * np.mean(fresh.slope(train, targets)[0] / walk)
        or model.total_loss(train, targets) > LOSS_SPREAD * fresh.total_loss(train, targets)
    ):
        raise InputError(
            "The estimator was not fitted to X_train and y_train as they are given: the gradient of its loss "
            "there is far from zero. Fit it again, or pass the sample_weight that it was fitted with."
        )
    if steepness > FAR_FROM_LEVEL and any(
        issubclass(warning.category, ConvergenceWarning) for warning in caught
    ):
        raise InputError(
            "The estimator has not converged on X_train: the gradient of its loss there is far from zero. "
            "Raise its max_iter, or scale the features."
        )


def objective_direction(
    model: SmoothModel, train: Matrix, y_train: Labels, val: Matrix, y_val: Labels, objective: Objective
) -> Floats:
    """H⁻¹ ∇R, shaped like the parameters."""
    gradient = parameter_gradient(val, _output_gradient(model, model.outputs(val), y_val, objective))
    return model.hessian(train, model.targets(y_train)).solve(gradient)


def row_scores(model: SmoothModel, direction: Floats, features: Matrix, y: Labels) -> Floats:
    """Each row's gradient in the parameters, times `direction`."""
    outputs = direction.shape[1]
    with np.errstate(invalid="ignore", over="ignore"):
        both = linear_outputs(features, np.hstack([model.parameters, direction]))  # one pass over the rows
        scores = np.empty(len(y))
        for rows in row_blocks(len(y), 2 * outputs):
            targets = model.targets(y[rows])
            gradients = model.loss.gradient(both[rows, :outputs], targets)
            if model.class_weights is not None:
                gradients *= model.class_weights_of(targets)
            scores[rows] = np.einsum("ik,ik->i", gradients, both[rows, outputs:])
    return scores + np.vdot(model.penalty_share, direction)


def _output_gradient(model: SmoothModel, outputs: Floats, y_val: Labels, objective: Objective) -> Floats:
    """dR/d(outputs). R judges predictions, so Huber's scale stays as it is."""
    gradient, seen = np.zeros_like(outputs), slice(model.n_predictions)
    if callable(objective):
        raw = outputs[:, 0] if model.n_predictions == 1 else outputs
        gradient[:, seen] = custom_gradient(objective, raw, y_val).reshape(len(raw), -1)
        return gradient
    gradient[:, seen] = model.loss.gradient(outputs, model.targets(y_val))[:, seen]
    if objective != "balanced":
        return gradient / len(gradient)
    if model.classes is None:
        raise InputError("objective='balanced' needs a classifier: a regressor has no classes to balance")
    classes = model.class_positions(y_val)
    counts = np.bincount(classes)
    return np.asarray(gradient / (counts[classes, None] * np.count_nonzero(counts)))
