import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

from influsub_al import influence_query

ROWS = np.ones((5, 8))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": ROWS[:0]}, "X is empty: it has 0 rows"),
        ({"X": "some text"}, "X must be an array.*not str"),
        ({"X": ROWS[:, :3]}, r"X have shape \(3,\) but rows of X_training have shape \(8,\)"),
        ({"n_instances": 661}, "n_instances is 661 but X has only 660 rows"),
        ({"n_instances": 0}, "n_instances must be .* not 0"),
        ({"n_instances": 2.5}, "n_instances must be .* not 2.5"),
        ({"epsilon": 1.5}, "epsilon must be .* not 1.5"),
        ({"epsilon": np.nan}, "epsilon must be .* not nan"),
        ({"kernel": "rbf"}, "kernel must be one of 'blend', 'model', not 'rbf'"),
        ({"objective": "f1"}, "objective must be .* not 'f1'"),
        ({"objective": lambda outputs, y: 0}, "objective returned shape"),
        ({"random_state": "x"}, "random_state must be"),
        ({"y_val": [0, 1]}, "y_val was given without X_val"),
        ({"X_val": ROWS, "y_val": [0, 1]}, "y_val has 2 labels but X_val has 5 rows"),
        ({"X_val": ROWS, "y_val": [0, 1, np.nan, 0, 0]}, "y_val has 1 missing .* row 2"),
        ({"X_val": ROWS, "y_val": list("01201")}, "y_val and y_training must both hold text"),
        ({"X_val": ROWS[:, :2]}, r"X_val have shape \(2,\)"),
        ({"X_val": ROWS * np.nan}, "cannot predict X_val: .*NaN"),
    ],
)
def test_error_names_the_argument(learner, pool, arguments, message):
    with pytest.raises(ValueError, match=message):
        influence_query(learner, **{"X": pool} | arguments)
    assert len(learner.X_training) == 40


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_one_bad_value_in_a_large_pool(learner_for, table, model, value, cause):
    pool = np.random.default_rng(0).normal(size=(100_000, 8))
    pool[-1, 3] = value
    with pytest.raises(ValueError, match=f"cannot predict X: .*{cause}"):
        learner_for(model, *table).query(pool)


def test_options_that_do_not_suit_the_estimator(learner_for, table, pool):
    with pytest.raises(ValueError, match=r"kernel='model'.*RandomForestClassifier"):
        influence_query(learner_for(RandomForestClassifier(3), *table), pool, kernel="model")
    with pytest.raises(ValueError, match="objective 'balanced' needs a classifier"):
        influence_query(learner_for(Ridge(), *table), pool, objective="balanced")
    with pytest.raises(ValueError, match="learner must be a modAL learner"):
        influence_query(Ridge(), pool)


def test_learner_left_uneven_by_a_failed_teach(learner, pool):
    learner.X_training = np.vstack([learner.X_training, pool[:2]])
    with pytest.raises(ValueError, match="y_training has 40 labels but X_training has 42 rows"):
        learner.query(pool)
