"""Would choosing what to label have paid on this data? Influence against margin and random picks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from influsub_al.errors import InputError
from influsub_al.estimators.unwrap import Estimator
from influsub_al.features import Featurizer
from influsub_al.features.encoding import Cache, MemoryCache
from influsub_al.features.pool import Pool
from influsub_al.features.text_encoder import DEFAULT_TEXT_ENCODER
from influsub_al.labelling.finishing.terms import Terms, goal_of
from influsub_al.labelling.guesses import given_for
from influsub_al.labelling.kinds import Choice, Number
from influsub_al.labelling.learner import check_estimator
from influsub_al.rows.checks import Labels, check_choice, check_count, check_labels, check_rows
from influsub_al.rows.containers import OnProgress, Rows, take_rows
from influsub_al.rows.targets import Target, guess_target
from influsub_al.simulation import strategies
from influsub_al.simulation.curves import (
    MAX_TEST_ROWS,
    Curves,
    Strategy,
    count_labels,
    count_pool,
    replay,
    run_jobs,
)
from influsub_al.simulation.rehearsal import Rehearsal
from influsub_al.simulation.savings import check_enough_runs, labels_saved
from influsub_al.simulation.scoring import METRICS, choose_metric
from influsub_al.simulation.summary import Finishing, Simulation

Stages = Callable[[str], OnProgress]  # given a stage's name

FEWEST_ROWS = 60
USUAL_POOL = 5_000
FINISH_ROWS, FINISH_SEEDS = 2_000, 2
RANDOM_SHARES = {"influence": {}, "random": {"epsilon": 1.0}}


def simulate(
    X: Rows,
    y: Any,
    estimator: Estimator = None,
    *,
    model: Estimator = None,
    guesses: Any = None,
    confidence: Any = None,
    target: Target | None = None,
    batch_size: int | None = None,
    rounds: int = 20,
    seeds: int = 10,
    metric: str | None = None,
    precision: float | None = 0.95,
    tolerance: float | None = None,
    finish_rows: int = FINISH_ROWS,
    text_encoder: str = DEFAULT_TEXT_ENCODER,
    n_jobs: int | None = None,
    stages: Stages | None = None,
) -> Simulation:
    """Replay labelling on (X, y) and measure the labels that influence saves. The result is repeatable.

    Without an `estimator` this runs a `Labeller`: X, `model`, `guesses`, `confidence`, `precision` and
    `tolerance` are as for that, and at most `finish_rows` rows are also labelled to the finish.
    With one, it runs the loop of
    `influence_query`, and X is whatever the estimator takes.
    `target` ("class" or "number"), `batch_size` and `metric` are worked out from the labels if not given.
    """
    X = check_rows("X", X)
    y = check_labels("y", y, "X", X)
    if estimator is not None and model is not None:
        raise InputError(
            "Give estimator (which takes X as it is) or model (which takes our features), not both"
        )
    if estimator is not None and guesses is not None:
        raise InputError("guesses are for a Labeller: give your estimator as model, not as estimator")
    given = given_for(range(len(y)), guesses, confidence)
    own = model if estimator is None else estimator
    has_classes = _check_target(y, target, estimator, model) == "class"
    check_enough_runs(check_count("seeds", seeds), check_count("rounds", rounds))
    metric = choose_metric(metric, y, classes=has_classes)
    kind = Choice(tuple(pd.unique(y).tolist())) if has_classes else Number()
    check_estimator(model, kind)
    goal = goal_of(kind, precision, tolerance)
    if batch_size is None:
        batch_size = max(1, min(_usual_batch(len(kind.classes)), count_pool(len(y)) // (2 * rounds)))

    n_rows, pool_size = len(y), max(USUAL_POOL, 4 * check_count("batch_size", batch_size) * rounds)
    count_labels(batch_size, rounds, count_pool(n_rows))
    if n_rows > (needed := max(pool_size + MAX_TEST_ROWS, check_count("finish_rows", finish_rows))):
        sample = _sample(n_rows, needed)
        X, y = take_rows(X, sample), y[sample]
        given = {key: given[position] for key, position in enumerate(sample) if given}
    baselines: dict[str, Strategy] = {"random": strategies.random}
    if has_classes and (own is None or hasattr(own, "predict_proba") or hasattr(own, "decision_function")):
        baselines = {"margin": strategies.margin} | baselines

    stages = stages or (lambda stage: lambda done, total: None)
    course = {"batch_size": batch_size, "rounds": rounds, "metric": METRICS[metric]}
    finishing, unusable = None, 0
    if estimator is None:
        cache = MemoryCache()
        rehearsal = Rehearsal(encoded_pool(X, text_encoder, stages, cache), kind, y, model, given)
        unusable = len(rehearsal.pool.problems)
        curves = _rehearsed_curves(rehearsal, baselines, seeds, n_jobs, stages("Replaying"), **course)
        if goal:
            if len(ready := rehearsal.pool.ready) > finish_rows:
                keys = ready[_sample(len(ready), finish_rows)]
                fewer = encoded_pool(take_rows(X, keys), text_encoder, stages, cache, keys)
                rehearsal = replace(rehearsal, pool=fewer)
            finishing = _finishing(rehearsal, goal, batch_size, n_jobs, stages("Finishing"))
    else:
        compared = {"influence": strategies.influence} | baselines
        curves = replay(
            estimator, X, y, compared, seeds=seeds, n_jobs=n_jobs, progress=stages("Replaying"), **course
        )
    savings = {name: labels_saved(curves, "influence", name) for name in reversed(baselines)}
    return Simulation(curves, savings, metric, n_rows, len(y), len(kind.classes) or None, unusable, finishing)


def encoded_pool(
    X: Rows, text_encoder: str, stages: Stages, cache: Cache | None = None, keys: Any = None
) -> Pool:
    pool = Pool.of(X, Featurizer(text_encoder), keys=keys, cache=cache)
    if pool.unencoded:
        pool.encode_all(stages("Encoding"))
    if not len(pool.ready):
        raise InputError(f"No row is usable. For the first, {next(iter(pool.problems.values()))}.")
    pool.assemble()
    return pool


def _check_target(y: Labels, target: Target | None, estimator: Estimator, model: Estimator) -> Target:
    if y.ndim > 1 or isinstance(y[0], tuple | list | set):
        raise InputError("A simulation needs one label for each row, but these rows have several")
    if len(y) < FEWEST_ROWS:
        raise InputError(f"A simulation needs {FEWEST_ROWS} rows or more, each with one label, not {len(y)}")
    if (y == y[0]).all():
        raise InputError(f"All {len(y):,} labels are the same, so there is nothing to learn")
    if estimator is not None or (model is not None and target is None):
        target = "class" if is_classifier(model if estimator is None else estimator) else "number"
    target = target or guess_target(pd.Series(y))
    check_choice("target", target, ["class", "number"])
    if target == "number" and y.dtype.kind not in "biuf":
        raise InputError(f"y holds {y[:1].tolist()[0]!r}, which is not a number")
    if target == "class" and len(pd.unique(y)) > 0.9 * len(y):
        raise InputError(
            f"y has {len(pd.unique(y)):,} different values in {len(y):,} rows, too many to be classes"
        )
    return target


def _rehearsed_curves(
    rehearsal: Rehearsal,
    baselines: dict[str, Strategy],
    seeds: int,
    n_jobs: int | None,
    progress: OnProgress,
    **course: Any,
) -> Curves:
    ready, compared = rehearsal.pool.ready, {"influence": None} | baselines
    labels = count_labels(course["batch_size"], course["rounds"], count_pool(len(ready)))
    # What these learn of the pool and of the names is kept, and so shared by all runs.
    rehearsal.pool.default_model("choice")
    rehearsal.labeller(0, precision=None).train()
    jobs = []
    for seed in range(seeds):
        askable, test = np.split(np.random.default_rng(seed).permutation(ready), [count_pool(len(ready))])
        jobs += [partial(rehearsal.curve, one, seed, askable, test, **course) for one in compared.values()]
    return Curves.of(
        labels, list(compared), run_jobs(jobs, n_jobs, progress), isinstance(rehearsal.kind, Number)
    )


def _finishing(
    rehearsal: Rehearsal,
    goal: Terms,
    batch_size: int,
    n_jobs: int | None,
    progress: OnProgress,
) -> Finishing:
    terms = {"precision": goal.precision, "tolerance": goal.tolerance}
    jobs = [
        partial(rehearsal.finish, seed, batch_size, **terms, **share)
        for share in RANDOM_SHARES.values()
        for seed in range(FINISH_SEEDS)
    ]
    done = run_jobs(jobs, n_jobs, progress)
    runs = {name: done[at * FINISH_SEEDS : (at + 1) * FINISH_SEEDS] for at, name in enumerate(RANDOM_SHARES)}
    return Finishing(len(rehearsal.pool.keys), goal.precision, runs)


def _sample(rows: int, size: int) -> Any:
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def _usual_batch(n_classes: int) -> int:
    """About two labels for every three classes, in tens."""
    return min(100, 10 * math.ceil((n_classes or 1) / 15))
