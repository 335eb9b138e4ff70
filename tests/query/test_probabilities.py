"""Every classifier's outputs become probabilities by one rule."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from influsub_al.estimators.outputs import probabilities

ONE_LABEL = [
    LogisticRegression(),
    make_pipeline(StandardScaler(), LinearSVC()),
    RidgeClassifier(),
    SVC(break_ties=True),
    OutputCodeClassifier(LinearSVC(), code_size=3, random_state=0),
]
SEVERAL_LABELS = [
    OneVsRestClassifier(LogisticRegression()),
    OneVsRestClassifier(LinearSVC()),
    MultiOutputClassifier(LinearSVC()),
    RidgeClassifier(),
    RandomForestClassifier(11, random_state=0),
]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", ONE_LABEL, ids=str)
def test_the_likeliest_class_is_the_predicted_one(model, classes):
    X, y = make_classification(150, n_informative=6, n_classes=classes, random_state=0)
    chances = probabilities(model.fit(X, np.array(list("dcba"))[y]), X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (model.classes_[chances.argmax(axis=1)] == model.predict(X)).all()


@pytest.mark.parametrize("model", SEVERAL_LABELS, ids=str)
def test_a_label_is_likely_where_it_is_predicted(model):
    X, y = make_multilabel_classification(150, n_classes=3, random_state=0)
    assert ((probabilities(model.fit(X, y), X) > 0.5) == model.predict(X)).all()


def test_a_margin_of_one_is_95_percent_sure():
    X, y = make_classification(100, random_state=0)
    svm = LinearSVC().fit(X, y)
    np.testing.assert_allclose(probabilities(svm, X)[:, 1], expit(3 * svm.decision_function(X)))


def test_a_multiclass_svm_is_unsure_on_a_border():
    X = np.array([[-1.0], [-1.1], [1.0], [1.1], [9.0], [9.1]])
    chances = probabilities(SVC(kernel="linear").fit(X, [0, 0, 1, 1, 2, 2]), np.array([[0.0]]))
    assert chances[0, 0] == pytest.approx(chances[0, 1], abs=0.01)


def test_a_label_that_never_varied_is_certain():
    X, y = make_multilabel_classification(60, n_classes=3, random_state=0)
    y[:, 0], y[:, 1] = 0, 1
    chances = probabilities(RandomForestClassifier(5).fit(X, y), X)
    assert (chances[:, :2] == [0, 1]).all()
