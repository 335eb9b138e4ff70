import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeClassifier

from influsub_al.errors import InputError
from influsub_al.features import Featurizer
from influsub_al.labelling.labeller import Labeller
from influsub_al.simulation import Curves, Saving, Simulation, simulate

QUICK = {"rounds": 6, "seeds": 3}


def test_influence_saves_labels_where_some_groups_are_rare():
    X, groups = make_blobs([300] * 2 + [30] * 10, n_features=8, random_state=0)
    result = simulate(X, groups, batch_size=5, rounds=8, seeds=4)
    assert list(result.curves.scores) == ["influence", "margin", "random"]
    assert result.savings["random"].low > 1
    assert "fewer labels than random" in str(result)
    assert result.to_dict()["labels_to_match_random"] < 40


def test_numbers_with_the_users_estimator_have_no_margin_strategy():
    X = np.random.default_rng(0).normal(size=(100, 3))
    result = simulate(X, X.sum(axis=1), Ridge(), **QUICK)
    assert (result.metric, result.classes, list(result.savings)) == ("r2", None, ["random"])
    assert result.curves.labels.tolist() == [5, 10, 15, 20, 25, 30]
    assert result.curves.typical("influence")[-1] > 0.95


def test_a_list_of_texts_with_a_lopsided_label():
    texts = [f"{'refund my money' if i % 12 == 0 else 'thanks a lot'} order {i}" for i in range(150)]
    result = simulate(texts, ["refund" in text for text in texts], text_encoder="tfidf", **QUICK)
    assert result.metric == "balanced-accuracy"
    assert result.curves.typical("influence")[-1] > 0.8


@pytest.mark.parametrize(
    ("saving", "words"),
    [
        (Saving(2, 1.5, 2.5), "needs 50% fewer labels than random"),
        (Saving(1.2, 0.9, 1.5), "No clear saving"),
        (Saving(0.8, 0.7, 0.9), "No saving: influence needs 25% more"),
    ],
)
def test_a_saving_is_claimed_only_if_its_interval_is_above_one(saving, words, tmp_path):
    runs = np.tile(np.linspace(0.5, 0.9, 6), (3, 1))
    curves = Curves(np.arange(1, 7), {"influence": runs, "random": runs})
    result = Simulation(curves, {"random": saving}, "accuracy", 100, 100, 2)
    assert words in str(result)
    assert result.to_dict()["times_fewer_labels"]["random"]["saves"] == (saving.low > 1)
    result.plot(tmp_path / "curves.svg", title=r"$\oops$.csv")
    assert words in (tmp_path / "curves.svg").read_text()


def test_bad_input_names_its_cause():
    X, y = pd.DataFrame({"x": np.arange(90.0)}), np.arange(90) % 2
    for arguments, options, message in [
        ((X[:20], y[:20]), {}, "needs 60 rows or more.*not 20"),
        ((X, 0 * y), {}, "All 90 labels are the same"),
        ((X, y), {"seeds": 2}, "needs 3 seeds"),
        ((X, y), {"metric": "r2"}, "metric must be one of 'accuracy'"),
        ((X, y), {"batch_size": 10}, "need 200 rows to label, but the pool has 60"),
    ]:
        with pytest.raises(InputError, match=message):
            simulate(*arguments, **options)


def test_numbers_held_as_objects_are_numbers():
    X = np.random.default_rng(0).normal(size=(90, 2))
    plain, boxed = (simulate(X.astype(t), X.sum(axis=1).astype(t), **QUICK) for t in (float, object))
    assert boxed.metric == "r2"
    assert min(one.curves.typical("influence")[-1] for one in (plain, boxed)) > 0.95


def test_rows_with_nothing_in_them_are_left_out_and_counted():
    texts = ["" if i < 7 else f"{'refund please' if i % 2 else 'thanks a lot'} {i}" for i in range(100)]
    result = simulate(texts, np.arange(100) % 2, text_encoder="tfidf", precision=None, **QUICK)
    assert result.to_dict()["rows_unusable"] == 7 and "Left out 7 rows" in str(result)
    assert result.finishing is None


def test_a_simulation_makes_the_picks_and_the_model_of_a_labeller():
    words = np.random.default_rng(0).choice(["late", "parcel", "bill", "card", "lost", "fee"], (150, 5))
    texts, y = [" ".join(row) for row in words], np.where((words == "bill").any(axis=1), "pay", "ship")
    result = simulate(texts, y, text_encoder="tfidf", batch_size=4, precision=None, **QUICK)

    askable, test = np.split(np.random.default_rng(1).permutation(150), [100])
    labeller, scores = Labeller(texts, featurizer=Featurizer("tfidf"), precision=None, random_state=1), []
    labeller.teach(test, [None] * 50)
    for round in range(6):
        positions = labeller.next(4) if round else askable[:4]
        labeller.teach(positions, y[positions])
        scores.append(np.mean(labeller.predict([texts[at] for at in test]) == y[test]))
    assert result.curves.scores["influence"][1].tolist() == scores


def test_the_labels_to_finish_are_counted_on_a_bounded_sample():
    X, y = make_blobs(1500, centers=4, n_features=6, cluster_std=2.5, random_state=0)
    result = simulate(X, y, finish_rows=1000, precision=0.9, **QUICK)
    for run in result.finishing.runs["influence"] + result.finishing.runs["random"]:
        assert run.labels + run.accepted == 1000 and run.labels < 500
    assert result.to_dict()["to_finish"]["share_right"]["influence"] >= 0.9
    assert "Human labels to finish a sample of 1,000 rows at 90%" in str(result)


def test_the_users_model_gets_our_features():
    table = pd.DataFrame({"colour": ["red", "green", "blue"] * 40, "size": np.arange(120.0) % 7})
    y = (table.colour == "red").to_numpy()
    constant, tree = (
        simulate(table, y, model=model, precision=None, **QUICK).curves.typical("random")[-1]
        for model in (DummyClassifier(), ExtraTreeClassifier(max_features=None))
    )
    assert constant < 0.8 and tree == 1
