"""What a random sample of answers says about the model's labels: intervals, and the audit's threshold."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

LEVEL = 0.9
CUTS = 50
STARTS = {0.2: 0.1, 0.4: 0.2, 0.6: 0.3, 0.8: 0.4}  # share of tasks accepted: share of the risk spent there


def share_interval(hits: int, count: int) -> dict[str, float]:
    """Clopper and Pearson's exact interval."""
    tail = (1 - LEVEL) / 2
    low = stats.beta.ppf(tail, hits, count - hits + 1) if hits else 0.0
    high = stats.beta.ppf(1 - tail, hits + 1, count - hits) if hits < count else 1.0
    return {"value": hits / count, "low": float(low), "high": float(high)}


def mean_interval(errors: Sequence[float]) -> dict[str, float]:
    """Student's interval, for two or more errors that cannot be negative."""
    mean = float(np.mean(errors))
    margin = (
        float(stats.t.ppf((1 + LEVEL) / 2, len(errors) - 1) * np.std(errors, ddof=1)) / len(errors) ** 0.5
    )
    return {"value": mean, "low": max(mean - margin, 0.0), "high": mean + margin}


def default_sample_size(precision: float) -> int:
    """Enough to expect 15 errors from a model that is just at the precision."""
    return max(math.ceil(round(15 / (1 - precision), 6)), 50)


def certified_threshold(
    confidence: NDArray[np.float64], sampled: NDArray[np.intp], wrong: NDArray[np.bool_], precision: float
) -> float | None:
    """The lowest confidence from which the unsampled tasks' labels meet `precision`, or None.

    `confidence` covers all tasks, `sampled` is a uniform sample of their positions, and `wrong` says where
    the model erred on those. The chance of returning a threshold that falls short is at most 1 - LEVEL.

    Thresholds, fixed before any answer, are tested from strict to loose with an exact hypergeometric test.
    Each passed test hands its share of the risk to the next, and fresh shares enter at STARTS, so one early
    error does not end the search. That is Wiens's fallback procedure, which bounds the risk over all tests.
    """
    total, ranked = len(confidence), np.sort(confidence)[::-1]
    if len(sampled) >= total:
        return None
    risks: dict[float, float] = {}
    for cut in range(1, CUTS + 1):
        threshold = float(ranked[math.ceil(cut * total / CUTS) - 1])
        risks[threshold] = risks.get(threshold, 0.0) + (1 - LEVEL) * STARTS.get(cut / CUTS, 0.0)
    best, risk = None, 0.0
    for threshold, fresh in risks.items():
        risk += fresh
        above, seen = int(np.sum(confidence >= threshold)), confidence[sampled] >= threshold
        checked, errors = int(seen.sum()), int(wrong[seen].sum())
        # People have relabelled the sample, so the errors must fit within what the rest can bear.
        bearable = math.floor((1 - precision) * above * (1 - len(sampled) / total) + 1e-9)
        if not checked or stats.hypergeom.cdf(errors, above, bearable + 1, checked) > risk:
            risk = 0.0
        elif bearable - errors <= (1 - precision) * (above - checked) + 1e-9:
            best = threshold
    return best
