"""That the picks are good ones, and that each option moves them the way it says."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.datasets import load_digits, make_blobs, make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression, Ridge

from influsub_al import influence_query
from influsub_al.query.selection import choose_batch
from influsub_al.simulation import strategies
from influsub_al.simulation.curves import replay


def test_beats_margin_and_random_on_digits():
    X, y = load_digits(return_X_y=True)
    rivals = {name: getattr(strategies, name) for name in ("influence", "margin", "random")}
    curves = replay(LogisticRegression(tol=1e-2), X / 16, y, rivals, batch_size=15, rounds=6, seeds=5)
    score = {name: curves.typical(name)[1:].mean() for name in rivals}
    assert score["influence"] > max(score["margin"] + 0.02, score["random"] + 0.05)


@pytest.mark.parametrize(("model", "units"), [(Ridge(), 1), (LinearRegression(), [1e6, 1, 1e-4, 1, 50])])
def test_a_line_through_curved_data_needs_half_the_labels(model, units):
    X, y = make_friedman1(2000, 5, noise=0.5, random_state=0)
    rivals = {name: getattr(strategies, name) for name in ("influence", "random")}
    curves = replay(model, (X - 0.5) * 3.5 * units, y, rivals, batch_size=10, rounds=6, seeds=5)
    assert curves.typical("influence")[2] > curves.typical("random")[5]


def test_random_picks_are_a_fair_sample_at_the_stated_rate(learner, pool):
    counts, slots = np.zeros(30), np.zeros(10)
    for seed in range(200):
        positions, drops = influence_query(learner, pool[:30], 10, epsilon=0.3, random_state=seed)
        counts[positions[np.isnan(drops)]] += 1
        slots += np.isnan(drops)
    assert stats.binomtest(int(counts.sum()), 2000, 0.3).pvalue > 0.01
    assert stats.chisquare(counts).pvalue > 0.01
    assert stats.chisquare(slots).pvalue > 0.01


def test_classes_seen_once_start_a_search_for_the_rest(learner_for, picks):
    X, y = make_blobs(3000, 20, centers=30, random_state=0)
    known = np.unique(y, return_index=True)[1][:15]
    learner = learner_for(LogisticRegression(), X[known], y[known])
    assert set(y[picks(learner, X, 15)]) == set(range(15, 30))


def test_near_copies_share_one_pick(learner, pool, picks):
    best = pool[picks(learner, pool, 1)]
    crowded = np.vstack([best + np.random.default_rng(0).normal(0, 1e-3, (30, 8)), pool])
    assert (picks(learner, crowded) < 30).sum() <= 2


@pytest.mark.parametrize("model", [LogisticRegression(), HuberRegressor(), None])
@pytest.mark.parametrize("labelled", [False, True])
def test_validation_rows_aim_the_picks(learner_for, picks, model, labelled):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = (X[:, 0] + np.sin(2 * X[:, 1]) > 0).astype(int)
    learner = learner_for(model, X[:40], y[:40]) if model else learner_for(LogisticRegression())
    shifted = np.flatnonzero(X[:1000, 2] > 1)
    positions = picks(learner, X[1000:], X_val=X[shifted], y_val=y[shifted] if labelled else None)
    assert X[1000:][positions, 2].mean() > 0.7


@pytest.mark.parametrize("labelled", [False, True])
def test_validation_rows_tilt_a_line_towards_their_population(learner_for, picks, labelled):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = np.abs(X[:, 0]) + X[:, 1]
    learner, shifted = learner_for(Ridge(), X[:40], y[:40]), np.flatnonzero(X[:1000, 0] > 1)
    errors = []
    for options in ({}, {"X_val": X[shifted[:50]], "y_val": y[shifted[:50]] if labelled else None}):
        rows = np.r_[:40, 1000 + picks(learner, X[1000:], 20, **options)]
        errors.append(np.square(Ridge().fit(X[rows], y[rows]).predict(X) - y)[shifted[50:]].mean())
    assert errors[1] < 0.6 * errors[0]


def test_validation_labels_point_to_the_models_mistakes(learner_for, picks):
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    y = np.where((X > 0.5).all(axis=1), 5.0, 0.0) + X[:, 0]
    known = np.flatnonzero(X[:60].min(axis=1) < 0.5)
    learner = learner_for(Ridge(), X[known], y[known])
    assert (X[400:][picks(learner, X[400:], 1, X_val=X[60:400], y_val=y[60:400])] > 0.5).all()


@pytest.fixture
def two_borders():
    """Classes 0 and 1 meet on the left, 2 and 3 on the right."""
    centres = [(-6, -1), (-6, 1), (6, -1), (6, 1)]
    return make_blobs(2000, centers=centres, random_state=0)


def test_class_weights_draw_picks_to_their_classes(learner_for, picks, two_borders):
    X, y = two_borders
    for heavy, side in (({0: 20, 1: 20}, -1), ({2: 20, 3: 20}, 1)):
        learner = learner_for(LogisticRegression(C=0.1, class_weight=heavy), X[:60], y[:60])
        assert (np.sign(X[60:][picks(learner, X[60:]), 0]) == side).mean() >= 0.8


def test_own_objective_draws_picks_to_costly_classes(learner_for, picks, two_borders):
    X, y = two_borders
    learner = learner_for(LogisticRegression(), X[:60], y[:60])
    for cost, side in (([50, 50, 1, 1], -1), ([1, 1, 50, 50], 1)):

        def gradient(outputs, labels, cost=cost):
            return np.take(cost, labels)[:, None] * (softmax(outputs, axis=1) - np.eye(4)[labels])

        assert (np.sign(X[60:][picks(learner, X[60:], objective=gradient), 0]) == side).mean() >= 0.8


def test_balanced_objective_draws_picks_to_rare_classes(learner_for, picks, two_borders):
    X, y = two_borders
    learner = learner_for(LogisticRegression(), X[:60], y[:60])
    pool = X[(y < 2) | (np.arange(len(y)) % 12 == 0)]
    plain, balanced = ((pool[picks(learner, pool, 20, objective=o), 0] > 0).sum() for o in (None, "balanced"))
    assert balanced >= plain + 4


def test_picks_do_not_wear_down_balanced_class_weights():
    X, y = make_classification(4000, 20, weights=[0.93], class_sep=0.6, flip_y=0, random_state=0)
    shares = []

    def influence(model, X_train, y_train, pool, size, rng):
        if len(y_train) == 180:
            shares.append(y_train.mean())
        return strategies.influence(model, X_train, y_train, pool, size, rng)

    model = LogisticRegression(class_weight="balanced", tol=1e-2)
    replay(model, X, y, {"influence": influence}, batch_size=20, rounds=10, seeds=4)
    assert np.mean(shares) < 2 * y.mean()


def test_units_do_not_matter_to_a_forest(learner_for, table, picks):
    X, y = table
    plain, rescaled = (
        picks(learner_for(RandomForestClassifier(20, random_state=0), rows[:60], y[:60]), rows[60:])
        for rows in (X, X * 2.0 ** np.array([20, -10, 0, 5, -3, 12, 0, 1]))
    )
    np.testing.assert_array_equal(plain, rescaled)


def test_one_huge_column_does_not_rule_the_kernel(learner_for, picks):
    X, cluster = make_blobs(1000, 10, centers=8, random_state=0)
    X = np.c_[X, np.random.default_rng(0).normal(1.7e9, 1e6, len(X))]
    assert len(set(cluster[picks(learner_for(LogisticRegression()), X, 8)])) >= 7


def test_each_pick_settles_rows_near_it(learner, pool):
    batch = choose_batch(learner.estimator, learner.X_training, learner.y_training, pool, 20, random_state=0)
    greedy = ~np.isnan(batch.drops)
    assert (batch.settles[~greedy] == -1).all()
    assert not np.isin(batch.settles[greedy], [-1, *batch.positions[greedy]]).any()
    near = np.linalg.norm(pool[batch.settles[greedy]] - pool[batch.positions[greedy], None], axis=2)
    assert near.mean() < 0.7 * np.linalg.norm(pool[1:] - pool[:-1], axis=1).mean()
