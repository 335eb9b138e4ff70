import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from influsub_al.errors import InputError
from influsub_al.subset.suspects import suspect_labels


def flip(y, classes):
    rng = np.random.default_rng(0)
    wrong = rng.random(len(y)) < 0.1
    return np.where(wrong, (y + rng.integers(1, classes, len(y))) % classes, y), wrong


def held_out_log_loss(model, X, y, cv):
    chances = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
    return -np.log(chances[np.arange(len(y)), y])


def documents(rows, classes, words):
    """Short texts that are half their class's own words, with a long tail of rare ones."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    ranks = (words ** rng.random((rows, 10))).astype(int)
    ranks[:, :5] += (1 + y[:, None]) * words
    return [" ".join(f"w{word}" for word in row) for row in ranks], y


@pytest.mark.parametrize(
    ("kind", "width", "container"),
    [
        ("number", 4, np.asarray),
        ("numbers", 4, np.asarray),
        ("number", 200, np.asarray),
        ("number", 200, sparse.csr_matrix),
    ],
)
def test_ridge_gets_its_exact_leave_one_out_loss(kind, width, container, draw):
    X, y = draw(kind, 40, width=width)
    model = lm.Ridge(alpha=3, tol=1e-12)
    errors = (cross_val_predict(model, X, y, cv=LeaveOneOut()) - y).reshape(40, -1)
    np.testing.assert_allclose(suspect_labels(model, container(X), y), (errors**2).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(("kind", "width"), [("binary", 10), ("classes", 10), ("classes", 100)])
def test_logistic_is_far_closer_to_real_refits_than_its_training_loss(kind, width, draw):
    X, y = draw(kind, 60, width=width)
    y = np.unique(y, return_inverse=True)[1]
    model = lm.LogisticRegression(C=0.2, class_weight={y[0]: 2}, tol=1e-8, max_iter=500)
    truth = held_out_log_loss(model, X, y, LeaveOneOut())
    in_sample = -model.fit(X, y).predict_log_proba(X)[y[:, None] == model.classes_]
    assert np.abs(suspect_labels(model, X, y) - truth).mean() < 0.15 * np.abs(in_sample - truth).mean()


@pytest.mark.parametrize(
    "model",
    [
        lm.HuberRegressor(),
        lm.PoissonRegressor(),
        lm.LinearRegression(),
        RandomForestRegressor(40, random_state=0),
        KNeighborsRegressor(),
    ],
)
def test_a_mistyped_number_comes_first(model, draw):
    X, y = draw("count", 150)
    y[17] = 40
    assert suspect_labels(model, X, y).argmax() == 17


@pytest.mark.parametrize(
    "model",
    [
        lm.LogisticRegression(C=0.05),
        LinearSVC(C=0.01),
        lm.RidgeClassifier(),
        GridSearchCV(lm.RidgeClassifier(), {"alpha": [1, 10]}, cv=2),
        RandomForestClassifier(40, random_state=0),
        KNeighborsClassifier(10),
        SVC(),
    ],
)
def test_flipped_digits_are_found_by_any_model(model):
    X, y = load_digits(return_X_y=True)
    noisy, wrong = flip(y[:900], 10)
    scores = suspect_labels(make_pipeline(StandardScaler(), model), X[:900], noisy)
    assert average_precision_score(wrong, scores) > 0.85


@pytest.mark.parametrize("classes", [2, 12])
def test_wide_sparse_text_does_as_well_as_cross_validation(classes):
    texts, y = documents(1500, classes, 2000)
    noisy, wrong = flip(y, classes)
    model = make_pipeline(TfidfVectorizer(), lm.LogisticRegression(C=10))
    by_folds = average_precision_score(wrong, held_out_log_loss(model, texts, noisy, 5))
    assert average_precision_score(wrong, suspect_labels(model, texts, noisy)) > by_folds - 0.01


def test_a_fit_to_these_rows_is_reused_and_any_other_is_not(draw, monkeypatch):
    X, y = draw("classes", 300)
    fresh = lm.LogisticRegression()
    expected = suspect_labels(fresh, X, y)
    assert not hasattr(fresh, "coef_")
    for other in (
        draw("classes", 300, 1),
        draw("binary", 300),
        draw("classes", 300, width=2),
        (X, flip(y, 3)[0]),
    ):
        np.testing.assert_allclose(suspect_labels(clone(fresh).fit(*other), X, y), expected)
    fitted = clone(fresh).fit(X, y)
    monkeypatch.setattr(lm.LogisticRegression, "fit", lambda *_: pytest.fail("refitted"))
    np.testing.assert_allclose(suspect_labels(fitted, X, y), expected)


def test_a_model_that_fits_every_row_exactly_still_ranks_them(draw):
    X, y = draw("number", 40, width=100)
    y[5] += 30
    assert suspect_labels(lm.LinearRegression(), X, y).argmax() == 5


@pytest.mark.parametrize(
    "model", [OneVsRestClassifier(lm.LogisticRegression()), KNeighborsClassifier(15), lm.RidgeClassifier()]
)
def test_several_labels_a_row(model, draw):
    X, _ = draw("classes", 200)
    y = (X[:, :3] > 0.5).astype(int)
    clearest = np.abs(X[:, :3] - 0.5).min(axis=1).argmax()
    y[clearest] = 1 - y[clearest]
    assert suspect_labels(model, X, y).argmax() == clearest


@pytest.mark.parametrize("model", [lm.LogisticRegression(), SVC()])
def test_a_class_with_one_row_is_suspect(model, draw):
    X, _ = draw("classes", 60)
    y = np.array(["usual"] * 59 + ["typo"])
    assert suspect_labels(model, X, y).argmax() == 59


def test_too_little_to_compare_is_refused(draw):
    X, y = draw("classes", 30)
    with pytest.raises(InputError, match="All 30 labels are the same"):
        suspect_labels(lm.LogisticRegression(), X, 0 * y)
    with pytest.raises(InputError, match="at least 3 rows"):
        suspect_labels(lm.Ridge(), X[:2], y[:2])


def test_the_only_row_of_a_category_is_not_accused_for_that(draw):
    X, y = draw("number", 100)
    y[50] += 20
    with_categories = sparse.hstack([X, sparse.eye(100, 5)], format="csr")
    assert suspect_labels(lm.LinearRegression(), with_categories, y).argmax() == 50


def test_among_wide_sparse_copies_the_odd_label_stands_out():
    texts, y = documents(700, 2, 2000)
    texts, y = [*texts, *["alpha beta gamma delta"] * 3], [*y, 0, 0, 1]
    model = make_pipeline(TfidfVectorizer(), lm.LogisticRegression(C=10, tol=1e-8))
    scores = suspect_labels(model, texts, y)[-2:]
    for score, row in zip(scores, (701, 702), strict=True):
        refit = clone(model).fit(np.delete(texts, row), np.delete(y, row))
        assert score == pytest.approx(-refit.predict_log_proba([texts[row]])[0, y[row]], rel=0.15)
