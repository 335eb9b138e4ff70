"""A batch of any size, as blocks of greedy picks that each count the earlier ones as labelled."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from influsub_al.influence.covariance import Sites
from influsub_al.influence.greedy import Array, Fit, Greedy, Picks, greedy_picks
from influsub_al.influence.kernels import Indices
from influsub_al.influence.sampling import priority_sample

BLOCK = 100
FULL_BLOCK_SHARE = 2 / 3  # of the targets: its many candidates make each target cost more
SETTLED_PER_PICK = 5


@dataclass(frozen=True)
class Evidence:
    """Labelled validation rows, which tell which way the model is wrong."""

    rows: Indices
    residual: Array  # (rows, outputs)


@dataclass(frozen=True)
class Plan:
    """All indices are into `sites`."""

    sites: Sites
    known: Indices
    candidates: Indices  # the most contested first
    candidates_per_block: int
    targets: Indices  # the rows whose loss should drop
    targets_per_block: int
    weights: Array  # R's curvature at the targets
    evidence: Evidence | None = None


class Chosen(NamedTuple):
    rows: Indices
    drops: Array
    settles: Indices  # (picks, SETTLED_PER_PICK); -1 where there is none

    @classmethod
    def of(cls, picks: Picks, rows: Indices) -> "Chosen":
        """`rows` are the sites that the greedy loop saw, with its candidates first."""
        settled = picks.settled.reshape(len(picks.candidates), len(rows))
        settled[:, picks.candidates] = 0
        count = min(SETTLED_PER_PICK, len(rows))
        top = np.argpartition(-settled, np.arange(count), axis=1)[:, :count]
        settles = np.full((len(top), SETTLED_PER_PICK), -1)
        settles[:, :count] = np.where(np.take_along_axis(settled, top, axis=1) > 0, rows[top], -1)
        return cls(rows[picks.candidates], picks.drops, settles)


def choose_by_two(
    plan: Plan, search: Plan, search_size: int, size: int, random_rows: Indices, rng: np.random.Generator
) -> Chosen:
    """Some picks by `search` and the rest by `plan`, mixed evenly so that each prefix has both."""
    first = choose(search, search_size, random_rows, rng)
    rest = replace(
        plan,
        known=np.concatenate([plan.known, first.rows]),
        candidates=plan.candidates[~np.isin(plan.candidates, first.rows)],
    )
    second = choose(rest, size - len(first.rows), random_rows, rng)
    places = np.concatenate([np.linspace(0, 1, len(part.rows), endpoint=False) for part in (second, first)])
    order = np.argsort(places, kind="stable")
    return Chosen._make(np.concatenate(pair)[order] for pair in zip(second, first, strict=True))


def choose(plan: Plan, size: int, random_rows: Indices, rng: np.random.Generator) -> Chosen:
    """Up to `size` greedy picks, which allow for the `random_rows` that will be labelled beside them."""
    size = min(size, len(plan.candidates))
    chosen = Chosen(np.empty(size, np.intp), np.empty(size), np.full((size, SETTLED_PER_PICK), -1))
    for start in range(0, size, BLOCK):
        stop = min(start + BLOCK, size)
        # Each block reaches further down the ranking, so that a large batch is not just its top.
        reach = plan.candidates[: plan.candidates_per_block * (start // BLOCK + 1)]
        candidates = reach[~np.isin(reach, chosen.rows[:start])]
        if len(candidates) > plan.candidates_per_block:
            candidates = rng.choice(candidates, plan.candidates_per_block, replace=False)
        known = np.concatenate(
            [plan.known, chosen.rows[:start], random_rows[: len(random_rows) * stop // size]]
        )
        block = _choose_block(plan, candidates, known, stop - start, rng)
        chosen.rows[start:stop], chosen.drops[start:stop] = block.rows, block.drops
        chosen.settles[start:stop] = block.settles
    return chosen


def _choose_block(
    plan: Plan, candidates: Indices, known: Indices, size: int, rng: np.random.Generator
) -> Chosen:
    limit = round(plan.targets_per_block * (1 if size <= BLOCK / 2 else FULL_BLOCK_SHARE))
    kept, target_weights = priority_sample(plan.weights, rng.random(len(plan.weights)), limit)
    leading = candidates if plan.evidence is None else np.concatenate([candidates, plan.evidence.rows])
    rows = np.concatenate([leading, np.setdiff1d(plan.targets[kept], leading)])
    by_site = np.zeros(len(plan.sites.curvature))
    by_site[plan.targets[kept]] = target_weights
    weights, curvature, n = by_site[rows], plan.sites.curvature[rows], len(candidates)
    covariance = plan.sites.posterior(known, rows, len(leading), rng)
    fit = None
    if plan.evidence is not None:
        error = _implied_error(covariance[n:], slice(n, len(leading)), curvature, plan.evidence.residual)
        fit = Fit(weights[:, None] * error, curvature[:n, None] * error[:n])
    greedy = Greedy(covariance[:n], curvature[:n], weights, size, fit)
    return Chosen.of(greedy_picks(greedy.gains, greedy.add, size), rows)


def _implied_error(covariance: Array, own: slice, curvature: Array, residual: Array) -> Array:
    """How one Newton step on the validation labels would move the output at every site."""
    system = np.eye(len(residual)) + curvature[own, None] * covariance[:, own]
    return np.asarray(covariance.T @ np.linalg.solve(system, residual).astype(covariance.dtype))
