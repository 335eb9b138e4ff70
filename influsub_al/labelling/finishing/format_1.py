"""Audits that were stored in state format 1. They keep the rule that they began under, and so their result.

That rule bounds the errors above every confidence at once, with one hypergeometric band.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from influsub_al.labelling.finishing.check import Check, Mask, read_guesses
from influsub_al.labelling.finishing.evidence import LEVEL
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.state import State

Counts = NDArray[np.int64]

ORIGIN = "audit, format 1"
MAX_CHECKPOINTS = 40


def migrate_audit(state: State, question: str, offer: list[Any]) -> None:
    """Stores it as the first check. It did not record the answers on offer, so it takes today's."""
    stored = state.get("audit")
    if not stored or stored["control"] != question or state.get("checks made"):
        return
    keys = sorted(map(int, stored["frozen"]))
    digests, *guesses = zip(*(stored["frozen"][str(key)] for key in keys), strict=True)
    terms, frozen = Terms(**stored["terms"]), read_guesses(list(zip(*guesses, strict=True)))
    check = Check(1, ORIGIN, terms, offer, stored["trained_on"], np.array(keys), list(digests), frozen)
    check.drawn = np.searchsorted(keys, stored["sample"]).tolist()
    check.floors = (1 / (len(keys) - np.arange(len(check.drawn)))).tolist()
    check.weights = [1.0] * len(check.drawn)
    check.save(state)
    state.put("checks", [1])
    state.put("checks made", 1)


def threshold(check: Check, right: Mask) -> float | None:
    sample = np.array(check.drawn)
    return certified_threshold(check.confidence, sample, ~right[sample], check.terms.precision)


def certified_threshold(
    confidence: NDArray[np.float64], sampled: NDArray[np.intp], wrong: NDArray[np.bool_], precision: float
) -> float | None:
    """The lowest confidence from which the unsampled tasks' labels meet `precision`, or None.

    `confidence` covers all tasks, `sampled` is a uniform sample of their positions, and `wrong` says where
    the model erred on those. The chance of returning a threshold that falls short is at most 1 - LEVEL.
    """
    if not 0 < len(sampled) < len(confidence):
        return None
    checkpoints, ceilings = error_ceilings(len(confidence), len(sampled), precision)
    rest = np.sort(np.delete(confidence, sampled))
    thresholds = np.unique(rest)
    accepted = len(rest) - np.searchsorted(rest, thresholds)
    seen = wrong.sum() - np.searchsorted(np.sort(confidence[sampled][wrong]), thresholds)
    unseen = np.append(ceilings, np.inf)[np.searchsorted(checkpoints, seen)] - seen
    passed = thresholds[unseen <= (1 - precision) * accepted + 1e-9]
    return float(passed[0]) if len(passed) else None


@lru_cache(maxsize=8)
def error_ceilings(total: int, size: int, precision: float) -> tuple[Counts, Counts]:
    """Counts of errors seen in the sample, each with the most errors that there can then be in all.

    Line up the model's errors, surest first. A threshold takes the first u of them, and how many of those
    fall in the sample is hypergeometric, wherever the errors lie and whatever confidence means. So one band
    over u, which holds everywhere at once with chance LEVEL, covers every threshold.
    """
    most = int((1 - precision) * size)
    counts = np.unique(np.linspace(0, most, min(most + 1, MAX_CHECKPOINTS)).round().astype(np.int64))
    low, high = (1 - LEVEL) / len(counts), 1 - LEVEL  # the risk at each count: the union bound, and all of it
    best = _band(total, size, precision, counts, low)
    for _ in range(7):
        band = _band(total, size, precision, counts, middle := (low + high) / 2)
        if _chance_of_leaving(total, size, *band) <= 1 - LEVEL:
            best, low = band, middle
        else:
            high = middle
    return best


def _band(total: int, size: int, precision: float, counts: Counts, risk: float) -> tuple[Counts, Counts]:
    """For each count, the most errors that show as so few with more than chance `risk`. By bisection."""
    low, high = counts.copy(), np.full(len(counts), total)
    while (high - low > 1).any():
        middle = (low + high) // 2
        plausible = stats.hypergeom.cdf(counts, total, middle, size) > risk
        low, high = np.where(plausible, middle, low), np.where(plausible, high, middle)
    useful = low - counts <= (1 - precision) * (total - size) + 1e-9  # others could accept nothing
    return counts[useful], low[useful]


def _chance_of_leaving(total: int, size: int, counts: Counts, ceilings: Counts) -> float:
    """Exact. Rows join the sample independently, and the result is conditioned on the sample's size."""
    share, seen = size / total, np.arange(counts.max(initial=0) + 1)
    chances, passed, leaving = (seen == 0).astype(float), 0, 0.0
    for count, errors in zip(counts, ceilings + 1, strict=True):
        chances = np.convolve(chances, stats.binom.pmf(seen, errors - passed, share))[: len(seen)]
        too_few, passed = seen <= count, errors
        leaving += chances[too_few] @ stats.binom.pmf(size - seen[too_few], total - passed, share)
        chances[too_few] = 0
    return float(leaving / stats.binom.pmf(size, total, share))
