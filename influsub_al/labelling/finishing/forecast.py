"""How many labels the whole set will have cost when it is finished."""

from dataclasses import replace
from typing import Any

import numpy as np

from influsub_al.labelling.finishing.outlook import Prospect
from influsub_al.labelling.finishing.terms import Terms

OTHER_PRECISIONS = (0.9, 0.95, 0.99)
SPREAD, SLACK = 1.9, 0.15


def pace_of_learning(errors: float, labels: int, hit_rate: float) -> float:
    """Beyond those that a label corrects, the errors fall as labels ** -pace. A rough rule, fitted to runs.

    A model still has much to learn while its errors outnumber its labels, and its picks are mostly wrong.
    """
    return float(np.clip(0.35 + 0.5 * np.log((errors + 1) / (labels + 1)) + 3 * (hit_rate - 0.42), 0, 2))


def forecast(prospect: Prospect, goal: Terms, answered: int) -> dict[str, Any]:
    """Totals, counting the rows that are answered already."""
    needed = prospect.route(goal).labels
    return {
        "precision": goal.precision,
        "total": answered + needed,
        "low": answered + int(needed / SPREAD),
        "high": answered + min(int(needed * SPREAD + SLACK * answered), len(prospect.chances)),
        "instead": [
            {"precision": other, "total": answered + prospect.route(replace(goal, precision=other)).labels}
            for other in OTHER_PRECISIONS
            if other != goal.precision
        ],
    }
