"""One contract for every estimator, container and setting, through stock modAL."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL.models import Committee, CommitteeRegressor
from sklearn import datasets, ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestCentroid
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from influsub_al import influence_query
from influsub_al.rows.containers import count_rows, take_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FOREST = ensemble.RandomForestClassifier(10, random_state=0)
CLASSIFIERS = [
    LogisticRegression(),
    LogisticRegression(class_weight="balanced"),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(random_state=0),
    linear_model.SGDClassifier("modified_huber", random_state=0),
    svm.LinearSVC(),
    svm.SVC(),
    svm.NuSVC(nu=0.2),
    FOREST,
    ensemble.GradientBoostingClassifier(n_estimators=5),
    ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3),
    ensemble.AdaBoostClassifier(n_estimators=5),
    ensemble.BaggingClassifier(svm.SVC(), 3),
    ensemble.VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())]),
    DecisionTreeClassifier(),
    KNeighborsClassifier(3),
    NearestCentroid(),
    GaussianNB(),
    LinearDiscriminantAnalysis(),
    MLPClassifier((8,), max_iter=30, random_state=0),
    GaussianProcessClassifier(),
    make_pipeline(LogisticRegression()),
    make_pipeline(StandardScaler().set_output(transform="pandas"), "passthrough", PCA(4), svm.SVC()),
    make_pipeline(SelectKBest(k=4), make_pipeline(StandardScaler(), LogisticRegression())),
    OneVsRestClassifier(svm.LinearSVC()),
    OneVsRestClassifier(FOREST),
    OneVsOneClassifier(LogisticRegression()),
    OutputCodeClassifier(LogisticRegression(), code_size=3, random_state=0),
    CalibratedClassifierCV(make_pipeline(StandardScaler(), svm.LinearSVC()), cv=2),
    GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [1, 10]}, cv=2),
]
MULTILABEL = [
    OneVsRestClassifier(svm.LinearSVC()),
    OneVsRestClassifier(LogisticRegression(class_weight="balanced")),
    OneVsRestClassifier(FOREST),
    MultiOutputClassifier(LogisticRegression()),
    MultiOutputClassifier(svm.LinearSVC()),
    ClassifierChain(LogisticRegression()),
    linear_model.RidgeClassifier(),
    FOREST,
    KNeighborsClassifier(3),
    MLPClassifier((8,), max_iter=30, random_state=0),
]
REGRESSORS = [
    Ridge(),
    linear_model.LinearRegression(),
    linear_model.Lasso(0.1),
    linear_model.PoissonRegressor(),
    svm.SVR(),
    ensemble.RandomForestRegressor(10),
    ensemble.HistGradientBoostingRegressor(max_iter=5),
    KNeighborsRegressor(3),
    MLPRegressor(hidden_layer_sizes=(8,), max_iter=30),
    GaussianProcessRegressor(),
    TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge()), func=np.log, inverse_func=np.exp),
]
SMOOTH = [
    *(("binary", m) for m in (LogisticRegression(), svm.LinearSVC(), linear_model.RidgeClassifier())),
    *(("multiclass", m) for m in (make_pipeline(StandardScaler(), LogisticRegression()), svm.LinearSVC())),
    *(("number", m) for m in (Ridge(), Ridge(fit_intercept=False), linear_model.LinearRegression())),
    *(("number", m) for m in (linear_model.HuberRegressor(), linear_model.GammaRegressor())),
    ("numbers", Ridge()),
]
CASES = [
    *((task, model) for task in ("binary", "multiclass") for model in CLASSIFIERS),
    *(("multilabel", model) for model in MULTILABEL),
    *(("number", model) for model in REGRESSORS),
    ("numbers", Ridge()),
    ("two targets", FOREST),
]


def as_words(X):
    return [" ".join(f"w{j}x{round(2 * value + 40)}" for j, value in enumerate(row)) for row in X]


CONTAINERS = {
    "float32": (lambda X: X.astype("f4"), None),
    "integers": (lambda X: (X * 10).astype(int), None),
    "fortran": (np.asfortranarray, None),
    "lists": (lambda X: X.tolist(), None),
    "csr": (sp.csr_matrix, None),
    "csc": (sp.csc_array, None),
    "coo": (sp.coo_matrix, None),
    "frame": (lambda X: pd.DataFrame(X, columns=list("abcdef"), index=np.arange(len(X))[::-1] // 2), None),
    "numbered frame": (pd.DataFrame, None),
    "strings": (as_words, TfidfVectorizer()),
    "string array": (lambda X: np.array(as_words(X)), TfidfVectorizer()),
    "series": (lambda X: pd.Series(as_words(X), index=np.arange(len(X))[::-1]), TfidfVectorizer()),
    "dicts": (lambda X: [dict(zip("abcdef", row, strict=True)) for row in X], DictVectorizer()),
}


def data(task):
    X, y = datasets.make_classification(260, 6, n_informative=4, n_classes=3, random_state=1)
    return X, {
        "binary": np.where(y == 0, "yes", "no"),
        "multiclass": y * 10,
        "multilabel": (X[:, :3] > 0).astype(int),
        "two targets": np.c_[y, X[:, 0] > 0],
        "number": np.exp(X[:, 0] / 3 + X[:, 1] ** 2 / 20),
        "numbers": X[:, :2] ** 2,
    }[task]


def check_contract(learner, X, y, contain=lambda X: X, **options):
    pool, X_val = contain(X[40:220]), contain(X[220:])
    for setting in ({}, {"X_val": X_val}, {"X_val": X_val, "y_val": y[220:]}):
        arguments = {"n_instances": 12, "random_state": 3, "epsilon": 0.3} | setting | options
        positions, rows, drops = learner.query(pool, return_metrics=True, **arguments)
        assert positions.shape == drops.shape == (12,)
        assert positions.dtype.kind == "i"
        assert len(set(positions)) == count_rows(rows) == 12
        assert 0 <= positions.min() <= positions.max() < 180
        assert 0 < np.isnan(drops).sum() < 12
        assert not np.isinf(drops).any()
        assert np.nanmax(drops) > 0
    np.testing.assert_array_equal(positions, influence_query(learner, pool, **arguments)[0])
    learner.teach(rows, y[40:220][positions])
    return positions, rows


@pytest.mark.parametrize(("task", "model"), CASES, ids=lambda value: " ".join(str(value).split())[:50])
def test_estimators(learner_for, task, model):
    X, y = data(task)
    learner = learner_for(clone(model), X[:40], y[:40])
    check_contract(learner, X, y)
    assert len(learner.X_training) == 52
    assert len(set(learner_for(clone(model)).query(X, n_instances=12)[0])) == 12


@pytest.mark.parametrize("contain", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("task", "model"), SMOOTH, ids=lambda value: " ".join(str(value).split())[:50])
def test_own_hessian(learner_for, task, model, contain):
    X, y = data(task)
    model = clone(model)
    if "standardscaler" in model.get_params():
        model.set_params(standardscaler__with_mean=False)
    check_contract(learner_for(model, contain(X[:40]), y[:40]), X, y, contain, kernel="model")


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize(
    ("task", "model"), [("multiclass", LogisticRegression()), ("binary", FOREST), ("number", Ridge())]
)
def test_containers(learner_for, name, task, model):
    X, y = data(task)
    contain, step = CONTAINERS[name]
    model = clone(make_pipeline(step, model) if step else model)
    assert len(set(learner_for(clone(model)).query(contain(X), n_instances=12)[0])) == 12
    if name == "dicts":  # modAL cannot teach these
        learner = learner_for(model, contain(X[:40]), y[:40])
        assert len(set(learner.query(contain(X[40:]), n_instances=12)[0])) == 12
        return
    learner = learner_for(model, contain(X[:40]), y[:40])
    positions, rows = check_contract(learner, X, y, contain)
    expected = take_rows(contain(X[40:220]), positions)
    assert np.array_equal(*(part.toarray() if sp.issparse(part) else part for part in (rows, expected)))
    assert count_rows(learner.X_training) == 52


@pytest.mark.parametrize(
    ("task", "kind", "models"),
    [
        ("multiclass", Committee, [LogisticRegression(), FOREST, svm.SVC()]),
        ("binary", Committee, [make_pipeline(StandardScaler(), svm.LinearSVC()), GaussianNB()]),
        ("number", CommitteeRegressor, [Ridge(), KNeighborsRegressor(3)]),
    ],
)
def test_committees(learner_for, task, kind, models):
    X, y = data(task)
    members = [learner_for(clone(model), X[i : i + 30], y[i : i + 30]) for i, model in enumerate(models)]
    check_contract(kind(members, query_strategy=influence_query), X, y)
    untrained = kind([learner_for(clone(model)) for model in models], query_strategy=influence_query)
    assert len(set(untrained.query(X, n_instances=5)[0])) == 5
