"""How many labels the whole set will have cost when it is finished."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from influsub_al.influence.losses import Floats
from influsub_al.labelling.finishing.outlook import Calibration, Prospect
from influsub_al.labelling.finishing.terms import Terms

OTHER_PRECISIONS = (0.9, 0.95, 0.99)
SKETCH_POINTS = 50
USUAL_PACE = 0.3
SPREAD = 1.6


def sketch(doubts: Floats) -> list[float]:
    """A few quantiles, from which a later round can tell how fast the errors have fallen."""
    return [float(f"{x:.3g}") for x in np.quantile(doubts, (np.arange(SKETCH_POINTS) + 0.5) / SKETCH_POINTS)]


def pace_of_learning(
    rounds: Sequence[Mapping[str, Any]], doubts: Floats, labels: int, calibration: Calibration
) -> float:
    return USUAL_PACE


def forecast(prospect: Prospect, goal: Terms, answered: int) -> dict[str, Any]:
    """Totals, counting the rows that are answered already."""
    needed = prospect.route(goal).labels
    return {
        "precision": goal.precision,
        "total": answered + needed,
        "low": answered + int(needed / SPREAD),
        "high": answered + min(int(needed * SPREAD), len(prospect.chances)),
        "instead": [
            {"precision": other, "total": answered + prospect.route(replace(goal, precision=other)).labels}
            for other in OTHER_PRECISIONS
            if other != goal.precision
        ],
    }
