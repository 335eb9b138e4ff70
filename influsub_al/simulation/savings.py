"""From learning curves to "so many times fewer labels", with an interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from influsub_al.errors import InputError
from influsub_al.simulation.curves import Curves

FEWEST_ROUNDS = 6
FEWEST_SEEDS = 3
RESAMPLES = 400
BEYOND_THE_CURVE = 1.1  # what a score that is never reached is taken to cost, in lengths of the curve


@dataclass(frozen=True)
class Saving:
    """The baseline's labels over the strategy's for the same score, with a 95% interval. Above 1 saves."""

    times: float
    low: float
    high: float


def labels_saved(
    curves: Curves | Sequence[Curves], strategy: str = "influence", baseline: str = "random"
) -> Saving:
    """How many times fewer labels `strategy` needs to reach the scores that `baseline` reaches.

    The scores are the baseline's from its fourth round to its last but one, each averaged with its two
    neighbours. The ratio is a geometric mean over them, and over the data sets if several are given.
    The interval comes from resampling the seeds, keeping each seed's two curves together.
    """
    sets = [curves] if isinstance(curves, Curves) else curves
    shapes = np.array([one.scores[baseline].shape for one in sets])
    seeds, rounds = shapes.min(axis=0)
    check_enough_runs(seeds, rounds)
    rng = np.random.default_rng(0)
    estimates, variances = [], []
    for one, (count, _) in zip(sets, shapes, strict=True):
        draws = np.vstack([np.arange(count), rng.integers(count, size=(RESAMPLES, count))])
        pairs = zip(one.typical(strategy, draws), one.typical(baseline, draws), strict=True)
        ratios = [_log_ratio(one.labels, ours, theirs) for ours, theirs in pairs]
        estimates.append(ratios[0])
        variances.append(np.var(ratios[1:]) * count / (count - 1))
    # With so few seeds the resamples' own percentiles are too narrow.
    margin = stats.t.ppf(0.975, seeds - 1) * np.sqrt(np.sum(variances)) / len(sets)
    return Saving(*np.exp(np.mean(estimates) + np.array([0, -margin, margin])).tolist())


def check_enough_runs(seeds: int, rounds: int) -> None:
    if seeds < FEWEST_SEEDS or rounds < FEWEST_ROUNDS:
        raise InputError(
            f"A saving needs {FEWEST_SEEDS} seeds and {FEWEST_ROUNDS} rounds, not {seeds} and {rounds}"
        )


def labels_to_reach(
    labels: NDArray[np.intp], scores: NDArray[np.float64], levels: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Where a curve first gets to each level, between rounds if need be; infinite if it never does."""
    record = np.maximum.accumulate(scores)
    after = np.searchsorted(record, levels - 1e-12).clip(max=len(record) - 1)
    before = (after - 1).clip(0)
    rise = np.maximum(record[after] - record[before], 1e-12)
    share = ((levels - record[before]) / rise).clip(0, 1)
    needed = labels[before] + share * (labels[after] - labels[before])
    return np.where(levels - 1e-12 > record[-1], np.inf, needed)


def _log_ratio(labels: NDArray[np.intp], ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> float:
    levels = np.convolve(theirs[2:], np.ones(3) / 3, mode="valid")
    needed = np.minimum(
        [labels_to_reach(labels, run, levels) for run in (theirs, ours)], BEYOND_THE_CURVE * labels[-1]
    )
    return float(np.log(needed[0] / needed[1]).mean())
