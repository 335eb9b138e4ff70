"""The maths against independent computations."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge

from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.smooth import smooth_model
from influsub_al.estimators.stand_in import Part, own_stand_in
from influsub_al.influence import kernels
from influsub_al.influence.batching import Roles
from influsub_al.influence.contest import contest_of, smallest_gaps
from influsub_al.influence.covariance import Sites, whiten
from influsub_al.influence.greedy import Fit, Greedy
from influsub_al.influence.least_squares import LeastSquaresGreedy, LeastSquaresProblem, Process
from influsub_al.influence.sampling import priority_sample
from influsub_al.query.selection import choose_batch
from influsub_al.rows.copies import fingerprints

seeds = pytest.mark.parametrize("seed", range(4))


def with_ones(X):
    return np.c_[X, np.ones(len(X))]


def own_problem(model, X, y):
    outputs = Outputs.of(model, y)
    return own_stand_in(outputs, smooth_model(model, y), [Part.of(outputs, X, y)], None)


@seeds
def test_rank_one_updates_equal_a_fresh_solve(seed):
    rng = np.random.default_rng(seed)
    contest = contest_of([rng.normal(size=(90, 4))], None)
    sites = Sites(kernels.LinearKernel(rng.normal(size=(90, 30))), contest, rng.uniform(0.05, 0.25, 90))
    rows, known, weights = np.arange(60), np.arange(60, 90), rng.random(60)
    greedy = Greedy(sites.posterior(known, rows, 25, rng), sites.curvature[:25], weights, 6)
    for pick in rng.choice(25, 6, replace=False):
        greedy.add(pick)
        known = np.append(known, pick)
    prior = sites.prior(np.arange(90), np.arange(90))
    gram = prior[np.ix_(known, known)] + np.diag(1 / sites.curvature[known])
    fresh = (prior - prior[:, known] @ np.linalg.solve(gram, prior[known]))[:25, :60]
    np.testing.assert_allclose([greedy.covariance_with(i) for i in range(25)], fresh, atol=1e-9)
    information = 0.5 * (fresh**2 @ weights) / (1 / sites.curvature[:25] + fresh.diagonal())
    np.testing.assert_allclose(greedy.information(), information, rtol=1e-8)


@pytest.mark.parametrize(
    ("n_known", "contain"),
    [(8, sp.csr_matrix), (8, np.asarray), (50, sp.csr_matrix), (50, np.asarray)],
    ids=["wide-dual", "wide-primal", "dual", "primal"],
)
@pytest.mark.parametrize("model", [LogisticRegression(C=0.7), Ridge(alpha=3)])
def test_own_kernel_equals_the_parameter_space_hessian(model, n_known, contain):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (80, 12))
    y = (X[:, 0] + rng.normal(size=80) > 1).astype(int)
    model.fit(X[:n_known], y[:n_known])
    sites = own_problem(model, contain(X), y).sites
    covariance = sites.posterior(np.arange(n_known), np.arange(50, 80), 30, rng)
    design = with_ones(X)
    if isinstance(model, Ridge):  # the squared error, not half of it
        curvature, penalty, signs = np.full(80, 2.0), 2 * model.alpha, np.ones(80)
    else:
        curvature, penalty, signs = model.predict_proba(X).prod(axis=1), 1 / model.C, 2 * model.predict(X) - 1
    hessian = (design.T * curvature)[:, :n_known] @ design[:n_known] + np.diag([penalty] * 12 + [0])
    jacobian = (design * signs[:, None])[50:]
    np.testing.assert_allclose(covariance, jacobian @ np.linalg.solve(hessian, jacobian.T), atol=1e-5)


@seeds
def test_ridge_fit_term_equals_a_real_refit_pick_after_pick(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(70, 5))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=70)
    candidates, validation, known = np.arange(10), np.arange(10, 55), list(range(55, 70))

    def half_error(rows):
        return 0.5 * np.square(Ridge().fit(X[rows], y[rows]).predict(X[validation]) - y[validation]).sum()

    model = Ridge().fit(X[known], y[known])
    sites, error = own_problem(model, X, y).sites, (y - model.predict(X))[:, None]
    weights = np.isin(np.arange(55), validation).astype(float)
    fit = Fit(weights[:, None] * error[:55], sites.curvature[:10, None] * error[:10])
    greedy = Greedy(
        sites.posterior(np.array(known), np.arange(55), 10, rng), sites.curvature[:10], weights, 3, fit
    )
    for pick in (4, 0, 7):
        drops = [half_error(known) - half_error([*known, row]) for row in candidates]
        np.testing.assert_allclose(greedy.fit(), drops, rtol=1e-4, atol=1e-5)
        greedy.add(pick)
        known.append(pick)


def test_query_reports_the_drop_that_the_hessian_predicts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    y = (X[:, 0] + rng.normal(size=150) > 0).astype(int)
    model = LogisticRegression().fit(X[:30], y[:30])
    batch = choose_batch(model, X[:30], y[:30], X[30:], 1, epsilon=0, kernel="model")
    design, w = with_ones(X), model.predict_proba(X).prod(axis=1)
    hessian = (design.T * w)[:, :30] @ design[:30] + np.diag([1, 1, 1, 1, 0])
    C = design[30:] @ np.linalg.solve(hessian, design[30:].T)
    drops = 0.5 * (C**2 @ w[30:]) / 120 / (1 / w[30:] + C.diagonal())
    assert batch.positions[0] == drops.argmax()
    assert batch.drops[0] == pytest.approx(drops.max(), rel=1e-4)


@pytest.mark.parametrize("contain", [np.asarray, sp.csr_matrix])
def test_blend_kernel_equals_its_formula(contain):
    X, rows = np.random.default_rng(0).normal(2, 1, (150, 7)).astype("f4"), np.arange(150)
    centred = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    cosine = 1 - cdist(*[np.c_[centred, np.full(150, kernels.COSINE_OFFSET**0.5)]] * 2, "cosine")
    laplace = np.exp(-cdist(centred, centred) / 1.4)
    expected = 3 * (0.2 * cosine + 0.8 * laplace)
    np.testing.assert_allclose(
        kernels.BlendKernel(contain(X), rows, 3, kernels.Blend(0.2, 1.4))(rows, rows), expected, atol=0.01
    )


@pytest.mark.parametrize("size", [1, 128, 300])
def test_whiten_equals_a_triangular_solve(size):
    rng = np.random.default_rng(0)
    root, columns = rng.normal(size=(size, size)), rng.normal(size=(size, 5))
    matrix = root @ root.T + np.eye(size)
    expected = np.linalg.solve(np.linalg.cholesky(matrix), columns)
    np.testing.assert_allclose(whiten(matrix, columns), expected, atol=1e-9)


@seeds
def test_fast_gaps_equal_the_contests(seed):
    rng = np.random.default_rng(seed)
    logits = [rng.normal(size=(50, classes)).round(1) for classes in rng.integers(2, 9, seed + 1)]
    expected = np.min([np.diff(np.sort(part)[:, -2:])[:, 0] for part in logits], axis=0)
    np.testing.assert_array_equal(smallest_gaps(logits, None), expected)
    np.testing.assert_array_equal(contest_of(logits, None).gap, expected)


def test_a_mistake_is_contested_against_the_true_class():
    contest = contest_of([np.tile([3.0, 2.0, 0.0], (3, 1))], np.array([[0], [2], [-1]]))
    assert contest.second.tolist() == [1, 2, 1]
    assert np.sign(contest.residual).tolist() == [1, -1, 0]


def test_priority_sample_is_unbiased():
    rng = np.random.default_rng(0)
    weights, totals = rng.lognormal(0, 1.5, 200), np.zeros(200)
    for _ in range(2000):
        rows, new_weights = priority_sample(weights, rng.random(200), 30)
        totals[rows] += new_weights / 2000
    light = weights < np.median(weights)
    assert totals[light].sum() == pytest.approx(weights[light].sum(), rel=0.05)
    assert totals.sum() == pytest.approx(weights.sum(), rel=0.01)


@seeds
def test_fingerprints_match_exactly_when_rows_do(seed):
    X = np.random.default_rng(seed).integers(-1, 2, (3000, 6))
    distinct = len(np.unique(X, axis=0))
    for rows in (X, -1.0 * X, sp.csr_matrix(X), X.tolist(), [str(row) for row in X]):
        prints = fingerprints(rows)
        assert len(set(prints)) == len(np.unique(np.c_[X, prints.view(np.int64)], axis=0)) == distinct


@seeds
def test_expected_least_squares_drop_equals_the_mean_over_drawn_truths(seed):
    rng, sites, outputs = np.random.default_rng(seed), np.arange(50), 1 + seed % 2
    X = rng.normal(size=(50, 3))
    kernel = kernels.TrendKernel(with_ones(X), X, rng.uniform(0.5, 1.5, 50))
    candidates, targets, known = sites[:6], sites[6:35], list(range(35, 46))
    labelled, labels = sites[35:], rng.normal(size=(15, outputs))  # four are validation labels
    truth = Process(kernel, kernel.diagonal() + 0.2, labelled, labels)
    weights = rng.dirichlet(np.ones(len(targets)))

    prior = truth.covariance(sites, sites)
    gain, centred = np.linalg.solve(prior[35:, 35:], prior[35:]).T, labels - labels.mean(axis=0)
    scale = np.mean(centred * np.linalg.solve(prior[35:, 35:], centred))
    mean, covariance = gain @ centred + labels.mean(axis=0), scale * (prior - gain @ prior[35:])
    # These draws have exactly the process's first two moments, which is all that a squared error sees.
    variances, axes = np.linalg.eigh(covariance)
    offsets = axes * np.sqrt(50 * variances.clip(0))
    draws = np.hstack([mean[:, [k]] + sign * offsets for k in range(outputs) for sign in (1, -1)])

    def error(rows):
        predicted = Ridge(alpha=2).fit(X[rows], draws[rows]).predict(X[targets])
        return weights @ np.square(predicted - draws[targets]).mean(axis=1)

    predicted = Ridge(alpha=2).fit(X[known], mean[known]).predict(X).reshape(50, -1)
    roles = Roles(known=np.array(known), candidates=candidates, targets=targets, weights=weights)
    problem = LeastSquaresProblem(with_ones(X), np.array([2, 2, 2, 0]), predicted, truth, roles)
    greedy = LeastSquaresGreedy(problem, candidates, 3)
    for pick in (4, 0, 2):
        free = np.setdiff1d(candidates, known)
        drops = [error(known) - error([*known, row]) for row in free]
        np.testing.assert_allclose(greedy.fit()[free], drops, rtol=1e-4, atol=1e-6)
        greedy.add(pick)
        known.append(pick)
