import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model as lm
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, label_binarize
from sklearn.svm import LinearSVC

from influsub_al.errors import InputError
from influsub_al.influence.hessian import Hessian
from influsub_al.subset.scores import influence_scores

TIGHT = {"tol": 1e-12, "max_iter": 5000}
NEWTON = {**TIGHT, "solver": "newton-cholesky"}
MODELS = {
    "logistic": ("binary", lm.LogisticRegression(C=0.1, **NEWTON)),
    "logistic, no penalty": ("binary", lm.LogisticRegression(C=np.inf, **NEWTON)),
    "logistic, no intercept": ("binary", lm.LogisticRegression(C=0.1, fit_intercept=False, **NEWTON)),
    "logistic, weighted": ("binary", lm.LogisticRegression(C=0.1, class_weight={"yes": 3}, **NEWTON)),
    "liblinear": ("binary", lm.LogisticRegression(C=0.1, solver="liblinear", intercept_scaling=0.4, **TIGHT)),
    "softmax": ("classes", lm.LogisticRegression(C=0.1, **NEWTON)),
    "softmax, no penalty": ("classes", lm.LogisticRegression(C=np.inf, **NEWTON)),
    "softmax, weighted": ("classes", lm.LogisticRegression(C=0.1, class_weight={0: 3, 2: 0.5}, **NEWTON)),
    "least squares": ("number", lm.LinearRegression()),
    "ridge": ("number", lm.Ridge(alpha=30)),
    "ridge, no intercept": ("number", lm.Ridge(alpha=30, fit_intercept=False)),
    "ridge, three targets": ("numbers", lm.Ridge(alpha=np.array([1.0, 30.0, 300.0]))),
    "ridge classifier": ("classes", lm.RidgeClassifier(alpha=30, class_weight={0: 3})),
    "poisson": ("count", lm.PoissonRegressor(alpha=0.5, **NEWTON)),
    "gamma": ("positive", lm.GammaRegressor(alpha=0.5, **NEWTON)),
    "tweedie": ("count", lm.TweedieRegressor(power=1.5, alpha=0.5, **NEWTON)),
    "tweedie, identity": ("number", lm.TweedieRegressor(power=0, alpha=0.5, **NEWTON)),
    "huber": ("number", lm.HuberRegressor(alpha=10, **TIGHT)),
    "squared hinge": ("binary", LinearSVC(C=0.02, dual=False, intercept_scaling=0.5, **TIGHT)),
    "squared hinge, weighted": ("classes", LinearSVC(C=0.02, dual=False, class_weight={0: 3}, **TIGHT)),
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def validation_loss(model, X, y, before):
    """Each model's loss, written without the package. Huber's is judged at the scale that it had `before`."""
    if isinstance(model, lm.LogisticRegression):
        return metrics.log_loss(y, model.predict_proba(X))
    if isinstance(model, LinearSVC | lm.RidgeClassifier):
        margins = label_binarize(y, classes=model.classes_, neg_label=-1)
        gaps = 1 - margins * model.decision_function(X).reshape(len(y), -1)
        return ((gaps.clip(0) if isinstance(model, LinearSVC) else gaps) ** 2).sum() / len(y)
    if isinstance(model, lm.HuberRegressor):
        size, edge = np.abs(y - model.predict(X)) / before.scale_, model.epsilon
        return before.scale_ * np.where(size < edge, size**2, 2 * edge * size - edge**2).mean()
    if isinstance(model, lm.LinearRegression | lm.Ridge):
        return ((model.predict(X) - y) ** 2).sum() / len(y)
    power = {lm.PoissonRegressor: 1, lm.GammaRegressor: 2}.get(type(model)) or model.power
    return metrics.mean_tweedie_deviance(y, model.predict(X), power=power)


def real_drop(model, train, added, val, weight=1.0, risk=validation_loss):
    X, y = np.concatenate([train[0], added[0]]), np.concatenate([train[1], added[1]])
    weights = np.r_[np.ones(len(train[1])), np.full(len(added[1]), weight)]
    refit = clone(model).fit(X, y, sample_weight=weights)
    return risk(model, *val, model) - risk(refit, *val, model)


def real_drops(model, train, pool, val, weight=1.0, risk=validation_loss):
    rows = ((pool[0][[i]], pool[1][[i]]) for i in range(len(pool[1])))
    return np.array([real_drop(model, train, row, val, weight, risk) / weight for row in rows])


def scores_of(model, train, pool, val, **options):
    return influence_scores(model, *train, *pool, X_val=val[0], y_val=val[1], **options)


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("name", MODELS)
def test_scores_match_finite_differences_in_the_row_weight(name, draw):
    kind, model = MODELS[name]
    train, pool, val = draw(kind, 200), draw(kind, 6, 1), draw(kind, 50, 2)
    model = clone(model).fit(*train)
    # These solvers stop too early to resolve a smaller weight.
    weight, tolerance = (0.2, 0.02) if name == "huber" else (0.01, 1e-3)
    slopes = real_drops(model, train, pool, val, weight)
    assert relative_error(scores_of(model, train, pool, val), slopes) < tolerance


@pytest.mark.parametrize("name", MODELS)
def test_scores_match_real_refits(name, draw):
    kind, model = MODELS[name]
    train, pool, val = draw(kind, 1000), draw(kind, 6, 1), draw(kind, 30, 2)
    model = clone(model).fit(*train)
    assert relative_error(scores_of(model, train, pool, val), real_drops(model, train, pool, val)) < 0.08


@pytest.mark.parametrize("added", [1, 5])
@pytest.mark.parametrize(
    "name",
    [
        "logistic",
        "softmax",
        "least squares",
        "ridge",
        "poisson",
        "gamma",
        "tweedie",
        "huber",
        "squared hinge",
    ],
)
def test_the_error_falls_as_one_over_m_squared(name, added, draw):
    kind, model = MODELS[name]
    sizes, errors, val = (150, 600, 2400), [], draw(kind, 50, 2)
    batches = [draw(kind, added, 10 + seed) for seed in range(7)]
    for size in sizes:
        train = draw(kind, size)
        fitted = clone(model).fit(*train)
        misses = [scores_of(fitted, train, b, val).sum() - real_drop(fitted, train, b, val) for b in batches]
        errors.append(np.abs(misses).mean())
    slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
    assert -2.4 < slope < -1.6  # a wrong score would leave an error that falls as 1/M


@pytest.mark.parametrize("name", MODELS)
def test_sparse_rows_get_the_same_scores_without_forming_the_hessian(name, draw, monkeypatch):
    kind, model = MODELS[name]
    sets = draw(kind, 200), draw(kind, 20, 1), draw(kind, 50, 2)
    model = clone(model).fit(*sets[0])
    expected = scores_of(model, *sets)
    monkeypatch.delattr(Hessian, "_scaled_matrix")
    assert relative_error(scores_of(model, *[(sparse.coo_matrix(X), y) for X, y in sets]), expected) < 1e-5


def test_wide_dense_rows_match_refits_without_forming_the_hessian(draw, monkeypatch):
    train, pool, val = (draw("number", rows, seed, width=3000) for seed, rows in enumerate([60, 4, 30]))
    model = lm.Ridge(alpha=100).fit(*train)
    monkeypatch.delattr(Hessian, "_scaled_matrix")
    slopes = real_drops(model, train, pool, val, 1e-6)
    assert relative_error(scores_of(model, train, pool, val), slopes) < 1e-3


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_singular_hessian_gives_the_scores_of_the_columns_that_matter(container, draw):
    sets = draw("number", 200), draw("number", 20, 1), draw("number", 50, 2)
    padded = [(np.column_stack([X, X[:, 0] - X[:, 1], 0 * y, 0 * y + 0.3]), y) for X, y in sets]
    model = lm.LinearRegression().fit(*padded[0])
    scores = scores_of(model, *[(container(X), y) for X, y in padded])
    assert relative_error(scores, scores_of(lm.LinearRegression(), *sets)) < 1e-5


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_validation_rows_outside_the_span_of_the_training_rows(container, draw):
    (X, y), pool, val = draw("number", 200), draw("number", 20, 1), draw("number", 50, 2)
    for rows in (X, pool[0]):
        rows[:, 3] = rows[:, 0]
    model = lm.LinearRegression().fit(X, y)
    scores = scores_of(model, (container(X), y), pool, val)
    assert relative_error(scores, real_drops(model, (X, y), pool, val, 1e-3)) < 1e-3


def test_units_and_offsets_of_features_do_not_matter(draw):
    sets = draw("number", 200), draw("number", 20, 1), draw("number", 50, 2)
    raw = [(X * [1e-2, 1, 1e2, 1] + [0, 0, 0, 1.7e9], y) for X, y in sets]
    assert (
        relative_error(scores_of(lm.LinearRegression(), *raw), scores_of(lm.LinearRegression(), *sets)) < 1e-4
    )


def test_balanced_class_weights_count_as_frozen(draw):
    sets = draw("classes", 200), draw("classes", 20, 1), draw("classes", 50, 2)
    frozen = dict(enumerate(200 / 3 / np.bincount(sets[0][1])))
    scores = [scores_of(lm.LogisticRegression(class_weight=w, **NEWTON), *sets) for w in ("balanced", frozen)]
    np.testing.assert_allclose(*scores, rtol=1e-6)


def test_pipelines_and_searches_are_scored_through_their_steps(draw):
    sets = draw("binary", 200), draw("binary", 20, 1), draw("binary", 50, 2)
    frames = [(pd.DataFrame(X, index=np.arange(len(y))[::-1]), pd.Series(y)) for X, y in sets]
    pipeline = make_pipeline(StandardScaler(), lm.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [0.1, 0.2]}, cv=2).fit(*frames[0])
    scaler, last = search.best_estimator_
    expected = scores_of(last, *[(scaler.transform(X), y) for X, y in frames])
    np.testing.assert_allclose(scores_of(search, *frames), expected)


def test_a_penalty_chosen_by_cross_validation_is_followed(draw):
    sets = draw("number", 200), draw("number", 20, 1), draw("number", 50, 2)
    chosen = lm.RidgeCV(alphas=[50, 500]).fit(*sets[0])
    np.testing.assert_allclose(scores_of(chosen, *sets), scores_of(lm.Ridge(chosen.alpha_), *sets))


def test_raw_text_through_a_pipeline():
    train = ["good film", "bad film", "good plot", "dull plot"], ["pos", "neg", "pos", "neg"]
    pool, val = (["dull", "dull"], ["neg", "pos"]), (["dull film", "good"], ["neg", "pos"])
    right, wrong = scores_of(make_pipeline(TfidfVectorizer(), lm.LogisticRegression()), train, pool, val)
    assert right > 0 > wrong


def test_chunks_dask_blocks_and_single_precision_agree(draw):
    train, (X, y), val = draw("classes", 200), draw("classes", 70_000, 1), draw("classes", 50, 2)
    model = lm.LogisticRegression().fit(*train)
    scores = scores_of(model, train, (X, y), val)
    np.testing.assert_allclose(scores[-5:], scores_of(model, train, (X[-5:], y[-5:]), val))
    for rows in (da.from_array(X, chunks=30_000), X.astype(np.float32)):
        assert relative_error(scores_of(model, train, (rows, y), val), scores) < 1e-5


def test_the_balanced_objective_gives_each_class_the_same_say(draw):
    def risk(model, X, y, _):
        losses = -model.predict_log_proba(X)[np.arange(len(y)), y]
        return np.mean([losses[y == k].mean() for k in range(3)])

    sets = draw("classes", 200), draw("classes", 6, 1), draw("classes", 50, 2)
    model = lm.LogisticRegression(**NEWTON).fit(*sets[0])
    scores = scores_of(model, *sets, objective="balanced")
    assert relative_error(scores, real_drops(model, *sets, 0.01, risk)) < 1e-3


def test_a_users_own_objective(draw):
    def risk(model, X, y, _):
        return np.sum(model.predict_proba(X)[:, 1] * np.where(y == "yes", -5, 1))

    def gradient(outputs, y):
        return expit(outputs) * expit(-outputs) * np.where(y == "yes", -5, 1)

    sets = draw("binary", 200), draw("binary", 6, 1), draw("binary", 50, 2)
    model = lm.LogisticRegression(**NEWTON).fit(*sets[0])
    scores = scores_of(model, *sets, objective=gradient)
    assert relative_error(scores, real_drops(model, *sets, 0.01, risk)) < 1e-3


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(),
        lm.Lasso(),
        lm.Ridge(positive=True),
        lm.LogisticRegression(l1_ratio=1, solver="saga"),
        LinearSVC(penalty="l1"),
        LinearSVC(loss="hinge"),
        make_pipeline(StandardScaler(), lm.ElasticNet()),
    ],
)
def test_a_model_with_no_hessian_is_told_what_to_use(model, draw):
    with pytest.raises(InputError, match=r"no Hessian.*Use LogisticRegression.*select_subset"):
        scores_of(model, *[draw("classes", 30)] * 3)


def test_bad_input_names_its_cause(draw):
    X, y = good = draw("classes", 30)
    model = lm.LogisticRegression().fit(X, y)
    with_gap = X.copy()
    with_gap[7, 1] = np.nan
    for sets, message in [
        ((good, (with_gap, y), good), "Row 7 of X holds NaN"),
        ((good, good, (with_gap, y)), "X_val does not suit.*NaN"),
        ((good, (X[:, :3], y), good), "rows of X have shape"),
        ((good, (X, y + 1), good), "label 3 is not among"),
        ((good, (X, y[:-1]), good), "29 labels but X has 30 rows"),
        ((good, good, (X, None)), "needs a labelled validation set"),
    ]:
        with pytest.raises(InputError, match=message):
            scores_of(model, *sets)
    with pytest.raises(InputError, match="needs a classifier"):
        scores_of(lm.Ridge(), good, good, good, objective="balanced")
    with pytest.raises(InputError, match="-1 is outside the range"):
        scores_of(lm.PoissonRegressor(), good, (X, y - 1), good)
