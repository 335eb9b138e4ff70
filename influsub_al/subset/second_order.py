"""Subsampling by the second-order rule: the query's greedy loop, given the candidates' true residuals."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone, is_classifier

from influsub_al.errors import InputError
from influsub_al.estimators import costs
from influsub_al.estimators.objectives import Objective
from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.smooth import NoHessianError, SmoothModel, smooth_model
from influsub_al.estimators.stand_in import Part, blend_stand_in, own_stand_in, residuals
from influsub_al.estimators.unwrap import Estimator, fit_transformers, seeded_copy
from influsub_al.influence.batching import BLOCK
from influsub_al.influence.contest import curvature_at
from influsub_al.influence.greedy import Array, Fit, Greedy, greedy_picks
from influsub_al.influence.sampling import priority_sample, smallest
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import OnProgress, Positions, Rows, indexable, take_rows

GROWTH = 0.15  # of the subsample, between refits
SCREENED = 5000  # rows that each round looks at for candidates
CONTESTED = 500  # of those, the ones that a classifier's round keeps
CANDIDATES = 2500
TARGETS = 1000
VALIDATION_ROWS = 8000
VALIDATION_ROWS_LINEAR = 100_000  # they reduce to one gradient, so many cost little
TRIAL_ROWS = 500
INFORMATION = 0.5  # the fit term alone overfits the validation rows


@dataclass(frozen=True)
class _Labelled:
    features: Rows
    y: Labels

    def part(self, outputs: Outputs, rows: Positions) -> Part:
        return Part.of(outputs, take_rows(self.features, rows), self.y[rows])


def second_order_subset(
    estimator: Estimator,
    X: Rows,
    y: Labels,
    size: int,
    *,
    X_val: Rows,
    y_val: Labels | None,
    epsilon: float,
    objective: Objective,
    rng: np.random.Generator,
    progress: OnProgress,
) -> Positions:
    """Without validation rows, each round draws its own from X. Pipeline steps are fitted once, to X."""
    frozen, features = fit_transformers(seeded_copy(estimator, int(rng.integers(2**31))), X, y)
    data = _Labelled(indexable(features), y)
    validation = data if y_val is None else _Labelled(indexable(frozen.transform(X_val)), y_val)
    shuffled = rng.permutation(len(y))
    opening, count = _opening(y, shuffled, is_classifier(estimator))
    try:
        costs.check_objective_fits(objective, _fit(frozen.model, data, opening[: max(TRIAL_ROWS, 5 * count)]))
    except ValueError as error:
        raise InputError(f"the estimator cannot be trained on X and y: {error}") from error

    outputs = None
    while outputs is None and count < size:
        try:
            outputs = _fit(frozen.model, data, opening[:count])
        except ValueError:  # neighbours and cross-validation need some rows first
            count += 1 + count // 4
    picks = opening[: min(count, size)]
    free = np.ones(len(y), bool)
    free[picks] = False
    at_random = (row for row in shuffled if free[row])
    while outputs is not None and len(picks) < size:
        is_random = rng.random(min(size - len(picks), int(np.clip(GROWTH * len(picks), 2, BLOCK)))) < epsilon
        new = np.empty(len(is_random), np.intp)
        new[is_random] = [next(at_random) for _ in range(is_random.sum())]
        free[new[is_random]] = False
        if not is_random.all():
            screened = rng.choice(np.flatnonzero(free), min(SCREENED, free.sum()), replace=False)
            best = _round(
                outputs,
                data,
                validation,
                picks=picks,
                screened=screened,
                size=int((~is_random).sum()),
                objective=objective,
                rng=rng,
            )
            new[~is_random] = best
        picks, free[new] = np.concatenate([picks, new]), False
        progress(len(picks), size)
        if len(picks) < size:
            outputs = _fit(frozen.model, data, picks)
    return picks


def _opening(y: Labels, shuffled: Positions, has_classes: bool) -> tuple[Positions, int]:
    """A random order in which the classes take turns, and how many rows show each class once."""
    if not has_classes:
        return shuffled, 2
    columns = pd.DataFrame(y[shuffled])
    turns = np.min([columns.groupby(name).cumcount() for name in columns], axis=0)
    return shuffled[np.argsort(turns, kind="stable")], int((turns == 0).sum())


def _fit(model: Estimator, data: _Labelled, rows: Positions) -> Outputs:
    features, y = take_rows(data.features, rows), data.y[rows]
    with warnings.catch_warnings(action="ignore"):  # fits to a handful of rows warn of many things
        outputs = Outputs.of(clone(model).fit(features, y), y)
        outputs.gaps(take_rows(features, slice(1)))
    return outputs


def _round(
    outputs: Outputs,
    data: _Labelled,
    validation: _Labelled,
    *,
    picks: Positions,
    screened: Positions,
    size: int,
    objective: Objective,
    rng: np.random.Generator,
) -> Positions:
    if outputs.classes:
        screened = screened[smallest(outputs.gaps(take_rows(data.features, screened)), CONTESTED)]
    candidates, known = data.part(outputs, screened[:CANDIDATES]), data.part(outputs, picks)
    smooth = None if outputs.classes else _smooth(outputs.estimator, known.y)
    limit, total = VALIDATION_ROWS if smooth is None else VALIDATION_ROWS_LINEAR, len(validation.y)
    judged = validation.part(outputs, np.sort(rng.choice(total, min(limit, total), replace=False)))
    by_class = costs.class_weights(outputs, known.y)
    cost, pull = _aim(outputs, judged, smooth, by_class, objective)

    # Confident mistakes have no curvature but all the pull, so sample by both.
    importance = cost * curvature_at(judged.contest.gap) + bool(outputs.classes) * np.abs(pull[:, 0])
    kept, weights = priority_sample(importance, rng.random(len(importance)), TARGETS)
    inflation, n = weights / importance[kept], len(candidates.contest.gap)
    parts = [candidates, judged.take(kept), known]
    if smooth is None:
        pull = pull[kept] * inflation[:, None]
        stand_in = blend_stand_in(outputs, parts, n + np.arange(len(kept)), by_class)
        curvature = curvature_at(parts[1].contest.gap) if outputs.classes else stand_in.sites.curvature[0]
    else:
        means, pull = _as_means(judged.features, pull)
        pull = np.vstack([np.zeros((len(kept), pull.shape[1])), pull])
        parts.insert(2, Part.of(outputs, means))
        stand_in = own_stand_in(outputs, smooth, parts, by_class)
        curvature = stand_in.sites.curvature[n : n + len(kept)]

    sites = np.arange(n + len(pull))
    site_weights = np.zeros(len(sites))
    site_weights[n : n + len(kept)] = curvature * cost[kept] * inflation
    covariance = stand_in.sites.posterior(len(sites) + np.arange(len(picks)), sites, n, rng, np.float32)
    pull = np.vstack([np.zeros((n, pull.shape[1])), pull * stand_in.residual_scale])
    greedy = Greedy(
        covariance, stand_in.sites.curvature[:n], site_weights, size, Fit(pull, stand_in.residual[:n])
    )
    return screened[greedy_picks(partial(greedy.gains, INFORMATION), greedy.add, size).candidates]


def _smooth(model: Estimator, y: Labels | None) -> SmoothModel | None:
    try:
        return smooth_model(model, y)
    except NoHessianError:
        return None


def _aim(
    outputs: Outputs,
    judged: Part,
    smooth: SmoothModel | None,
    by_class: Array | None,
    objective: Objective,
) -> tuple[Array, Array]:
    """Per validation row, its weight in R and −∂R/∂output."""
    cost = costs.validation_weights(
        objective, outputs, judged.features, judged.contest, by_class, judged.contest
    )
    cost /= np.average(cost, weights=curvature_at(judged.contest.gap))
    pull = cost[:, None] * residuals(outputs, judged, smooth)
    if callable(objective):
        assert judged.y is not None
        own = costs.objective_pull(objective, outputs, judged.features, judged.y, judged.contest)
        pull = own * np.linalg.norm(pull) / (np.linalg.norm(own) or 1)  # R may be in any unit
    return cost, pull


def _as_means(features: Rows, pull: Array) -> tuple[Rows, Array]:
    """Two mean rows per output, with pulls that give a linear model the same gradient as all the rows."""
    parts = np.hstack([np.maximum(pull, 0), np.minimum(pull, 0)])
    totals = parts.sum(axis=0)
    shares = (parts / np.where(totals == 0, 1, totals)).T
    means = sp.csr_matrix(shares) @ features if sp.issparse(features) else shares @ np.asarray(features)
    if isinstance(features, pd.DataFrame):
        means = pd.DataFrame(means, columns=features.columns)
    return means, totals[:, None] * np.tile(np.eye(pull.shape[1]), (2, 1))
