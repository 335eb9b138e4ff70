"""What a random sample of answers says about a model."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from influsub_al.labelling.finishing.evidence import LEVEL


def share_interval(hits: float, count: float) -> dict[str, float]:
    """Clopper and Pearson's exact interval."""
    tail = (1 - LEVEL) / 2
    low = special.betaincinv(hits, count - hits + 1, tail) if hits else 0.0
    high = special.betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1.0
    return {"value": hits / count, "low": float(low), "high": float(high)}


def mean_interval(errors: Sequence[float]) -> dict[str, float]:
    """Student's interval, for two or more errors that cannot be negative."""
    mean, spread = float(np.mean(errors)), np.std(errors, ddof=1) / len(errors) ** 0.5
    margin = float(special.stdtrit(len(errors) - 1, (1 + LEVEL) / 2) * spread)
    return {"value": mean, "low": max(mean - margin, 0.0), "high": mean + margin}
