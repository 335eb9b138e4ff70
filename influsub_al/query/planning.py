"""Turn a shortlist, the labelled rows and the validation rows into a problem for the greedy loop."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from influsub_al.errors import InputError
from influsub_al.estimators import costs
from influsub_al.estimators.linear_regression import least_squares_model, least_squares_plan
from influsub_al.estimators.objectives import Objective
from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.smooth import SmoothModel, smooth_model
from influsub_al.estimators.stand_in import Part, blend_stand_in, classless_sites, cold_kernel, own_stand_in
from influsub_al.estimators.unwrap import Estimator, innermost, unwrap
from influsub_al.influence.batch import Evidence, Plan
from influsub_al.influence.contest import curvature_at
from influsub_al.influence.covariance import MAX_KNOWN, Sites
from influsub_al.influence.greedy import Array
from influsub_al.influence.kernels import BlendKernel, Indices
from influsub_al.influence.least_squares import LeastSquaresPlan
from influsub_al.influence.sampling import priority_sample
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


@dataclass(frozen=True)
class Question:
    """Checked input. `outputs` is None until there is a model."""

    estimator: Estimator
    outputs: Outputs | None
    X_train: Rows
    y_train: Labels | None
    X_val: Rows
    y_val: Labels | None
    objective: Objective
    kernel: str
    size: int

    @cached_property
    def least_squares(self) -> SmoothModel | None:
        """The model, if its exact steps can be followed, which needs all labelled rows in view."""
        if self.kernel != "blend" or self.outputs is None or self.X_train is None:
            return None
        if count_rows(self.X_train) + self.size > MAX_KNOWN:
            return None
        return least_squares_model(unwrap(self.estimator).model, self.y_train)

    @property
    def candidates_per_block(self) -> int:
        is_weighted = getattr(innermost(self.estimator).model, "class_weight", None) is not None
        if self.least_squares:
            least = MAX_TARGETS
        elif self.X_val is not None or self.objective not in (None, "loss") or is_weighted:
            least = MIN_CANDIDATES_AIMED
        elif self.outputs is None:
            least = MIN_CANDIDATES_COLD
        else:
            least = MIN_CANDIDATES if self.outputs.classes else MIN_CANDIDATES_UNRANKED
        return max(least, min(CANDIDATES_PER_PICK * self.size, MAX_CANDIDATES))

    @property
    def targets_per_block(self) -> int:
        n_classes = self.outputs.n_classes if self.outputs else 0
        wanted = MAX_TARGETS if self.least_squares else TARGETS_PER_CLASS * n_classes
        return min(max(wanted, MIN_TARGETS), MAX_TARGETS)


def plan_for(
    question: Question,
    shortlist: Shortlist,
    candidates: Indices,
    pool_size: int,
    rng: np.random.Generator,
) -> tuple[Plan | LeastSquaresPlan, float]:
    """The plan, and its unit of loss. Its sites are the shortlist, labelled rows and validation rows."""
    if question.outputs is None:
        return _cold_plan(question, shortlist, candidates, rng), 1.0
    pipeline = unwrap(question.estimator)
    outputs = replace(question.outputs, estimator=pipeline.model)
    by_class = costs.class_weights(outputs, question.y_train)
    temperature = max(1.0, float(np.quantile(shortlist.gaps[shortlist.sample], 0.1)) / SURE_GAP)
    if question.kernel == "model":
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
    if question.X_train is not None:
        limit = MAX_KNOWN if question.kernel == "blend" else count_rows(question.X_train)
        labelled, inflation = _thinned(part_of("X_training", question.X_train, question.y_train), limit, rng)
        parts.append(labelled)
    known = len(shortlist.positions) + np.arange(len(inflation))
    first_val = len(shortlist.positions) + len(known)

    targets, weights = _pool_targets(shortlist, pool_size, temperature)
    population = parts[0].contest.take(shortlist.sample)
    validation_rows = np.empty(0, np.intp)
    if question.X_val is not None:
        whole = part_of("X_val", question.X_val, question.y_val)
        validation, val_inflation = _thinned(whole, MAX_VALIDATION, rng)
        parts.append(validation)
        population, validation_rows = whole.contest, first_val + np.arange(len(val_inflation))
        val_weights = val_inflation * curvature_at(validation.contest.gap) / len(whole.contest.gap)
        if question.y_val is None:
            targets, weights = validation_rows, val_weights
        else:  # a labelled set is usually small, so the pool keeps a say in what matters
            targets = np.concatenate([targets, validation_rows])
            weights = np.concatenate([(1 - VALIDATION_SHARE) * weights, VALIDATION_SHARE * val_weights])

    cost = np.concatenate(
        [
            costs.validation_weights(question.objective, outputs, p.features, p.contest, by_class, population)
            for p in parts
        ]
    )[targets]
    weights = weights * cost / np.average(cost, weights=weights)
    if smooth := question.least_squares:
        sets = shortlist.targets, known, candidates, targets
        return least_squares_plan(smooth, parts, *sets, weights, question.size), 1.0

    if question.kernel == "model":
        stand_in = own_stand_in(outputs, smooth_model(pipeline.model, question.y_train), parts, by_class)
    else:
        stand_in = blend_stand_in(outputs, parts, shortlist.targets, by_class)
    sites = stand_in.sites
    if not outputs.classes:
        weights = weights * sites.curvature[targets] / curvature_at(np.zeros(1))
    sites.curvature[known] *= inflation
    evidence = (
        None if question.y_val is None else Evidence(validation_rows, stand_in.residual[validation_rows])
    )
    return _plan(question, sites, known, candidates, targets, weights, evidence), stand_in.unit


def search_share(question: Question) -> float:
    """The share of a batch to spend on regions that no label is near.

    As in the Good–Turing estimate, many classes seen just once mean that others are not seen yet. A model
    that counts its class weights from the labels needs typical rows among them too.
    """
    y = question.y_train
    if (
        question.kernel != "blend"
        or not (question.outputs and question.outputs.classes)
        or y is None
        or y.ndim > 1
    ):
        return 0.0
    counts = np.unique(y, return_counts=True)[1]
    for_unseen = min(1.0, SEARCH * max(int((counts == 1).sum()) - 1, 0) / len(counts))
    if question.outputs.lean is None:
        return for_unseen
    return max(for_unseen, SEARCH_LEANING * float(1 - counts.min() / counts.max()))


def search_plan(plan: Plan, typical: Indices) -> Plan:
    """Cover the `typical` rows that no label is near, whatever the model thinks of them."""
    assert isinstance(plan.sites.kernel, BlendKernel)
    sites = classless_sites(plan.sites.kernel, len(plan.sites.curvature))
    weights = np.full(len(typical), plan.weights.sum() / len(typical))
    return Plan(sites, plan.known, typical, SEARCH_CANDIDATES, typical, SEARCH_CANDIDATES, weights)


def _cold_plan(
    question: Question, shortlist: Shortlist, candidates: Indices, rng: np.random.Generator
) -> Plan:
    parts, ranges = [shortlist.rows], []
    for rows, limit in ((question.X_train, MAX_KNOWN), (question.X_val, MAX_VALIDATION)):
        count = 0 if rows is None else count_rows(rows)
        ranges.append(sum(map(count_rows, parts)) + np.arange(min(count, limit)))
        if count:
            parts.append(take_rows(rows, np.sort(rng.permutation(count)[:limit])))
    known, validation = ranges
    rows = stack_rows(parts)
    sites = classless_sites(cold_kernel(question.estimator, rows, shortlist.targets), count_rows(rows))
    targets = validation if len(validation) else shortlist.targets
    return _plan(question, sites, known, candidates, targets, sites.curvature[targets] / len(targets))


def _plan(
    question: Question,
    sites: Sites,
    known: Indices,
    candidates: Indices,
    targets: Indices,
    weights: Array,
    evidence: Evidence | None = None,
) -> Plan:
    n_candidates, n_targets = question.candidates_per_block, question.targets_per_block
    return Plan(sites, known, candidates, n_candidates, targets, n_targets, weights, evidence)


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
