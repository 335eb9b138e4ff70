"""Turn a shortlist, the labelled rows and the validation rows into a problem for the greedy loop."""

from dataclasses import replace

import numpy as np

from influsub_al.errors import InputError
from influsub_al.estimators import costs
from influsub_al.estimators.linear_regression import least_squares_problem
from influsub_al.estimators.smooth import smooth_model
from influsub_al.estimators.stand_in import Part, blend_stand_in, classless_sites, cold_kernel, own_stand_in
from influsub_al.estimators.unwrap import innermost, unwrap
from influsub_al.influence.batching import Evidence, GreedyProblem, Roles
from influsub_al.influence.contest import curvature_at
from influsub_al.influence.covariance import MAX_KNOWN, Sites
from influsub_al.influence.greedy import Array
from influsub_al.influence.kernels import BlendKernel, Indices
from influsub_al.influence.least_squares import LeastSquaresProblem
from influsub_al.influence.sampling import priority_sample
from influsub_al.query.arguments import Query
from influsub_al.query.shortlist import Shortlist
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Rows, count_rows, stack_rows, take_rows

CANDIDATES_PER_PICK = 10
MIN_CANDIDATES, MAX_CANDIDATES = 200, 700
MIN_CANDIDATES_UNRANKED = 500  # without gaps to rank by, the candidates are only a sample
MIN_CANDIDATES_COLD = 1200
MIN_CANDIDATES_AIMED = 1500  # the most contested rows need not be near the rows that count
TARGETS_PER_CLASS = 40
MIN_TARGETS, MAX_TARGETS = 1200, 2400
MAX_VALIDATION = 1200
VALIDATION_SHARE = 0.5
SEARCH = 2.0  # the share of a batch that searches, per share of classes seen once
SEARCH_LEANING = 0.4  # the share that searches for a leaning model, if its classes are far from even
SEARCH_CANDIDATES = 2400
SURE_GAP = 4.0  # a model that is surer than this of nine rows in ten has its gaps scaled down


def candidates_per_block(query: Query) -> int:
    is_weighted = getattr(innermost(query.estimator).model, "class_weight", None) is not None
    if query.least_squares:
        least = MAX_TARGETS
    elif query.X_val is not None or query.objective not in (None, "loss") or is_weighted:
        least = MIN_CANDIDATES_AIMED
    elif query.outputs is None:
        least = MIN_CANDIDATES_COLD
    else:
        least = MIN_CANDIDATES if query.outputs.classes else MIN_CANDIDATES_UNRANKED
    return max(least, min(CANDIDATES_PER_PICK * query.size, MAX_CANDIDATES))


def targets_per_block(query: Query) -> int:
    n_classes = query.outputs.n_classes if query.outputs else 0
    wanted = MAX_TARGETS if query.least_squares else TARGETS_PER_CLASS * n_classes
    return min(max(wanted, MIN_TARGETS), MAX_TARGETS)


def problem_for(
    query: Query, shortlist: Shortlist, candidates: Indices, rng: np.random.Generator
) -> tuple[GreedyProblem | LeastSquaresProblem, float]:
    """The problem, and the user's loss per unit of its own."""
    if query.outputs is None:
        return _cold_problem(query, shortlist, candidates, rng), 1.0
    pipeline = unwrap(query.estimator)
    outputs = replace(query.outputs, estimator=pipeline.model)
    by_class = costs.class_weights(outputs, query.y_train)
    temperature = max(1.0, float(np.quantile(shortlist.gaps[shortlist.sample], 0.1)) / SURE_GAP)
    if query.kernel == "model":
        temperature = 1.0

    def part_of(name: str, rows: Rows, y: Labels | None) -> Part:
        try:
            part = Part.of(outputs, pipeline.transform(rows), y)
            if name == "X_val":
                outputs.gaps(part.features)
        except ValueError as error:
            raise InputError(f"the estimator cannot predict {name}: {error}") from error
        return replace(part, contest=replace(part.contest, gap=part.contest.gap / temperature))

    parts = [part_of("X", shortlist.rows, None)]
    inflation: Array = np.ones(0)
    if query.X_train is not None:
        limit = MAX_KNOWN if query.kernel == "blend" else count_rows(query.X_train)
        labelled, inflation = _thinned(part_of("X_training", query.X_train, query.y_train), limit, rng)
        parts.append(labelled)
    known = len(shortlist.positions) + np.arange(len(inflation))
    first_val = len(shortlist.positions) + len(known)

    targets, weights = _pool_targets(shortlist, query.pool_size, temperature)
    population = parts[0].contest.take(shortlist.sample)
    validation_sites = np.empty(0, np.intp)
    if query.X_val is not None:
        whole = part_of("X_val", query.X_val, query.y_val)
        validation, val_inflation = _thinned(whole, MAX_VALIDATION, rng)
        parts.append(validation)
        population, validation_sites = whole.contest, first_val + np.arange(len(val_inflation))
        val_weights = val_inflation * curvature_at(validation.contest.gap) / len(whole.contest.gap)
        if query.y_val is None:
            targets, weights = validation_sites, val_weights
        else:  # a labelled set is usually small, so the pool keeps a say in what matters
            targets = np.concatenate([targets, validation_sites])
            weights = np.concatenate([(1 - VALIDATION_SHARE) * weights, VALIDATION_SHARE * val_weights])

    cost = np.concatenate(
        [
            costs.validation_weights(query.objective, outputs, p.features, p.contest, by_class, population)
            for p in parts
        ]
    )[targets]
    weights = weights * cost / np.average(cost, weights=weights)
    roles = Roles(known=known, candidates=candidates, targets=targets, weights=weights)
    if smooth := query.least_squares:
        return least_squares_problem(smooth, parts, roles, typical=shortlist.targets, size=query.size), 1.0

    if query.kernel == "model":
        stand_in = own_stand_in(outputs, smooth_model(pipeline.model, query.y_train), parts, by_class)
    else:
        stand_in = blend_stand_in(outputs, parts, shortlist.targets, by_class)
    sites = stand_in.sites
    if not outputs.classes:
        roles = replace(roles, weights=weights * sites.curvature[targets] / curvature_at(np.zeros(1)))
    sites.curvature[known] *= inflation
    evidence = (
        None if query.y_val is None else Evidence(validation_sites, stand_in.residual[validation_sites])
    )
    return _problem(query, sites, roles, evidence), stand_in.unit


def search_share(query: Query) -> float:
    """The share of a batch to spend on regions that no label is near.

    As in the Good–Turing estimate, many classes seen just once mean that others are not seen yet. A model
    that counts its class weights from the labels needs typical rows among them too.
    """
    y = query.y_train
    if query.kernel != "blend" or not (query.outputs and query.outputs.classes) or y is None or y.ndim > 1:
        return 0.0
    counts = np.unique(y, return_counts=True)[1]
    for_unseen = min(1.0, SEARCH * max(int((counts == 1).sum()) - 1, 0) / len(counts))
    if query.outputs.lean is None:
        return for_unseen
    return max(for_unseen, SEARCH_LEANING * float(1 - counts.min() / counts.max()))


def search_problem(problem: GreedyProblem, typical: Indices) -> GreedyProblem:
    """Cover the `typical` rows that no label is near, whatever the model thinks of them."""
    assert isinstance(problem.sites.kernel, BlendKernel)
    sites = classless_sites(problem.sites.kernel, len(problem.sites.curvature))
    weights = np.full(len(typical), problem.roles.weights.sum() / len(typical))
    roles = Roles(known=problem.roles.known, candidates=typical, targets=typical, weights=weights)
    return GreedyProblem(
        sites=sites, roles=roles, candidates_per_block=SEARCH_CANDIDATES, targets_per_block=SEARCH_CANDIDATES
    )


def _cold_problem(
    query: Query, shortlist: Shortlist, candidates: Indices, rng: np.random.Generator
) -> GreedyProblem:
    parts, ranges = [shortlist.rows], []
    for rows, limit in ((query.X_train, MAX_KNOWN), (query.X_val, MAX_VALIDATION)):
        count = 0 if rows is None else count_rows(rows)
        ranges.append(sum(map(count_rows, parts)) + np.arange(min(count, limit)))
        if count:
            parts.append(take_rows(rows, np.sort(rng.permutation(count)[:limit])))
    known, validation = ranges
    rows = stack_rows(parts)
    sites = classless_sites(cold_kernel(query.estimator, rows, shortlist.targets), count_rows(rows))
    targets = validation if len(validation) else shortlist.targets
    weights = sites.curvature[targets] / len(targets)
    return _problem(query, sites, Roles(known=known, candidates=candidates, targets=targets, weights=weights))


def _problem(query: Query, sites: Sites, roles: Roles, evidence: Evidence | None = None) -> GreedyProblem:
    return GreedyProblem(
        sites=sites,
        roles=roles,
        candidates_per_block=candidates_per_block(query),
        targets_per_block=targets_per_block(query),
        evidence=evidence,
    )


def _thinned(part: Part, limit: int, rng: np.random.Generator) -> tuple[Part, Array]:
    """At most `limit` rows, the contested ones above all, and how many rows each stands for."""
    curvature = curvature_at(part.contest.gap)
    kept, weights = priority_sample(curvature, rng.random(len(curvature)), limit)
    return part.take(kept), weights / curvature[kept]


def _pool_targets(shortlist: Shortlist, pool_size: int, temperature: float) -> tuple[Indices, Array]:
    """The sampled targets, weighted so that their sum stands for the mean over the pool."""
    targets = shortlist.targets
    curvature = curvature_at(shortlist.gaps[targets] / temperature)
    if len(shortlist.positions) < pool_size:
        # As in priority sampling, the last row drawn sets the weight of those that got in by luck.
        last = targets[-1]
        threshold = curvature_at(shortlist.gaps[last]) / shortlist.draws[last, 0]
        curvature = np.maximum(curvature, threshold)
    return targets, curvature / pool_size
