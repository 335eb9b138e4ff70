import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.tree import ExtraTreeClassifier

from influsub_al.errors import InputError
from influsub_al.simulation import Curves, labels_saved, margin, random, replay

X, Y = make_classification(300, n_features=5, random_state=0)
LABELS = 10 * np.arange(1, 21)


def test_strategies_share_each_seeds_split_and_start_and_never_see_the_test_rows():
    seen = {"a": [], "b": []}

    def spy(name):
        def strategy(model, X_train, y_train, pool, size, rng):
            seen[name].append((set(X_train[:, 0]), set(pool[:, 0])))
            return np.arange(size) if name == "a" else np.arange(size) + 1

        return strategy

    class Recorder(RidgeClassifier):
        def predict(self, rows):
            tested.append(set(rows[:, 0]))
            return super().predict(rows)

    tested = []
    curves = replay(Recorder(), X, Y, {name: spy(name) for name in seen}, batch_size=10, rounds=3, seeds=[7])
    assert curves.labels.tolist() == [10, 20, 30]
    assert seen["a"][0] == seen["b"][0]
    assert seen["a"][1] != seen["b"][1]
    for labelled, pool in seen["a"] + seen["b"]:
        assert (len(labelled) + len(pool), len(labelled | pool | tested[0])) == (200, 300)
    assert all(rows == tested[0] for rows in tested)


def test_an_unseeded_model_repeats_whatever_the_number_of_jobs():
    first, second = (
        replay(
            ExtraTreeClassifier(), X, Y, {"r": random}, batch_size=5, rounds=3, seeds=2, n_jobs=jobs
        ).scores["r"]
        for jobs in (1, 2)
    )
    np.testing.assert_array_equal(first, second)
    assert first[0].tolist() != first[1].tolist()


def test_a_start_with_one_class():
    rare = (np.arange(300) % 50 == 0).astype(int)
    curves = replay(LogisticRegression(), X, rare, {"m": margin}, batch_size=1, rounds=3, seeds=3)
    assert (curves.scores["m"] > 0.9).all()


@pytest.mark.parametrize("kind", [LogisticRegression, RidgeClassifier])
def test_margin_takes_the_most_contested_rows(kind):
    model = kind().fit(X, Y)
    picks = margin(model, X, Y, X, 5, np.random.default_rng(0))
    assert picks.tolist() == np.argsort(np.abs(model.decision_function(X)))[:5].tolist()


def test_a_budget_past_the_pool_and_repeated_picks_are_refused():
    with pytest.raises(InputError, match="need 220 rows to label, but the pool has 200"):
        replay(RidgeClassifier(), X, Y, {"r": random}, batch_size=11)
    with pytest.raises(InputError, match="10 different positions"):
        replay(RidgeClassifier(), X, Y, {"bad": lambda *_: [0] * 10}, batch_size=10)


def made_up_curves(speed, noise=0.0, seed=0):
    """Influence learns from each label what random learns from `speed` of them."""
    rng = np.random.default_rng(seed)
    luck = rng.lognormal(0, noise, size=(2, 10, 1))
    return Curves(LABELS, {"influence": np.log(LABELS * speed * luck[0]), "random": np.log(LABELS * luck[1])})


@pytest.mark.parametrize("speed", [1, 1.5, 3])
def test_a_known_saving_is_recovered(speed):
    assert labels_saved(made_up_curves(speed)).times == pytest.approx(speed, rel=0.02)


def test_a_loss_is_reported_and_data_sets_combine_geometrically():
    assert labels_saved(made_up_curves(0.7)).high < 0.8
    assert labels_saved([made_up_curves(1), made_up_curves(2.25)]).times == pytest.approx(1.5, rel=0.02)


def test_the_interval_covers_the_truth_and_is_no_wider_than_it_must_be():
    savings = [labels_saved(made_up_curves(2, 0.2, seed)) for seed in range(60)]
    assert np.mean([saving.low < 2 < saving.high for saving in savings]) >= 0.88
    assert np.mean([np.log(saving.high / saving.low) for saving in savings]) < 0.45


def test_luck_that_both_strategies_share_does_not_widen_the_interval():
    shared = np.random.default_rng(0).normal(size=(10, 1))
    curves = made_up_curves(2)
    saving = labels_saved(Curves(LABELS, {name: runs + shared for name, runs in curves.scores.items()}))
    assert saving.high / saving.low == pytest.approx(1)
