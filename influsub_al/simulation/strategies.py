"""The strategies that a simulation compares, in the form that `replay` calls."""

import numpy as np

from influsub_al.estimators.linear_input import is_fitted
from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.unwrap import Estimator, unwrap
from influsub_al.query.selection import choose_batch
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Positions, Rows, count_rows


def influence(
    model: Estimator, X_train: Rows, y_train: Labels, pool: Rows, size: int, rng: np.random.Generator
) -> Positions:
    """What `choose_batch` picks with its defaults."""
    return choose_batch(model, X_train, y_train, pool, size, random_state=rng).positions


def margin(
    model: Estimator, X_train: Rows, y_train: Labels, pool: Rows, size: int, rng: np.random.Generator
) -> Positions:
    """The rows whose two likeliest classes are closest; random rows until there is a model."""
    if not is_fitted(unwrap(model).model):
        return random(model, X_train, y_train, pool, size, rng)
    if hasattr(model, "predict_proba"):
        gaps = np.diff(np.sort(model.predict_proba(pool), axis=1)[:, -2:])[:, 0]
    else:
        gaps = Outputs.of(model, y_train).gaps(pool)
    return np.argsort(gaps, kind="stable")[:size]


def random(
    model: Estimator, X_train: Rows, y_train: Labels, pool: Rows, size: int, rng: np.random.Generator
) -> Positions:
    return rng.choice(count_rows(pool), size, replace=False)
