"""Users' rows as the matrix that a linear model multiplies."""

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from influsub_al.errors import InputError
from influsub_al.estimators.unwrap import Estimator, Unwrapped, fit_transformers
from influsub_al.influence.hessian import Matrix
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Rows


def is_fitted(model: Estimator) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def as_matrix(name: str, rows: Rows, fitted: Unwrapped, *, check_finite: bool = True) -> Matrix:
    """The rows after the Pipeline's steps, dense or CSR, checked against the columns of the fit."""
    transformed = fitted.transform(rows)
    try:
        if is_fitted(fitted.model):
            validate_data(fitted.model, transformed, reset=False, skip_check_array=True)
        return check_array(
            transformed, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=check_finite
        )
    except ValueError as error:
        raise InputError(f"{name} does not suit the model: {error}") from error


def fit_steps(estimator: Estimator, X: Rows, y: Labels) -> tuple[Unwrapped, Matrix]:
    """`fit_transformers`, with the rows as a matrix."""
    frozen, rows = fit_transformers(estimator, X, y)
    return frozen, as_matrix("X", rows, Unwrapped((), frozen.model))
