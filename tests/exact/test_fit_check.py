"""Scores are taken at the minimum of the rows and weights that are given, or refused."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.linear_model import (
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
)
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from influsub_al import influence_scores
from influsub_al.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WEIGHTS = np.random.default_rng(0).uniform(0.2, 9, 200)
MODELS = [
    LogisticRegression(),
    LogisticRegression(class_weight="balanced"),
    LinearSVC(class_weight="balanced"),
    RidgeClassifier(class_weight="balanced"),
    Ridge(),
    LinearRegression(),
    HuberRegressor(),
    PoissonRegressor(alpha=0.1),
]


def data_for(model):
    X, y = make_classification(600, 6, n_redundant=0, weights=[0.7], flip_y=0.2, random_state=0)
    return X, y if is_classifier(model) else np.exp(X[:, 0] / 2) + y


def scores(model, X, y, n=200, **options):
    new, val = slice(n, n + 5), slice(n + 5, None)
    return influence_scores(model, X[:n], y[:n], X[new], y[new], X_val=X[val], y_val=y[val], **options)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("seen", [slice(100), slice(300, 500), slice(400)], ids=["fewer", "other", "more"])
def test_a_fit_to_other_rows_is_refused(model, seen):
    X, y = data_for(model)
    with pytest.raises(InputError, match="not fitted to X_train"):
        scores(clone(model).fit(X[seen], y[seen]), X, y)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_weighted_fit_needs_its_weights(model):
    X, y = data_for(model)
    fitted = clone(model).fit(X[:200], y[:200], sample_weight=WEIGHTS)
    with pytest.raises(InputError, match="sample_weight"):
        scores(fitted, X, y)
    given = scores(fitted, X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(given, scores(model, X, y, sample_weight=WEIGHTS), rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (
            LogisticRegression(solver="newton-cholesky", tol=1e-12),
            lambda m, X, y: log_loss(y, m.predict_proba(X)),
        ),
        (Ridge(30), lambda m, X, y: mean_squared_error(y, m.predict(X))),
        (
            PoissonRegressor(solver="newton-cholesky", tol=1e-12),
            lambda m, X, y: mean_poisson_deviance(y, m.predict(X)),
        ),
    ],
)
def test_weighted_scores_match_refitting(model, loss):
    X, y = data_for(model)

    def with_row(row, weight):
        rows = np.r_[:200, row]
        return loss(clone(model).fit(X[rows], y[rows], np.r_[WEIGHTS, weight]), X[205:], y[205:])

    drops = [(with_row(row, 0) - with_row(row, 0.01)) / 0.01 for row in range(200, 205)]
    np.testing.assert_allclose(scores(model, X, y, sample_weight=WEIGHTS), drops, rtol=0.01)


def test_weights_reach_the_model_inside_a_search_and_a_pipeline():
    X, y = data_for(Ridge())
    pipeline = make_pipeline(StandardScaler(), Ridge())
    fitted = clone(pipeline).fit(X[:200], y[:200], ridge__sample_weight=WEIGHTS)
    searched = scores(GridSearchCV(pipeline, {"ridge__alpha": [1]}), X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(searched, scores(fitted, X, y, sample_weight=WEIGHTS))


@pytest.mark.parametrize("weights", [WEIGHTS[:9], -WEIGHTS, 0 * WEIGHTS, WEIGHTS * np.nan])
def test_unusable_weights_are_named(weights):
    with pytest.raises(InputError, match="sample_weight"):
        scores(Ridge(), *data_for(Ridge()), sample_weight=weights)


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegression(tol=1e-2), LinearSVC()], ids=str)
def test_a_loose_solver_passes_on_its_own_rows_in_any_order_and_on_no_others(model):
    X, y = load_digits(return_X_y=True)
    X, shuffled = X / 16, np.random.default_rng(0).permutation(800)
    assert np.isfinite(scores(clone(model).fit(X[shuffled], y[shuffled]), X, y, 800)).all()
    with pytest.raises(InputError, match="not fitted to X_train"):
        scores(clone(model).fit(X[:400], y[:400]), X, y, 800)


def test_an_exact_fit_passes_in_any_order():
    X, _ = data_for(Ridge())
    y = X @ np.arange(6)
    assert np.abs(scores(LinearRegression().fit(X[199::-1], y[199::-1]), X, y)).max() < 1e-20


def test_a_fit_that_ran_out_of_steps_far_from_the_minimum_is_refused():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.raises(InputError, match="has not converged"):
        scores(LogisticRegression(max_iter=3).fit(X[:200], y[:200]), X, y)
