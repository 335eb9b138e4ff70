"""A query's arguments, checked, with what the model says about the labels so far."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from influsub_al.errors import InputError
from influsub_al.estimators.costs import check_objective_fits, lean_to_rare_classes
from influsub_al.estimators.linear_regression import least_squares_model
from influsub_al.estimators.objectives import Objective, check_objective
from influsub_al.estimators.outputs import Outputs, is_trained
from influsub_al.estimators.smooth import SmoothModel, check_smooth
from influsub_al.estimators.unwrap import Estimator, picks_columns, unwrap
from influsub_al.influence.covariance import MAX_KNOWN
from influsub_al.rows import checks
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Rows, count_rows, is_dask, take_rows


@dataclass(frozen=True, kw_only=True)
class Query:
    estimator: Estimator
    outputs: Outputs | None  # None until there is a model
    X_train: Rows
    y_train: Labels | None
    pool: Rows
    pool_size: int
    size: int
    X_val: Rows
    y_val: Labels | None
    objective: Objective
    kernel: str

    @classmethod
    def checked(
        cls,
        estimator: Estimator,
        X_train: Rows,
        y_train: Any,
        pool: Rows,
        size: int,
        *,
        X_val: Rows,
        y_val: Any,
        objective: Objective,
        kernel: str,
    ) -> Self:
        pool, by_name = checks.check_rows("X", pool), picks_columns(estimator)
        pool_size = count_rows(pool)
        size = checks.check_count("n_instances", size, pool_size)
        checks.check_choice("kernel", kernel, ("blend", "model"))
        check_objective(objective)
        if X_train is None or not count_rows(X_train):
            X_train = y_train = None
            X_val, y_val = checks.check_validation(X_val, y_val, "X", pool, by_name=by_name)
        else:
            X_train = checks.check_rows("X_training", X_train.compute() if is_dask(X_train) else X_train)
            y_train = checks.check_labels("y_training", y_train, "X_training", X_train)
            pool = checks.check_columns("X", pool, "X_training", X_train, by_name=by_name)
            X_val, y_val = checks.check_validation(X_val, y_val, "X_training", X_train, by_name=by_name)
        checks.check_like_labels("y_val", y_val, "y_training", y_train)

        outputs = _outputs_if_trained(estimator, y_train, pool)
        if kernel == "model":
            _check_own_kernel(estimator, outputs, y_train)
        if outputs:
            check_objective_fits(objective, outputs)
            if outputs.classes and y_train is not None and not _misses_most_classes(y_train):
                checks.check_shared_classes("y_val", y_val, "y_training", y_train)
            if kernel == "blend" and objective in (None, "balanced") and y_val is None:
                outputs = replace(outputs, lean=lean_to_rare_classes(outputs, y_train))
        return cls(
            estimator=estimator,
            outputs=outputs,
            X_train=X_train,
            y_train=y_train,
            pool=pool,
            pool_size=pool_size,
            size=size,
            X_val=X_val,
            y_val=y_val,
            objective=objective,
            kernel=kernel,
        )

    @cached_property
    def least_squares(self) -> SmoothModel | None:
        """The model, if its exact steps can be followed, which needs all labelled rows in view."""
        if self.kernel != "blend" or self.outputs is None or self.X_train is None:
            return None
        if count_rows(self.X_train) + self.size > MAX_KNOWN:
            return None
        return least_squares_model(unwrap(self.estimator).model, self.y_train)


def _outputs_if_trained(estimator: Estimator, y: Labels | None, pool: Rows) -> Outputs | None:
    if not is_trained(estimator, y):
        return None
    if y is None:  # trained elsewhere: one prediction shows the labels' shape
        y = np.asarray(estimator.predict(take_rows(pool, np.arange(1))))
    outputs = Outputs.of(estimator, y)
    return None if outputs.classes and not outputs.live else outputs


def _misses_most_classes(y: Labels) -> bool:
    """While most rows are the only one of their class, validation rows may share no class with them."""
    return bool((np.unique(y, return_counts=True)[1] == 1).sum() > len(y) / 2)


def _check_own_kernel(estimator: Estimator, outputs: Outputs | None, y: Labels | None) -> None:
    try:
        check_smooth(unwrap(estimator).model)
    except InputError as error:
        raise InputError(f"kernel='model' does not suit this estimator. {error}") from error
    if outputs is not None and y is None:
        raise InputError("kernel='model' needs the rows that the estimator was trained on")
    if outputs is not None and len(outputs.classes) > 1:
        raise InputError("kernel='model' needs one label a row")
