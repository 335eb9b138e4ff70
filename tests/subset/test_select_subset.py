import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import HuberRegressor, Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from influsub_al import select_subset
from influsub_al.subset import choosing

X, CLASSES = make_classification(400, 6, n_informative=4, n_classes=3, random_state=0)
NUMBERS = np.exp(X[:, 0] / 3)
TEXTS = [" ".join(f"w{j}x{round(value + 20)}" for j, value in enumerate(row)) for row in X]


def random_score(model, X, y, test, size):
    draws = (np.random.default_rng(seed).permutation(len(y))[:size] for seed in range(10))
    return np.mean([clone(model).fit(X[rows], y[rows]).score(*test) for rows in draws])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (LogisticRegression(class_weight="balanced"), pd.DataFrame(X).add_prefix("x"), CLASSES.astype(str)),
        (RandomForestClassifier(5), X, CLASSES),
        (RandomForestClassifier(5), X, (X[:, :3] > 0).astype(int)),
        (KNeighborsClassifier(), X, CLASSES),
        (CalibratedClassifierCV(SVC(), cv=2), X, CLASSES),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), TEXTS, CLASSES),
        (Ridge(), sp.csr_matrix(X), NUMBERS),
        (Ridge(), pd.DataFrame(X).add_prefix("x"), X[:, :2] ** 2),
        (Ridge(), X.tolist(), NUMBERS),
        (PoissonRegressor(), X, NUMBERS),
        (HuberRegressor(), X, NUMBERS),
        (Lasso(0.01), X, NUMBERS),
        (HistGradientBoostingRegressor(max_iter=3), np.where(X > 2, np.nan, X), NUMBERS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_distinct_and_repeatable_for_any_model(model, rows, y):
    picks = select_subset(model, rows, y, 25, random_state=0)
    assert len(set(picks)) == len(picks) == 25
    np.testing.assert_array_equal(picks, select_subset(model, rows, y, 25, random_state=0))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("size", [1, 2, 60])
@pytest.mark.parametrize("epsilon", [0, 0.5, 1])
def test_from_one_row_to_all(size, epsilon):
    picks = select_subset(LogisticRegression(), X[:60], CLASSES[:60], size, epsilon=epsilon, random_state=0)
    assert len(set(picks)) == len(picks) == size


def test_each_prefix_matches_a_larger_random_subsample():
    X, y = load_digits(return_X_y=True)
    X, model, test = X / 16, LogisticRegression(tol=1e-3), (X[1200:] / 16, y[1200:])
    picks = select_subset(model, X[:1200], y[:1200], 80, random_state=0)
    for size in (40, 80):
        ours = clone(model).fit(X[picks[:size]], y[picks[:size]]).score(*test)
        assert ours > random_score(model, X[:1200], y[:1200], test, 2 * size)


def test_ridge_on_a_few_rows_nearly_equals_ridge_on_all():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 10))
    y = X.sum(axis=1) + 3 * rng.normal(size=6000)
    picks, test = select_subset(Ridge(), X[:4000], y[:4000], 60, random_state=0), (X[4000:], y[4000:])
    assert Ridge().fit(X[picks], y[picks]).score(*test) > random_score(Ridge(), X[:4000], y[:4000], test, 600)


def test_validation_rows_set_the_aim():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
    for side in (-1, 1):
        X_val = side * np.abs(x[:300])
        picks = select_subset(
            Ridge(0.01),
            x,
            np.abs(x[:, 0]),
            30,
            X_val=X_val,
            y_val=np.abs(X_val[:, 0]),
            epsilon=0,
            random_state=0,
        )
        assert side * Ridge(0.01).fit(x[picks], np.abs(x[picks, 0])).coef_[0] > 0.7


def test_objectives_raise_the_rare_classs_recall():
    X, y = make_classification(3000, 6, weights=[0.93], class_sep=0.7, random_state=1)

    def recall(objective):
        picks = select_subset(LogisticRegression(), X, y, 80, objective=objective, random_state=0)
        return LogisticRegression().fit(X[picks], y[picks]).predict(X[y == 1]).mean()

    def costly_misses(outputs, y_val):
        return np.where(y_val == 1, 15, 1) * (expit(outputs) - y_val) / len(y_val)

    assert min(recall("balanced"), recall(costly_misses)) > recall(None) + 0.15


def test_progress(capsys, monkeypatch):
    calls = []
    select_subset(Ridge(), X, NUMBERS, 20, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == (20, 20)
    monkeypatch.setattr(choosing, "QUIET_SECONDS", 0)
    select_subset(Ridge(), X, NUMBERS, 20)
    assert "20 of 20 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 401}, "size is 401 but X has only 400 rows"),
        ({"y": CLASSES[:5]}, "y has 5 labels but X has 400 rows"),
        ({"y": CLASSES * 0}, "y has one class only"),
        ({"X": X * np.nan}, "cannot be trained on X and y: .*NaN"),
        ({"X_val": X}, "X_val was given without y_val"),
        ({"method": "best"}, "method must be one of"),
        ({"step": 5}, "step goes with method='first_order'"),
        ({"estimator": TfidfVectorizer()}, "estimator must be a classifier or a regressor"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        select_subset(**{"estimator": LogisticRegression(), "X": X, "y": CLASSES, "size": 10} | arguments)
