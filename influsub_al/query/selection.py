"""Choose the next rows to label: scan the pool, shortlist, pick greedily, mix in random rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.estimators.costs import check_objective_fits, lean_to_rare_classes
from influsub_al.estimators.linear_input import is_fitted
from influsub_al.estimators.objectives import Objective, check_objective
from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.smooth import check_smooth
from influsub_al.estimators.unwrap import Estimator, unwrap
from influsub_al.influence.batch import BLOCK, SETTLED_PER_PICK, choose, choose_by_two
from influsub_al.influence.least_squares import LeastSquaresPlan
from influsub_al.query.planning import SEARCH_CANDIDATES, Question, plan_for, search_plan, search_share
from influsub_al.query.shortlist import Scan, Shortlist
from influsub_al.rows import checks
from influsub_al.rows.checks import Labels, Seed
from influsub_al.rows.containers import Positions, Rows, count_rows, is_dask, take_rows
from influsub_al.rows.copies import fingerprints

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
    """`influence_query` without modAL. Each prefix of the batch is a good batch."""
    pool = checks.check_rows("X", pool)
    pool_size = count_rows(pool)
    size = checks.check_count("n_instances", size, pool_size)
    epsilon, rng = checks.check_epsilon(epsilon), checks.check_random_state(random_state)
    checks.check_choice("kernel", kernel, ("blend", "model"))
    check_objective(objective)
    X_val, y_val = checks.check_validation(X_val, y_val, pool)
    X_train, y_train = _check_training(X_train, y_train, pool)
    outputs = _outputs_if_trained(estimator, y_train, pool)
    if outputs and kernel == "blend" and objective in (None, "balanced") and y_val is None:
        outputs = replace(outputs, lean=lean_to_rare_classes(outputs, y_train))
    question = Question(estimator, outputs, X_train, y_train, X_val, y_val, objective, kernel, size)
    _check_question(question)

    blocks, share = -(-size // BLOCK), search_share(question)
    thinning = 2 if size < FEW_PICKS else 1
    scan = Scan(
        gaps_of=_no_gaps if outputs is None else outputs.gaps,
        seed=int(rng.integers(2**63)),
        n_contested=question.candidates_per_block * blocks + size,
        n_targets=min(question.targets_per_block * blocks, MAX_TARGETS_IN_ALL) // thinning + 1,
        n_shuffled=size + (SEARCH_CANDIDATES // thinning if share else 0),
        n_sample=max(size, SAMPLE // thinning),
        labelled=fingerprints([] if X_train is None else X_train),
    )
    try:
        shortlist = scan.run(pool)
    except ValueError as error:
        raise InputError(f"the estimator cannot predict X: {error}") from error

    is_random = rng.random(size) < epsilon
    # Random rows are drawn first, from the whole pool, so that they are a fair sample of it.
    random_rows = shortlist.shuffled[: is_random.sum()]
    candidates = shortlist.contested[
        ~np.isin(shortlist.prints[shortlist.contested], shortlist.prints[random_rows])
    ]
    plan, unit = plan_for(question, shortlist, candidates, pool_size, rng)
    n_greedy = size - int(is_random.sum())
    typical = shortlist.shuffled[len(random_rows) :]
    typical = typical[~np.isin(shortlist.prints[typical], scan.labelled)]
    if isinstance(plan, LeastSquaresPlan):
        chosen = plan.choose(n_greedy, random_rows)
    elif share and len(typical):
        chosen = choose_by_two(
            plan, search_plan(plan, typical), round(share * n_greedy), n_greedy, random_rows, rng
        )
    else:
        chosen = choose(plan, n_greedy, random_rows, rng)

    rows, drops = np.full(size, -1), np.where(is_random, np.nan, 0.0)
    settles = np.full((size, SETTLED_PER_PICK), -1)
    greedy_slots = np.flatnonzero(~is_random)[: len(chosen.rows)]
    rows[np.flatnonzero(is_random)[: len(random_rows)]] = random_rows
    rows[greedy_slots], drops[greedy_slots] = chosen.rows, chosen.drops * unit
    in_pool = (chosen.settles >= 0) & (chosen.settles < len(shortlist.positions))
    settles[greedy_slots] = np.where(in_pool, shortlist.positions[chosen.settles * in_pool], -1)
    order = np.argsort(rows < 0, kind="stable")  # copies, if any are needed, go last
    rows[rows < 0] = _leftovers(shortlist, rows[rows >= 0])[: (rows < 0).sum()]
    return Batch(shortlist.positions[rows[order]], drops[order], settles[order])


def is_trained(estimator: Estimator, y: Labels | None) -> bool:
    """A fit on one class fails yet can leave an estimator that looks fitted, so ask the labels too."""
    has_one_label = y is not None and (y == y[0]).all()
    return not has_one_label and is_fitted(getattr(estimator, "leading_member", unwrap(estimator).model))


def _check_training(X: Rows, y: Any, pool: Rows) -> tuple[Rows, Labels | None]:
    if X is None or not count_rows(X):
        return None, None
    X = checks.check_rows("X_training", X.compute() if is_dask(X) else X)
    if not is_dask(pool):
        checks.check_same_columns("X", pool, "X_training", X)
    return X, checks.check_labels("y_training", y, "X_training", X)


def _outputs_if_trained(estimator: Estimator, y: Labels | None, pool: Rows) -> Outputs | None:
    if not is_trained(estimator, y):
        return None
    if y is None:  # trained elsewhere: one prediction shows the labels' shape
        y = np.asarray(estimator.predict(take_rows(pool, np.arange(1))))
    outputs = Outputs.of(estimator, y)
    return None if outputs.classes and not outputs.live else outputs


def _check_question(question: Question) -> None:
    if question.kernel == "model":
        try:
            check_smooth(unwrap(question.estimator).model)
        except InputError as error:
            raise InputError(f"kernel='model' does not suit this estimator. {error}") from error
        if question.outputs is not None and question.y_train is None:
            raise InputError("kernel='model' needs the rows that the estimator was trained on")
        if question.outputs is not None and len(question.outputs.classes) > 1:
            raise InputError("kernel='model' needs one label a row")
    if question.outputs is not None:
        check_objective_fits(question.objective, question.outputs)
    checks.check_like_labels("y_val", question.y_val, "y_training", question.y_train)


def _no_gaps(rows: Rows) -> NDArray[np.floating]:
    return np.zeros(count_rows(rows), np.float32)


def _leftovers(shortlist: Shortlist, taken: Positions) -> Positions:
    """For a pool with too few new rows: copies of labelled rows first, then copies of picked rows."""
    distinct = shortlist.shuffled[~np.isin(shortlist.prints[shortlist.shuffled], shortlist.prints[taken])]
    return np.concatenate([distinct, np.setdiff1d(shortlist.sample, np.concatenate([taken, distinct]))])
