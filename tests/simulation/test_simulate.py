import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import Ridge

from influsub_al.errors import InputError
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
