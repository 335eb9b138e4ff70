"""Input that could pass unnoticed gives the clean input's result, or an error that names it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from influsub_al import influence_query, influence_scores, select_subset, suspect_labels
from influsub_al.errors import InputError


@pytest.fixture
def frame(table):
    return pd.DataFrame(table[0], columns=list("abcdefgh"))


@pytest.fixture(params=["query", "cold query", "second_order", "first_order", "scores"])
def with_validation(request, learner_for, frame, table):
    """Each public function, as a function of the validation set."""
    X, y, model = frame[:200], table[1][:200], LogisticRegression()

    def run(X_val, y_val):
        given = {"X_val": X_val, "y_val": y_val}
        if request.param == "scores":
            return influence_scores(model, X, y, X, y, **given)
        if request.param.endswith("order"):
            return select_subset(model, X, y, 20, method=request.param, random_state=0, **given)
        learner = learner_for(model, X[:40], y[:40]) if request.param == "query" else learner_for(model)
        return influence_query(learner, X[40:], 10, random_state=0, **given)[0]

    run.has_labels = request.param != "cold query"
    return run


def test_validation_columns_are_matched_by_name(with_validation, frame, table):
    X_val, y_val = frame[500:], table[1][500:]
    np.testing.assert_allclose(with_validation(X_val.iloc[:, ::-1], y_val), with_validation(X_val, y_val))
    with pytest.raises(InputError, match=r"X_val and .* same columns, but only one has 'a', 'z'"):
        with_validation(X_val.rename(columns={"a": "z"}), y_val)


def test_validation_labels_of_other_classes_are_refused(with_validation, frame, table):
    if with_validation.has_labels:
        with pytest.raises(InputError, match=r"y_val and y\w* have no class in common|label 1\d is not"):
            with_validation(frame[500:], table[1][500:] + 10)
    else:  # with no label yet, no class is known to be wrong
        assert len(with_validation(frame[500:], table[1][500:] + 10)) == 10


def test_the_pools_columns_are_matched_by_name(learner_for, frame, table, picks):
    learner = learner_for(LogisticRegression(), frame[:40], table[1][:40])
    np.testing.assert_array_equal(picks(learner, frame.iloc[:, ::-1]), picks(learner, frame))


def test_scored_columns_are_matched_by_name(frame, table):
    y, given = table[1], {"X_val": frame, "y_val": table[1]}
    plain, turned = (
        influence_scores(LogisticRegression(), frame, y, X, y, **given) for X in (frame, frame.iloc[:, ::-1])
    )
    np.testing.assert_allclose(plain, turned)


def test_the_first_few_labels_may_share_no_class_with_the_validation_rows(learner_for, table, picks):
    X, _ = table
    picks(learner_for(LogisticRegression(), X[:3], [0, 1, 2]), X[3:], X_val=X[:4], y_val=[3, 4, 5, 5])


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
def test_numbers_held_as_objects_are_numbers(table, model):
    X, y = table[0], table[0][:, 0] ** 2 if isinstance(model, Ridge) else table[1]
    np.testing.assert_array_equal(suspect_labels(model, X, y.astype(object)), suspect_labels(model, X, y))
    plain, boxed = (select_subset(model, X, labels, 12, random_state=0) for labels in (y, y.astype(object)))
    np.testing.assert_array_equal(plain, boxed)


@pytest.mark.parametrize("unit", [2.0**83, 2.0**-83])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("model", [KNeighborsClassifier(3), KNeighborsRegressor(3), None])
def test_huge_and_tiny_features_give_the_picks_of_ordinary_ones(
    learner_for, table, picks, model, container, unit
):
    def picked(X):
        learner = learner_for(model, X[:40], table[1][:40]) if model else learner_for(LogisticRegression())
        return picks(learner, X[40:], 5)

    np.testing.assert_array_equal(picked(container(table[0] * unit)), picked(container(table[0])))


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
def test_one_huge_cell_leaves_the_drops_finite(learner_for, table, pool, picks, model):
    pool[7, 2] = 1e25
    picks(learner_for(model, table[0][:40], table[1][:40]), pool)
