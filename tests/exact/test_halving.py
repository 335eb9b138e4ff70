import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier

from influsub_al.errors import InputError
from influsub_al.subset import halving
from influsub_al.subset.choosing import select_subset
from influsub_al.subset.halving import InfluenceHalvingSearchCV

ALPHAS = {"alpha": [1, 1e3, 1e4, 1e5]}


def test_rounds_train_on_prefixes_chosen_inside_each_training_fold(draw, monkeypatch):
    X, y = draw("number", 600)
    groups, selections, fits = np.arange(600) % 6, [], []

    def watched(estimator, rows, labels, size, **options):
        picks = select_subset(estimator, rows, labels, size, **options)
        selections.append((set(labels), labels[picks].tolist()))
        return picks

    class Recorder(Ridge):
        def fit(self, rows, labels):
            fits.append(labels.tolist())
            return super().fit(rows, labels)

    monkeypatch.setattr(halving, "select_subset", watched)
    options = {"cv": GroupKFold(2), "max_selected": 120, "refit": False, "random_state": 0}
    search = InfluenceHalvingSearchCV(Recorder(), ALPHAS, selector=Ridge(), **options).fit(
        X, y, groups=groups
    )
    assert search.n_resources_ == [200, 600]
    assert len(selections) == 2
    for fold, (train, _) in enumerate(GroupKFold(2).split(X, y, groups)):
        offered, picks = selections[fold]
        first, last = fits[fold], fits[fold - 2]
        assert offered == set(last) == set(y[train])
        assert (first, last[:120]) == (picks[:100], picks)


def test_the_scoring_rows_have_no_say_in_the_selection(draw):
    X, y = draw("number", 300)
    fold = [(np.arange(200), np.arange(200, 300))]
    search = InfluenceHalvingSearchCV(Ridge(), ALPHAS, cv=fold, return_train_score=True, random_state=0)
    changed = np.r_[y[:200], -y[200:]]
    searches = (clone(search).fit(X, labels) for labels in (y, changed))
    # scikit-learn 1.10 keeps the earlier rounds under another name.
    first, second = (getattr(one, "all_cv_results_", one.cv_results_) for one in searches)
    np.testing.assert_array_equal(first["mean_train_score"][:4], second["mean_train_score"][:4])
    assert first["mean_test_score"][0] > second["mean_test_score"][0]


def test_it_behaves_as_a_scikit_learn_search(draw):
    X, y = draw("number", 400)
    frame = pd.DataFrame(X, index=np.arange(400) % 7)
    search = clone(InfluenceHalvingSearchCV(Ridge(), ALPHAS, cv=KFold(2), max_resources=200, random_state=0))
    search = pickle.loads(pickle.dumps(search.fit(frame, pd.Series(y))))
    assert search.best_params_ == {"alpha": 1}
    np.testing.assert_allclose(search.predict(frame), Ridge().fit(X, y).predict(X))


def test_a_model_with_no_hessian_can_be_searched(draw):
    X, _ = draw("number", 400)
    y = np.where(X[:, 0] > 1, "high", "low")
    grid = {"n_neighbors": [5, 60, 64]}
    assert InfluenceHalvingSearchCV(KNeighborsClassifier(), grid, cv=2).fit(X, y).best_params_ == {
        "n_neighbors": 5
    }


def test_a_bad_setting_is_named(draw):
    with pytest.raises(InputError, match="max_selected must be"):
        InfluenceHalvingSearchCV(LogisticRegression(), {"C": [1, 2]}, max_selected=0).fit(
            *draw("binary", 100)
        )
