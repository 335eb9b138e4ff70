import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from influsub_al.errors import InputError
from influsub_al.subset.first_order import first_order_subset


def choose(model, X, y, size, val, *, epsilon=0.0, step=5, seed=0, **options):
    options = {"objective": None, "rng": np.random.default_rng(seed), **options}
    return first_order_subset(
        model, X, y, size, X_val=val[0], y_val=val[1], epsilon=epsilon, step=step, **options
    )


def plain_scores(model, X, y, picks, val):
    """∇Rᵀ H⁻¹ ∇ℓ for every row, up to a constant factor, with both models' penalties set to 1."""
    model.fit(X[picks], y[picks])
    rows, val_rows = (np.column_stack([part, np.ones(len(part))]) for part in (X, val[0]))
    theta = np.append(model.coef_, model.intercept_)
    mean = expit if isinstance(model, LogisticRegression) else np.asarray
    fitted = mean(rows @ theta)
    curvature = fitted * (1 - fitted) if mean is expit else np.ones(len(y))
    hessian = rows[picks].T @ (rows[picks] * curvature[picks, None]) + np.diag([1.0] * X.shape[1] + [0.0])
    risk_gradient = val_rows.T @ (mean(val_rows @ theta) - val[1])
    return (fitted - y) * (rows @ np.linalg.solve(hessian, risk_gradient))


@pytest.mark.parametrize(("epsilon", "step"), [(0, 1), (0, 5), (0.4, 1), (0.4, 10)])
@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_it_equals_a_plain_loop(model, epsilon, step, draw):
    (X, y), val = draw("number", 300), draw("number", 60, 1)
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(300).tolist()
    expected = shuffled[:10]
    if isinstance(model, LogisticRegression):
        y, val = (y > 0.5).astype(int), (val[0], (val[1] > 0.5).astype(int))
        other_class = next(row for row in shuffled if y[row] != y[shuffled[0]])
        expected = list(dict.fromkeys([shuffled[0], other_class, *shuffled]))[:10]
    while len(expected) < 43:
        best_first = np.argsort(-plain_scores(model, X, y, expected, val))
        for _ in range(min(step, 43 - len(expected))):
            source = shuffled if rng.random() < epsilon else best_first
            expected.append(next(row for row in source if row not in expected))
    assert choose(model, X, y, 43, val, epsilon=epsilon, step=step).tolist() == expected


@pytest.mark.parametrize("size", [1, 7, 40])
def test_any_size_up_to_all_rows_even_among_copies(size, draw):
    X, y = (np.repeat(part, 10, axis=0) for part in draw("number", 4))
    assert len(set(choose(Ridge(), X, y, size, draw("number", 20, 1), epsilon=0.5))) == size


def test_rare_classes_and_categories_do_not_stop_the_first_fits():
    X = pd.DataFrame({"code": np.arange(200) % 40})
    y = np.where(np.arange(200) == 123, "rare", np.where(X["code"] < 20, "low", "high"))
    val, calls = (X[:41], np.append(y[:40], "never seen")), []
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    picks = choose(model, X, y, 20, val, progress=lambda *call: calls.append(call))
    assert 123 in picks[:3]
    assert calls == [(15, 20), (20, 20)]


def test_the_objective_steers_the_picks(draw):
    (X, y), val = draw("number", 300), draw("number", 60, 1)
    low, high = (
        choose(Ridge(), X, y, 40, val, objective=lambda outputs, _, sign=sign: sign * np.ones_like(outputs))
        for sign in (1, -1)
    )
    assert y[low].mean() + 1 < y[high].mean()


def test_a_model_with_no_hessian_is_refused(draw):
    with pytest.raises(InputError, match="no Hessian"):
        choose(DecisionTreeClassifier(), *draw("classes", 50), 20, draw("classes", 20))
