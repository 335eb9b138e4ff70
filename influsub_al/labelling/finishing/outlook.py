"""The cheapest way to the finish. It only steers: `evidence` decides."""

from dataclasses import dataclass

import numpy as np

from influsub_al.influence.losses import Floats
from influsub_al.labelling.finishing.evidence import STAKES
from influsub_al.labelling.finishing.terms import Terms

EVENNESS = 1.4  # the larger, the closer the draws are to uniform
MIXTURE_COST = 0.4  # in log evidence, of not knowing the best stake
GROUPS = 400


@dataclass(frozen=True)
class Route:
    """Label the `corrections` most doubtful rows, and answer `draws` random ones."""

    corrections: int
    draws: int

    @property
    def labels(self) -> int:
        return self.corrections + self.draws


@dataclass(frozen=True)
class Prospect:
    """The open rows, as far as the way to the finish depends on them."""

    chances: Floats  # that each row's label is wrong
    outside_largest: float
    risk: float
    labels: int = 0  # while the model still learns: its errors fall as labels ** -pace
    pace: float = 0.0
    winnings: Floats | float = 0.0  # while a check runs: its evidence, and the sum of its draws' floors
    floors: float = 0.0

    def sizes(self, chances: Floats, terms: Terms) -> Floats:
        """Doubtful rows are drawn more often, which finds errors and steadies the test. None is neglected."""
        return chances + EVENNESS * self._allowed_rate(terms)

    def boldness(self, terms: Terms) -> float:
        """While many errors are still to be corrected, a draw is mostly noise."""
        return min(self._allowed_rate(terms) / max(float(self.chances.mean()), 1e-9), 1)

    def _allowed_rate(self, terms: Terms) -> float:
        return min(1 - terms.precision, (terms.cap(self.outside_largest) + 1) / len(self.chances))

    def route(self, terms: Terms) -> Route:
        """The number of corrections that makes the total least. Each one widens the margin that is tested."""
        rows, ranked = len(self.chances), np.sort(self.chances)[::-1]
        starts = np.unique(np.r_[0, np.geomspace(1, rows, GROUPS).astype(int)])[:-1]
        counts = np.diff(starts, append=rows)
        chances = np.add.reduceat(ranked, starts) / counts
        sizes = self.sizes(chances, terms)

        def beyond(values: Floats) -> Floats:
            return np.cumsum((values.T * counts).T[::-1], axis=0)[::-1]

        learnt = (1 + starts / max(self.labels, 1))[:, None] ** -self.pace
        remaining, errors = rows - starts, beyond(chances)
        allowed = np.minimum((1 - terms.precision) * remaining, terms.cap(self.outside_largest)) + 0.5
        losses = beyond((sizes * chances)[:, None] * np.log1p(-np.outer(sizes.min() / sizes, STAKES)))
        growth = (np.outer(allowed * sizes.min(), STAKES) + learnt * losses) / beyond(sizes)[:, None]
        # An error that is corrected now also makes every earlier draw count for more.
        gained = self.floors * np.outer(errors[0] - errors + allowed - allowed[0], STAKES)
        needed = np.maximum(MIXTURE_COST - np.log(self.risk) - self.winnings - gained, 0)
        draws = (needed / np.maximum(growth, 1e-12)).min(axis=1)
        draws = -remaining * np.expm1(-draws / remaining)  # no row is drawn twice
        best = int(np.argmin(starts + draws))
        if starts[best] + draws[best] > rows - 1:
            return Route(rows, 0)
        return Route(int(starts[best]), int(np.ceil(draws[best])))
