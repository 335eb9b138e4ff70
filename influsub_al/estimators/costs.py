"""How much each row counts: by the estimator's class weights in training, by the objective in validation."""

import numpy as np
from scipy.special import expit

from influsub_al.checks import Labels
from influsub_al.errors import InputError
from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.unwrap import innermost
from influsub_al.influence.contest import Contest, curvature_at
from influsub_al.influence.greedy import Array
from influsub_al.objectives import Gradient, Objective, custom_gradient
from influsub_al.pool import Rows

_LEAST = 1e-9  # sampling divides by weights


def check_objective_fits(objective: Objective, outputs: Outputs) -> None:
    if objective == "balanced" and not outputs.classes:
        raise InputError("objective 'balanced' needs a classifier, but the estimator is a regressor")
    if callable(objective) and len(outputs.classes) > 1:
        raise InputError(f"objective can be a function for one label a row, but y has {len(outputs.classes)}")


def class_weights(outputs: Outputs, y: Labels | None) -> Array | None:
    """The estimator's weight for each class, or None if it has none."""
    model = innermost(outputs.estimator).model
    setting = getattr(model, "class_weight", None)
    if isinstance(setting, str) and y is not None:
        numbers = outputs.class_numbers(y).T
        sizes = [len(outputs.classes[output]) for output in outputs.live]
        counts = [np.bincount(c[c >= 0], minlength=size) for c, size in zip(numbers, sizes, strict=True)]
        return np.concatenate([count.mean() / np.maximum(count, 1) for count in counts])
    if isinstance(setting, dict):
        # Inside one-vs-rest the keys mean "the rest" and "the one", not the user's classes.
        if not all(np.array_equal(model.classes_, outputs.classes[output]) for output in outputs.live):
            return None
        setting = [setting] * len(outputs.classes)
    if isinstance(setting, list):
        return np.array([setting[j].get(label, 1.0) for j in outputs.live for label in outputs.classes[j]])
    return None


def balancing_weights(population: Contest, n_classes: int) -> Array:
    """One over each class's share of these rows, as the model sees them."""
    won = np.where(np.isnan(population.first_won), expit(population.gap), population.first_won)
    counts = np.bincount(population.first, won, n_classes) + np.bincount(
        population.second, 1 - won, n_classes
    )
    return np.asarray(counts.mean() / (counts + 1))


def row_weights(contest: Contest, by_class: Array | None) -> Array:
    """The weight of each row's class, expected over the contest where the label is unknown."""
    if by_class is None:
        return np.ones(len(contest.gap))
    won = np.where(np.isnan(contest.first_won), expit(contest.gap), contest.first_won)
    return np.asarray(
        np.maximum(won * by_class[contest.first] + (1 - won) * by_class[contest.second], _LEAST)
    )


def objective_weights(objective: Gradient, outputs: Outputs, rows: Rows, contest: Contest) -> Array:
    """Each row's weight in the user's R, read from its gradient under either outcome of the contest."""
    raw = outputs.raw(rows)
    if not outputs.classes:
        step = max(float(raw.std()), _LEAST)
        change = custom_gradient(objective, raw, raw - step) - custom_gradient(objective, raw, raw + step)
        return np.asarray(np.maximum(np.abs(change).reshape(len(raw), -1).sum(axis=1), _LEAST))
    index, slopes = np.arange(len(raw)), []
    for outcome in (contest.first, contest.second):
        gradient = custom_gradient(objective, raw, outputs.classes[0][outcome])
        if gradient.ndim == 2:
            gradient = (gradient[index, contest.first] - gradient[index, contest.second]) / 2
        slopes.append(np.abs(gradient))
    p = expit(contest.gap)
    # For log loss this is p(1 − p), the curvature; a class's cost multiplies its own part.
    curvature = p**2 * slopes[0] + (1 - p) ** 2 * slopes[1]
    return np.asarray(np.maximum(curvature / curvature_at(contest.gap), _LEAST))
