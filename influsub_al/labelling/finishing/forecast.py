"""How many labels the whole set will have cost when it is finished."""

from dataclasses import replace
from typing import Any

import numpy as np

from influsub_al.labelling.finishing.outlook import Prospect
from influsub_al.labelling.finishing.terms import Terms

OTHER_PRECISIONS = (0.9, 0.95, 0.99)
# The errors left, as multiples of their estimate. That tends to run high.
FEWEST, LIKELY, MOST = 0.45, 0.8, 1.3
SLACK = 0.18  # for the luck of the draws


def pace_of_learning(errors: float, labels: int, hit_rate: float) -> float:
    """Beyond those that a label corrects, the errors fall as labels ** -pace. A rough rule, fitted to runs.

    A model still has much to learn while its errors outnumber its labels, and its picks are mostly wrong.
    """
    return float(np.clip(0.35 + 0.5 * np.log((errors + 1) / (labels + 1)) + 3 * (hit_rate - 0.42), 0, 2))


def forecast(prospect: Prospect, goal: Terms, answered: int) -> dict[str, Any]:
    """Totals, counting the rows that are answered already."""

    def total(terms: Terms, factor: float) -> int:
        return (
            answered + replace(prospect, chances=np.minimum(factor * prospect.chances, 1)).route(terms).labels
        )

    middle, most = total(goal, LIKELY), answered + len(prospect.chances)
    return {
        "precision": goal.precision,
        "total": middle,
        "low": max(min(total(goal, FEWEST), int((1 - SLACK) * middle)), answered),
        "high": min(max(total(goal, MOST), int((1 + SLACK) * middle)), most),
        "instead": [
            {"precision": other, "total": total(replace(goal, precision=other), LIKELY)}
            for other in OTHER_PRECISIONS
            if other != goal.precision
        ],
    }
