import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_digits, make_circles, make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from influsub_al.models import KernelClassifier, KernelRegressor, default_model, heads, linear_model, ridge


@pytest.mark.parametrize("contain", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_it_learns_what_a_line_cannot_at_any_scale(contain, scale):
    X, y = make_circles(600, noise=0.08, factor=0.4, random_state=0)
    X = contain((X * scale).astype("f4"))
    assert default_model("choice", X).fit(X[:60], y[:60].astype(str)).score(X[60:], y[60:].astype(str)) > 0.95
    assert linear_model("choice", X).fit(X[:60], y[:60]).score(X[60:], y[60:]) < 0.7


def test_few_labels_go_further_than_with_a_linear_model():
    X, y = load_digits(return_X_y=True)
    draws = [np.random.default_rng(seed).choice(len(y), 60, replace=False) for seed in range(5)]
    kernel, linear = (
        np.mean([clone(make("choice", X)).fit(X[rows], y[rows]).score(X, y) for rows in draws])
        for make in (default_model, linear_model)
    )
    assert kernel > linear + 0.015


def test_noisy_labels_are_not_followed_one_by_one(monkeypatch):
    X, y = make_classification(3000, 4, n_redundant=0, n_clusters_per_class=1, flip_y=0.5, random_state=0)

    def accuracy():
        return default_model("choice", X).fit(X[:300], y[:300]).score(X[300:], y[300:])

    adapted = accuracy()
    monkeypatch.setattr(heads, "CLASS_PENALTIES", heads.CLASS_PENALTIES[:1])
    assert adapted > accuracy() + 0.01


def test_unlabelled_rows_help(monkeypatch):
    X, y = load_digits(return_X_y=True)
    model = default_model("choice", X)
    draws = [np.random.default_rng(seed).choice(len(y), 60, replace=False) for seed in range(5)]

    def accuracy():
        return np.mean([clone(model).fit(X[rows], y[rows]).score(X, y) for rows in draws])

    self_trained = accuracy()
    monkeypatch.setattr(heads, "SELF_TRAINING_LABELS", 0)
    assert self_trained > accuracy() + 0.01


def test_probabilities_are_calibrated_and_survive_pickling():
    X, y = make_classification(3000, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)
    model = default_model("choice", X).fit(X[:300], y[:300])
    chances = pickle.loads(pickle.dumps(model)).predict_proba(X[300:])
    np.testing.assert_array_equal(chances.argmax(axis=1), model.predict(X[300:]))
    assert chances.max(axis=1).mean() == pytest.approx(model.score(X[300:], y[300:]), abs=0.06)


def test_several_labels_with_one_never_seen():
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.c_[X[:, :2] > 0, np.zeros(500)].astype(int)
    model = default_model("choices", X).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.85
    np.testing.assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


@pytest.mark.parametrize("centres", [60, 3000])
def test_numbers_with_all_rows_as_centres_or_some(centres, monkeypatch):
    monkeypatch.setattr(heads, "MAX_CENTRES", centres)
    monkeypatch.setattr(heads, "EXACT_ROWS", centres)
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = 1e6 + 1e3 * (np.sin(2 * X[:, 0]) + X[:, 1])
    model = default_model("number", X).fit(X[:400], y[:400])
    assert len(model.centres_) == min(centres, 400)
    assert model.score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize("on_centres", [False, True])
def test_leave_one_out_equals_refits(on_centres):
    rng = np.random.default_rng(0)
    rows, targets, worth = rng.normal(size=(12, 3)), rng.normal(size=(12, 2)), rng.uniform(0.5, 2, 12)

    def fit(some):
        if on_centres:
            return rows[:5], ridge.solve_on_centres(rows[some], rows[:5], targets[some], worth[some], 0.3, 12)
        return rows[some], ridge.solve(ridge.kernel(rows[some], rows[some]), targets[some], 0.3 / worth[some])

    for row, error in enumerate(fit(np.arange(12))[1].errors):
        centres, refit = fit(np.delete(np.arange(12), row))
        predicted = ridge.kernel(rows[[row]], centres) @ refit.weights
        np.testing.assert_allclose(targets[row] - error, predicted[0], atol=1e-4)


def test_constant_features_give_the_commonest_class():
    X = np.ones((30, 60))
    assert set(default_model("choice", X).fit(X[:5], list("aabab")).predict(X)) == {"a"}


@parametrize_with_checks([KernelClassifier(), KernelRegressor()])
def test_the_heads_pass_scikit_learns_checks(estimator, check):
    check(estimator)


def test_plain_rows_as_the_pool_give_the_default_model():
    X, y = load_digits(return_X_y=True)
    expected = default_model("choice", X).fit(X[:60], y[:60]).predict_proba(X)
    np.testing.assert_array_equal(
        clone(KernelClassifier(pool=X)).fit(X[:60], y[:60]).predict_proba(X), expected
    )
    with pytest.raises(ValueError, match="64 features, but the pool has 9"):
        KernelClassifier(pool=X[:, :9]).fit(X, y)


def test_a_fitted_head_needs_its_pool_no_more():
    X, y = load_digits(return_X_y=True)
    model = KernelClassifier(pool=X).fit(X[:60], y[:60])
    np.testing.assert_array_equal(model.predict_proba(X), model.set_params(pool=None).predict_proba(X))


def test_the_manuals_modal_loop_learns(capsys):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert float(capsys.readouterr().out) > 0.95
