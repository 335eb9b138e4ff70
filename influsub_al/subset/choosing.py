"""Pick a small subsample of labelled rows that trains a model nearly as well as all of them."""

import sys
import time
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from threadpoolctl import threadpool_limits

from influsub_al.errors import InputError
from influsub_al.estimators.objectives import Objective, check_objective
from influsub_al.estimators.unwrap import Estimator, picks_columns
from influsub_al.rows import checks
from influsub_al.rows.checks import Seed
from influsub_al.rows.containers import OnProgress, Positions, Rows, count_rows, is_dask, take_rows
from influsub_al.subset.first_order import first_order_subset
from influsub_al.subset.second_order import second_order_subset

DRAWN_VALIDATION = 5000
QUIET_SECONDS = 5.0


def select_subset(
    estimator: Estimator,
    X: Rows,
    y: Any,
    size: int,
    *,
    X_val: Rows = None,
    y_val: Any = None,
    epsilon: float = 0.1,
    objective: Objective = None,
    method: str = "second_order",
    step: int | None = None,
    progress: OnProgress | None = None,
    random_state: Seed = None,
) -> Positions:
    """The positions of `size` rows of `X`, in pick order: each prefix is a good subsample too.

    Args:
        estimator: Any scikit-learn classifier, regressor or Pipeline. Copies of it are fitted.
        X_val: Labelled rows whose loss the subsample should make small. By default, drawn from `X`.
        epsilon: The chance that each pick is a uniformly random row.
        objective: "loss", "balanced", or a function of (outputs, y_val) that gives the gradient of your
            own measure in the outputs.
        method: "second_order", or "first_order" for the ε-greedy rule of Raj, Musco, Mackey and Fusi
            (arXiv 2010.10218), which needs a smooth linear model.
        step: The paper's m, rows added per refit, for "first_order". By default a hundredth of `size`.
        progress: Called with (rows picked, size). By default a long run reports on stderr.
    """
    if not (hasattr(estimator, "get_params") and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(f"estimator must be a classifier or a regressor, not {type(estimator).__name__}")
    if is_dask(X):
        raise InputError("X must fit in memory, because models are trained on it: pass X.compute()")
    X = checks.check_rows("X", X)
    y = checks.check_labels("y", y, "X", X)
    size = checks.check_count("size", size, count_rows(X))
    epsilon, rng = checks.check_epsilon(epsilon), checks.check_random_state(random_state)
    checks.check_choice("method", method, ("second_order", "first_order"))
    check_objective(objective)
    X_val, y_val = checks.check_validation(X_val, y_val, "X", X, by_name=picks_columns(estimator))
    if X_val is not None and y_val is None:
        raise InputError("X_val was given without y_val")
    checks.check_like_labels("y_val", y_val, "y", y)
    if is_classifier(estimator) and (y == y[0]).all():
        raise InputError(f"y has one class only: {y[0]}")
    if is_classifier(estimator):
        checks.check_shared_classes("y_val", y_val, "y", y)
    progress = progress or _report_when_slow()
    if method == "second_order" and step is not None:
        raise InputError("step goes with method='first_order'; 'second_order' sizes its own steps")
    # Fits alternate with our own products, and SciPy's and numpy's thread pools would starve each other.
    with threadpool_limits(1, "blas"):
        if method == "second_order":
            return second_order_subset(
                estimator,
                X,
                y,
                size,
                X_val=X_val,
                y_val=y_val,
                epsilon=epsilon,
                objective=objective,
                rng=rng,
                progress=progress,
            )
        step = checks.check_count("step", max(size // 100, 1) if step is None else step)
        if y_val is None:
            drawn = np.sort(rng.permutation(len(y))[:DRAWN_VALIDATION])
            X_val, y_val = take_rows(X, drawn), y[drawn]
        return first_order_subset(
            estimator,
            X,
            y,
            size,
            X_val=X_val,
            y_val=y_val,
            epsilon=epsilon,
            step=step,
            objective=objective,
            rng=rng,
            progress=progress,
        )


def _report_when_slow() -> OnProgress:
    due = time.monotonic() + QUIET_SECONDS

    def report(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            print(f"select_subset: {done:,} of {total:,} rows", file=sys.stderr)
            due = time.monotonic() + QUIET_SECONDS

    return report
