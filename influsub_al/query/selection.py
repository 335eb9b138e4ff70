"""Choose the next rows to label: shortlist the pool, draw the random rows, and pick the rest greedily.

`influsub_al.influence` defines the words that are used here: position, site, contest, gap and lean.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.estimators.objectives import Objective
from influsub_al.estimators.unwrap import Estimator
from influsub_al.influence.batching import BLOCK, SETTLED_PER_PICK, Chosen, choose, choose_by_two
from influsub_al.influence.kernels import Indices
from influsub_al.influence.least_squares import LeastSquaresProblem
from influsub_al.query import problems
from influsub_al.query.arguments import Query
from influsub_al.query.shortlist import Scan, Shortlist
from influsub_al.rows.checks import Seed, check_epsilon, check_random_state
from influsub_al.rows.containers import Positions, Rows, count_rows
from influsub_al.rows.copies import Fingerprints, fingerprints

MAX_TARGETS_IN_ALL = 12_000
SAMPLE = 500
FEW_PICKS = 5  # below this a person is waiting on each query, so it samples half as many rows


@dataclass(frozen=True)
class Batch:
    positions: Positions  # in the pool, in pick order
    drops: NDArray[np.float64]  # expected drop in mean validation loss; NaN marks a random pick
    settles: Positions  # per pick, the pool rows that it would most settle; -1 where there is none


def choose_batch(
    estimator: Estimator,
    X_train: Rows,
    y_train: Any,
    pool: Rows,
    size: int,
    *,
    X_val: Rows = None,
    y_val: Any = None,
    epsilon: float = 0.1,
    objective: Objective = None,
    kernel: str = "blend",
    random_state: Seed = None,
) -> Batch:
    """`influence_query` without modAL. Each prefix of the batch is a good batch.

    The random picks are a uniform sample of the pool's rows, copies included, so estimates can rest on them.
    """
    query = Query.checked(
        estimator, X_train, y_train, pool, size, X_val=X_val, y_val=y_val, objective=objective, kernel=kernel
    )
    return batch_for(query, epsilon, random_state, repeats=True)


def batch_for(query: Query, epsilon: float, random_state: Seed, *, repeats: bool) -> Batch:
    """`repeats` lets the random picks hold copies of each other, as a fair sample must."""
    epsilon, rng = check_epsilon(epsilon), _generator_for_round(query, random_state)
    labelled = fingerprints([] if query.X_train is None else query.X_train)

    shortlist = _shortlist(query, labelled, rng)
    is_random = rng.random(query.size) < epsilon
    random_sites = (shortlist.sample if repeats else shortlist.shuffled)[: is_random.sum()]
    is_random &= np.cumsum(is_random) <= len(random_sites)
    chosen = _greedy_picks(query, shortlist, labelled, random_sites, rng)
    return _interleave(shortlist, is_random, random_sites, chosen)


def _generator_for_round(query: Query, random_state: Seed) -> np.random.Generator:
    """A loop may pass one seed every round, so the draws also depend on how far the labelling has come."""
    # By order of appearance, so that the names of the classes have no say.
    labels = np.empty(0) if query.y_train is None else pd.factorize(query.y_train.ravel())[0]
    seed = int(check_random_state(random_state).integers(2**63))
    return np.random.default_rng([seed, query.pool_size, zlib.crc32(labels.astype("<i8").tobytes())])


def _shortlist(query: Query, labelled: Fingerprints, rng: np.random.Generator) -> Shortlist:
    """The one pass of the model over the pool."""
    blocks, thinning = -(-query.size // BLOCK), 2 if query.size < FEW_PICKS else 1
    searched = problems.SEARCH_CANDIDATES // thinning if problems.search_share(query) else 0
    scan = Scan(
        gaps_of=_no_gaps if query.outputs is None else query.outputs.gaps,
        seed=int(rng.integers(2**63)),
        n_contested=problems.candidates_per_block(query) * blocks + query.size,
        n_targets=min(problems.targets_per_block(query) * blocks, MAX_TARGETS_IN_ALL) // thinning + 1,
        n_shuffled=query.size + searched,
        n_sample=max(query.size, SAMPLE // thinning),
        labelled=labelled,
    )
    try:
        return scan.run(query.pool)
    except ValueError as error:
        raise InputError(f"the estimator cannot predict X: {error}") from error


def _no_gaps(rows: Rows) -> NDArray[np.floating]:
    return np.zeros(count_rows(rows), np.float32)


def _greedy_picks(
    query: Query,
    shortlist: Shortlist,
    labelled: Fingerprints,
    random_sites: Indices,
    rng: np.random.Generator,
) -> Chosen:
    """The rest of the batch, chosen as if the random rows were labelled already."""
    size, covered = query.size - len(random_sites), np.concatenate([labelled, shortlist.prints[random_sites]])
    candidates = shortlist.without_copies(shortlist.contested, covered)
    problem, unit = problems.problem_for(query, shortlist, candidates, rng)
    n_searched = round(problems.search_share(query) * size)
    typical = shortlist.without_copies(shortlist.shuffled, covered)
    if isinstance(problem, LeastSquaresProblem):
        chosen = problem.choose(size, random_sites)
    elif n_searched and len(typical):
        search = problems.search_problem(problem, typical)
        chosen = choose_by_two(problem, search, n_searched, size, random_sites, rng)
    else:
        chosen = choose(problem, size, random_sites, rng)
    return chosen._replace(drops=chosen.drops * unit)


def _interleave(
    shortlist: Shortlist, is_random: NDArray[np.bool_], random_sites: Indices, chosen: Chosen
) -> Batch:
    """Each pick in its slot of the batch, as a position in the pool."""
    size, greedy_slots = len(is_random), np.flatnonzero(~is_random)[: len(chosen.sites)]
    sites, drops = np.full(size, -1), np.where(is_random, np.nan, 0.0)
    sites[is_random], sites[greedy_slots], drops[greedy_slots] = random_sites, chosen.sites, chosen.drops

    settles = np.full((size, SETTLED_PER_PICK), -1)
    in_pool = (chosen.settles >= 0) & (chosen.settles < len(shortlist.positions))
    settles[greedy_slots] = np.where(in_pool, shortlist.positions[chosen.settles * in_pool], -1)

    is_open = sites < 0
    sites[is_open] = _leftovers(shortlist, sites[~is_open])[: is_open.sum()]
    order = np.argsort(is_open, kind="stable")  # copies, if any are needed, go last
    return Batch(shortlist.positions[sites[order]], drops[order], settles[order])


def _leftovers(shortlist: Shortlist, taken: Indices) -> Indices:
    """For a pool with too few new rows: copies of labelled rows first, then copies of picked rows."""
    distinct = shortlist.without_copies(shortlist.shuffled, shortlist.prints[taken])
    return np.concatenate([distinct, np.setdiff1d(shortlist.sample, np.concatenate([taken, distinct]))])
