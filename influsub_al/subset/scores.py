"""The first-order influence of adding a labelled row, through the model's own Hessian."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from influsub_al.errors import InputError
from influsub_al.estimators.linear_input import as_matrix, is_fitted
from influsub_al.estimators.objectives import Objective, check_objective, custom_gradient
from influsub_al.estimators.smooth import SmoothModel, check_smooth, smooth_model
from influsub_al.estimators.unwrap import Estimator, unwrap
from influsub_al.influence.hessian import Features, linear_outputs, parameter_gradient, row_blocks
from influsub_al.influence.losses import Floats
from influsub_al.rows.checks import Labels, check_labels, check_rows, check_validation
from influsub_al.rows.containers import CHUNK_CELLS, Rows, chunks, count_rows, summarise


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
) -> Floats:
    """For each row of (X, y), the predicted drop in mean validation loss if it joined the training set.

    This is ∇Rᵀ H⁻¹ ∇ℓ(row) of Raj, Musco, Mackey and Fusi, "Model-specific Data Subsampling with Influence
    Functions" (arXiv 2010.10218). The scores of several rows add up.

    `estimator` is a smooth linear model, or a Pipeline that ends in one, fitted to (X_train, y_train); if it
    is unfitted, a copy is fitted. The earlier steps and "balanced" class weights count as frozen.
    `objective` is "loss" (the default), "balanced", or a function of (outputs, y_val) that returns the
    gradient of your own R in the model's raw outputs on X_val.
    """
    check_smooth(unwrap(estimator).model)
    check_objective(objective)
    X_train, X = check_rows("X_train", X_train), check_rows("X", X)
    y_train, y = check_labels("y_train", y_train, "X_train", X_train), check_labels("y", y, "X", X)
    X_val, y_val = check_validation(X_val, y_val, X_train)
    if y_val is None:
        raise InputError("influence_scores needs a labelled validation set: pass X_val and y_val")
    fitted = unwrap(estimator)
    if not is_fitted(fitted.model):
        fitted = unwrap(clone(estimator).fit(X_train, y_train))
    model = smooth_model(fitted.model, y_train)
    train, val = as_matrix("X_train", X_train, fitted), as_matrix("X_val", X_val, fitted)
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


def objective_direction(
    model: SmoothModel, train: Features, y_train: Labels, val: Features, y_val: Labels, objective: Objective
) -> Floats:
    """H⁻¹ ∇R, shaped like the parameters."""
    gradient = parameter_gradient(val, _output_gradient(model, model.outputs(val), y_val, objective))
    return model.hessian(train, model.targets(y_train)).solve(gradient)


def row_scores(model: SmoothModel, direction: Floats, features: Features, y: Labels) -> Floats:
    """Each row's gradient in the parameters, times `direction`."""
    outputs = direction.shape[1]
    with np.errstate(invalid="ignore", over="ignore"):
        both = linear_outputs(features, np.hstack([model.parameters, direction]))  # one pass over the rows
        scores = np.empty(len(y))
        for rows in row_blocks(len(y), 2 * outputs):
            targets = model.targets(y[rows])
            gradients = model.loss.gradient(both[rows, :outputs], targets)
            if model.class_weights is not None:
                gradients *= model.weights(targets)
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
