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

    sites: Indices
    residual: Array  # (sites, outputs)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the sites are for. One site can be both a candidate and a target."""

    known: Indices  # labelled already
    candidates: Indices  # may be picked; the most contested first
    targets: Indices  # their loss should drop
    weights: Array  # R's curvature at the targets


@dataclass(frozen=True, kw_only=True)
class GreedyProblem:
    sites: Sites
    roles: Roles
    candidates_per_block: int
    targets_per_block: int
    evidence: Evidence | None = None


class Chosen(NamedTuple):
    sites: Indices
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
    problem: GreedyProblem,
    search: GreedyProblem,
    search_size: int,
    size: int,
    random_sites: Indices,
    rng: np.random.Generator,
) -> Chosen:
    """Some picks by `search` and the rest by `problem`, mixed evenly so that each prefix has both."""
    first = choose(search, search_size, random_sites, rng)
    roles = replace(
        problem.roles,
        known=np.concatenate([problem.roles.known, first.sites]),
        candidates=problem.roles.candidates[~np.isin(problem.roles.candidates, first.sites)],
    )
    second = choose(replace(problem, roles=roles), size - len(first.sites), random_sites, rng)
    places = np.concatenate([np.linspace(0, 1, len(part.sites), endpoint=False) for part in (second, first)])
    order = np.argsort(places, kind="stable")
    return Chosen._make(np.concatenate(pair)[order] for pair in zip(second, first, strict=True))


def choose(problem: GreedyProblem, size: int, random_sites: Indices, rng: np.random.Generator) -> Chosen:
    """Up to `size` greedy picks, which allow for the `random_sites` that will be labelled beside them."""
    size = min(size, len(problem.roles.candidates))
    chosen = Chosen(np.empty(size, np.intp), np.empty(size), np.full((size, SETTLED_PER_PICK), -1))
    for start in range(0, size, BLOCK):
        stop = min(start + BLOCK, size)
        # Each block reaches further down the ranking, so that a large batch is not just its top.
        reach = problem.roles.candidates[: problem.candidates_per_block * (start // BLOCK + 1)]
        candidates = reach[~np.isin(reach, chosen.sites[:start])]
        if len(candidates) > problem.candidates_per_block:
            candidates = rng.choice(candidates, problem.candidates_per_block, replace=False)
        known = np.concatenate(
            [problem.roles.known, chosen.sites[:start], random_sites[: len(random_sites) * stop // size]]
        )
        block = _choose_block(problem, stop - start, rng, candidates=candidates, known=known)
        chosen.sites[start:stop], chosen.drops[start:stop] = block.sites, block.drops
        chosen.settles[start:stop] = block.settles
    return chosen


def _choose_block(
    problem: GreedyProblem, size: int, rng: np.random.Generator, *, candidates: Indices, known: Indices
) -> Chosen:
    limit = round(problem.targets_per_block * (1 if size <= BLOCK / 2 else FULL_BLOCK_SHARE))
    kept, target_weights = priority_sample(
        problem.roles.weights, rng.random(len(problem.roles.weights)), limit
    )
    leading = candidates if problem.evidence is None else np.concatenate([candidates, problem.evidence.sites])
    rows = np.concatenate([leading, np.setdiff1d(problem.roles.targets[kept], leading)])
    by_site = np.zeros(len(problem.sites.curvature))
    by_site[problem.roles.targets[kept]] = target_weights
    weights, curvature, n = by_site[rows], problem.sites.curvature[rows], len(candidates)
    covariance = problem.sites.posterior(known, rows, len(leading), rng)
    fit = None
    if problem.evidence is not None:
        error = _implied_error(covariance[n:], slice(n, len(leading)), curvature, problem.evidence.residual)
        fit = Fit(weights[:, None] * error, curvature[:n, None] * error[:n])
    greedy = Greedy(covariance[:n], curvature[:n], weights, size, fit)
    return Chosen.of(greedy_picks(greedy.gains, greedy.add, size), rows)


def _implied_error(covariance: Array, own: slice, curvature: Array, residual: Array) -> Array:
    """How one Newton step on the validation labels would move the output at every site."""
    system = np.eye(len(residual)) + curvature[own, None] * covariance[:, own]
    return np.asarray(covariance.T @ np.linalg.solve(system, residual).astype(covariance.dtype))
