"""Inputs that trip other active-learning tools."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from influsub_al import influence_query


def test_teach_with_frames_and_series(learner_for, table):
    X, y = pd.DataFrame(table[0]).add_prefix("x"), pd.Series(table[1])
    learner = learner_for(LogisticRegression(), X[:40], y[:40])
    learner.teach(X[40:50], y[40:50])
    learner.teach(X[50:60], y[50:60].to_numpy())
    learner.teach(X[60:90], y[60:90], only_new=True)
    pd.testing.assert_frame_equal(learner.X_training, X[:60])
    assert list(learner.y_training) == list(y[:60])
    assert learner.fit(X, y).score(X, y) > 0.6


def test_only_the_query_repairs_modal_and_only_inside_it():
    script = """
import sys, influsub_al
assert not {"numpy", "sklearn", "modAL"} & set(sys.modules)
import sklearn.utils, pandas
stock = sklearn.utils.check_X_y
from influsub_al import influence_query
from influsub_al.query.modal_repair import learners, repair_modal
assert sklearn.utils.check_X_y is stock and not hasattr(pandas.DataFrame, "append")
learners.check_X_y = working = lambda X, y, **options: None
repair_modal()
assert learners.check_X_y is working
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("size", [1, 2, 660])
def test_batch_sizes(learner, pool, size):
    positions, rows = learner.query(pool, n_instances=size)
    assert len(set(positions)) == size
    np.testing.assert_array_equal(rows, pool[positions])


def test_numbered_columns_are_not_taken_for_rows(learner, pool):
    frame = pd.DataFrame(pool[:8], index=[3, 3, 1, 0, 7, 7, 2, 5])
    positions, rows = learner.query(frame, n_instances=3)
    pd.testing.assert_frame_equal(rows, frame.iloc[positions])


@pytest.mark.parametrize(
    "model",
    [HistGradientBoostingClassifier(max_iter=5), make_pipeline(SimpleImputer(), LogisticRegression())],
)
def test_nan_where_the_model_accepts_it(learner_for, table, picks, model):
    X, y = table
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    learner = learner_for(model, X[:100], y[:100])
    positions = picks(learner, X[100:])
    assert np.isnan(X[100:][positions]).any()
    learner.force_all_finite = False
    learner.teach(X[100:][positions], y[100:][positions])


def mixed_frame(rows=400):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    frame = pd.DataFrame(
        {
            "text": [f"{['good', 'bad'][label]} word{rng.integers(200)} item" for label in y],
            "town": pd.Categorical(rng.choice(["a", "b", None], rows)),
            "income": rng.lognormal(10, 1, rows),
        }
    )
    return frame, y


def test_mixed_columns_with_a_growing_vocabulary(learner_for, picks):
    frame, y = mixed_frame()
    columns = make_column_transformer(
        (TfidfVectorizer(), "text"),
        (OneHotEncoder(handle_unknown="ignore"), ["town"]),
        remainder="passthrough",
    )
    learner = learner_for(make_pipeline(columns, RandomForestClassifier(5)), frame[:20], y[:20])
    learner.force_all_finite = False
    widths = []
    for _ in range(3):
        positions = picks(learner, frame)
        learner.teach(frame.iloc[positions], y[positions])
        widths.append(learner.estimator[-1].n_features_in_)
    assert widths[0] < widths[1] < widths[2]


def test_categories_without_a_pipeline(learner_for, picks):
    frame, y = mixed_frame()
    frame = frame[["town", "income"]]
    picks(learner_for(HistGradientBoostingClassifier(max_iter=5), frame[:80], y[:80]), frame[80:])
    picks(learner_for(HistGradientBoostingClassifier()), mixed_frame()[0])


def test_sparse_stays_sparse(learner_for, picks):
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(
        (np.ones(30_000), rng.integers(1_000_000, size=30_000), np.arange(0, 30_001, 10)), (3000, 1_000_000)
    )
    learner = learner_for(LogisticRegression(solver="liblinear"), X[:50], np.arange(50) % 2)
    tracemalloc.start()
    picks(learner, X[50:])
    picks(learner, X[50:], kernel="model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # the labelled rows alone would take 400 MB


def test_sparse_and_dense_agree(learner_for, table, picks):
    X, y = table
    dense = picks(learner_for(LogisticRegression(), X[:40], y[:40]), X[40:], kernel="model")
    X = sp.csr_matrix(X)
    np.testing.assert_array_equal(
        dense, picks(learner_for(LogisticRegression(), X[:40], y[:40]), X[40:], kernel="model")
    )


def test_images_flattened_in_the_pipeline(learner_for, learner, table, picks):
    X, y = table
    images = X.reshape(-1, 2, 4)
    model = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(len(rows), -1)), LogisticRegression())
    np.testing.assert_array_equal(
        picks(learner_for(model, images[:40], y[:40]), images[40:]), picks(learner, X[40:])
    )


@pytest.mark.parametrize("one_class", [False, True])
def test_cold_start_covers_the_clusters(learner_for, picks, one_class):
    X, cluster = make_blobs(1000, 10, centers=8, random_state=0)
    learner = learner_for(LogisticRegression())
    if one_class:
        with pytest.raises(ValueError, match="class"):
            learner.teach(X[cluster == 0][:3], np.zeros(3))
    assert set(cluster[picks(learner, X, 8 - one_class)]) == set(range(one_class, 8))


def test_model_trained_elsewhere(learner_for, table, picks):
    X, y = table
    model = LogisticRegression().fit(X, y)
    sureness = model.predict_proba(X).max(axis=1)
    assert sureness[picks(learner_for(model), X)].mean() < np.quantile(sureness, 0.3)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_that_come_late(learner_for, picks):
    X, y = make_blobs(600, 6, centers=30, random_state=0)
    learner = learner_for(LogisticRegression(), X[:6], y[:6])
    positions = picks(learner, X, X_val=X[500:], y_val=y[500:])
    learner.teach(X[positions], y[positions])
    assert len(learner.estimator.classes_) > len(set(y[:6]))
    picks(learner, X)


@pytest.mark.filterwarnings("ignore:Label not")
@pytest.mark.parametrize(
    "model", [OneVsRestClassifier(LinearSVC()), RandomForestClassifier(30, random_state=0)]
)
def test_constant_label_is_not_contested(learner_for, table, picks, model):
    X = table[0]
    y = np.c_[np.zeros(len(X), int), X[:, 0] > 0]
    positions = picks(learner_for(model, X[:100], y[:100]), X[100:], 4)
    assert np.abs(X[100:][positions, 0]).min() < np.quantile(np.abs(X[:, 0]), 0.05)


def test_regression_labels_as_a_column(learner_for, table, picks):
    X = table[0]
    y = X[:, 0] ** 2
    flat, column = (
        picks(learner_for(Ridge(), X[:30], labels[:30]), X[80:], X_val=X[30:80], y_val=labels[30:80])
        for labels in (y, y[:, None])
    )
    np.testing.assert_array_equal(flat, column)


@pytest.mark.parametrize("contain", [np.asarray, sp.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("epsilon", [0, 0.5, 1])
def test_no_copy_while_other_rows_remain(learner, pool, picks, contain, epsilon):
    contested = pool[learner.predict_proba(pool).max(axis=1).argmin()]
    crowded = np.vstack([np.tile(contested, (8000, 1)), pool[:60]])
    assert len(np.unique(crowded[picks(learner, contain(crowded), 40, epsilon=epsilon)], axis=0)) == 40
    few = np.tile(pool[:4], (50, 1))
    positions = picks(learner, contain(few), 10, epsilon=epsilon)
    assert len(np.unique(few[positions[:4]], axis=0)) == 4


def test_labelled_rows_left_in_the_pool_go_last(learner, table, picks):
    assert picks(learner, table[0][:60], 20).min() == 40
    picks(learner, table[0][:60], 60)


def test_certain_probabilities(learner_for, table, picks):
    X, y = table
    picks(learner_for(DecisionTreeClassifier(), X[:40], y[:40]), X[40:])
    picks(learner_for(LogisticRegression(), X[:40], y[:40]), X[40:] * 1e6)
    picks(learner_for(LogisticRegression(), X[:40], y[:40]), np.zeros((30, 8)))


def test_global_seed_is_neither_read_nor_moved(learner, pool, picks):
    runs = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        runs.append(picks(learner, pool, epsilon=0.5))
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    np.testing.assert_array_equal(*runs)
    assert set(picks(learner, pool, epsilon=0.5, random_state=np.random.RandomState(1))) != set(runs[0])


@pytest.mark.parametrize("kernel", ["blend", "model"])
def test_read_only_inputs(learner_for, table, picks, kernel):
    X, y = table[0].astype("f4"), table[1]
    X.flags.writeable = y.flags.writeable = False
    learner = learner_for(LogisticRegression(), X[:40], y[:40])
    before = learner.estimator.coef_.copy()
    picks(learner, X[100:], X_val=X[40:100], y_val=y[40:100], kernel=kernel)
    np.testing.assert_array_equal(learner.estimator.coef_, before)


def test_batch_of_thousands_in_bounded_memory(learner):
    pool = np.random.default_rng(0).normal(size=(30_000, 8))
    tracemalloc.start()
    positions, _ = influence_query(learner, pool, 2000, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(positions)) == 2000
    assert peak < 100e6
