"""How much each row counts: by the estimator's class weights in training, by the objective in validation."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model._base import LinearClassifierMixin

from influsub_al.errors import InputError
from influsub_al.estimators.objectives import Gradient, Objective, custom_gradient
from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.unwrap import innermost, unwrap
from influsub_al.influence.contest import Contest, curvature_at
from influsub_al.influence.greedy import Array
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Rows

LEAN = 0.6  # of the logarithm of each class's weight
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


def lean_to_rare_classes(outputs: Outputs, y: Labels | None) -> Array | None:
    """Logits that move the picks to the common classes' side of the border, if the model needs that.

    "balanced" weights are counted from the labels. Picks on the border are rich in the rare class, so its
    weight falls, the border closes in on it, and the next picks are richer still.
    """
    model = unwrap(outputs.estimator).model
    if not isinstance(model, LinearClassifierMixin) or getattr(model, "class_weight", None) != "balanced":
        return None
    weights = class_weights(outputs, y) if len(outputs.classes) == 1 else None
    return None if weights is None else (LEAN * np.log(weights)).astype(np.float32)


def _balancing_weights(population: Contest, n_classes: int) -> Array:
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


def validation_weights(
    objective: Objective,
    outputs: Outputs,
    rows: Rows,
    contest: Contest,
    by_class: Array | None,
    population: Contest,
) -> Array:
    """Each row's weight in R, in any unit. With no objective, the estimator's class weights hold."""
    if callable(objective):
        return np.maximum(
            _own_curvature(objective, outputs, rows, contest) / curvature_at(contest.gap), _LEAST
        )
    if objective == "balanced":
        return row_weights(contest, _balancing_weights(population, outputs.n_classes))
    return row_weights(contest, None if objective == "loss" else by_class)


def objective_pull(objective: Gradient, outputs: Outputs, rows: Rows, y: Labels, contest: Contest) -> Array:
    """−∂R/∂output of the user's R, as (rows, outputs); for a classifier the output is the contested gap."""
    gradient = custom_gradient(objective, outputs.raw(rows), y)
    return -(_along_gap(gradient, contest) if outputs.classes else gradient).reshape(len(y), -1)


def _own_curvature(objective: Gradient, outputs: Outputs, rows: Rows, contest: Contest) -> Array:
    """Read from how the user's gradient differs between the labels that a row might have."""
    raw = outputs.raw(rows)
    if not outputs.classes:
        predicted = np.asarray(outputs.estimator.predict(rows), dtype=float)
        step = 0.01 * (float(predicted.std()) or 1.0)
        change = custom_gradient(objective, raw, predicted) - custom_gradient(
            objective, raw, predicted + step
        )
        return np.asarray(np.abs(change).reshape(len(raw), -1).sum(axis=1) / step)
    if_first, if_second = (
        np.abs(_along_gap(custom_gradient(objective, raw, outputs.classes[0][winner]), contest))
        for winner in (contest.first, contest.second)
    )
    # For log loss this is p(1 − p); a class's cost multiplies its own part.
    return np.asarray(expit(contest.gap) ** 2 * if_first + expit(-contest.gap) ** 2 * if_second)


def _along_gap(gradient: Array, contest: Contest) -> Array:
    if gradient.ndim == 1:
        return gradient * (contest.first - contest.second)
    index = np.arange(len(gradient))
    return np.asarray(gradient[index, contest.first] - gradient[index, contest.second]) / 2
