"""The random picks are a fair sample, however the loop is seeded and whatever the pool repeats."""

from functools import partial

import numpy as np
import pytest
from modAL.models import ActiveLearner
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge

from influsub_al import influence_query
from influsub_al.query.selection import choose_batch


def random_picks_of_a_loop(seed, size, rounds, epsilon):
    """Where each random pick stood in a pool that is sorted by class, as a share of its length."""
    X = np.random.default_rng(0).normal(size=(400, 2))
    X = X[np.argsort(X[:, 0])]
    y = (X[:, 0] > 0).astype(int)
    strategy = partial(influence_query, epsilon=epsilon, random_state=seed)
    learner, places = ActiveLearner(LogisticRegression(), strategy, X[[0, -1]], y[[0, -1]]), []
    for _ in range(rounds):
        positions, rows, drops = learner.query(X, n_instances=size, return_metrics=True)
        places += list(positions[np.isnan(drops)] / len(X))
        learner.teach(rows, y[positions])
        X, y = np.delete(X, positions, axis=0), np.delete(y, positions)
    return places


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_one_seed_for_the_whole_loop_picks_at_the_stated_rate_and_all_over_the_pool(seed):
    places = random_picks_of_a_loop(seed, size=1, rounds=60, epsilon=0.4)
    assert stats.binomtest(len(places), 60, 0.4).pvalue > 0.001
    assert stats.kstest(places, "uniform").pvalue > 0.001


def test_one_seed_repeats_the_whole_loop():
    assert random_picks_of_a_loop(7, 5, 4, 0.5) == random_picks_of_a_loop(7, 5, 4, 0.5)


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge(), None])
@pytest.mark.parametrize("repeated", [0, 100], ids=["a labelled row", "a new row"])
def test_a_row_that_is_half_the_pool_gets_half_the_random_picks(learner_for, table, model, repeated):
    X, y = table
    learner = learner_for(model, X[:40], y[:40]) if model else learner_for(LogisticRegression())
    pool, is_copy = np.vstack([X[[repeated] * 100], X[200:300]]), []
    for seed in range(15):
        batch = choose_batch(
            learner.estimator,
            learner.X_training,
            learner.y_training,
            pool,
            20,
            epsilon=0.5,
            random_state=seed,
        )
        positions, drops = batch.positions, batch.drops
        drawn, chosen = positions[np.isnan(drops)], positions[~np.isnan(drops)]
        assert len(set(positions)) == 20
        assert (chosen < 100).sum() <= (0 if (drawn < 100).any() else 1)
        is_copy += list(drawn < 100)
    assert stats.binomtest(int(sum(is_copy)), len(is_copy), 0.5).pvalue > 0.001
