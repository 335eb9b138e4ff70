"""A check: the model's labels for some rows, frozen, and the random draws that test them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from influsub_al.influence.losses import Floats
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.kinds import Guess, from_json
from influsub_al.labelling.state import State

Mask = NDArray[np.bool_]

NEVER = 2**31 - 1


@dataclass(eq=False)
class Check:
    """Its arrays have an entry for each frozen row, in the order of `keys`, and `drawn` indexes them."""

    number: int  # among the project's checks, which sets its share of the risk
    origin: str  # "loop", "audit", or "audit, format 1"
    terms: Terms
    offer: list[Any]
    trained_on: int
    keys: NDArray[np.int64]
    digests: list[str]
    guesses: list[Guess]
    drawn: list[int] = field(default_factory=list)
    floors: list[float] = field(default_factory=list)  # for each draw, as in `evidence`
    weights: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.left = np.full(len(self.keys), NEVER)  # the first draw that could no longer take the row
        self.confidence = np.array([confidence or 0.0 for _, confidence in self.guesses])
        codes: dict[Any, int] = {}
        self.codes = np.array([codes.setdefault(label, len(codes)) for label, _ in self.guesses])
        self.distinct = list(codes)  # the labels that the codes stand for

    @property
    def is_audit(self) -> bool:
        return self.origin != "loop"

    def draw(self, count: int, sizes: Floats, rng: np.random.Generator, boldness: float = 1) -> None:
        """Draws rows one after another, with chances in proportion to size. Size 0 is out for good.

        A `boldness` under 1 lowers their floor, so that they count for less either way.
        """
        self.left[(sizes == 0) & (self.left == NEVER)] = len(self.drawn)
        population = np.flatnonzero(self.left == NEVER)
        if not (count := min(count, len(population))):
            return
        sizes = sizes[population]
        order = np.argsort(rng.exponential(size=len(sizes)) / sizes)[:count]
        totals = sizes.sum() - np.cumsum(sizes[order]) + sizes[order]
        self.left[population[order]] = len(self.drawn) + 1 + np.arange(count)
        self.drawn += population[order].tolist()
        self.floors += (boldness * sizes.min() / totals).tolist()
        self.weights += (boldness * sizes.min() / sizes[order]).tolist()

    def save(self, state: State) -> None:
        frozen = {"keys": self.keys.tolist(), "digests": self.digests, "guesses": self.guesses}
        about = {name: getattr(self, name) for name in ("origin", "offer", "trained_on")}
        state.put(f"check {self.number}", frozen | about | {"terms": asdict(self.terms)})
        self.save_draws(state)

    def save_draws(self, state: State) -> None:
        """Before anyone is shown them: a draw that could be forgotten could be dodged."""
        gone = np.flatnonzero(self.left != NEVER)
        draws = {name: getattr(self, name) for name in ("drawn", "floors", "weights")}
        state.put(f"draws {self.number}", draws | {"left": [gone.tolist(), self.left[gone].tolist()]})

    @classmethod
    def load(cls, state: State, number: int) -> Self:
        stored: Mapping[str, Any] = state.get(f"check {number}") | state.get(f"draws {number}")
        check = cls(
            number,
            stored["origin"],
            Terms(**stored["terms"]),
            stored["offer"],
            stored["trained_on"],
            np.array(stored["keys"], dtype=np.int64),
            stored["digests"],
            read_guesses(stored["guesses"]),
            stored["drawn"],
            stored["floors"],
            stored["weights"],
        )
        gone, at = stored["left"]
        check.left[gone] = at
        return check


def read_guesses(stored: Sequence[Sequence[Any]]) -> list[Guess]:
    return [(from_json(label), confidence) for label, confidence in stored]
