"""What the user asks of the accepted labels."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from influsub_al.errors import InputError
from influsub_al.labelling.kinds import Kind, Number

MAX_SAMPLE = 5_000
RARE_SHARE = 0.2


@dataclass(frozen=True)
class Terms:
    precision: float = 0.95
    size: int | None = None  # of an audit's sample
    tolerance: float = 0.0  # a number counts as right when it is at most this far off

    def __post_init__(self) -> None:
        if not isinstance(self.precision, Real) or not 0.5 <= self.precision <= 0.997:
            raise InputError(f"The precision must be between 0.5 and 0.997, not {self.precision!r}.")
        if self.size is not None and not (isinstance(self.size, Integral) and 10 <= self.size <= MAX_SAMPLE):
            raise InputError(f"The sample's size must be between 10 and {MAX_SAMPLE}, not {self.size!r}.")
        if not isinstance(self.tolerance, Real) or not 0 <= self.tolerance < math.inf:
            raise InputError(f"The tolerance must be 0 or more, not {self.tolerance!r}.")

    def cap(self, outside_largest: float) -> float:
        """The most errors in all, given how many rows lie outside the largest class.

        Without it, a model that never names a class of 2% would be "95% right".
        """
        return outside_largest * max(RARE_SHARE, 2.5 * (1 - self.precision))

    def allowance(self, accepted: int, outside_largest: float) -> int:
        """How many of this many accepted labels may be wrong."""
        return math.floor(min((1 - self.precision) * accepted, self.cap(outside_largest)) + 1e-9)

    def sample_size(self, rows: int, outside_largest: float) -> int:
        """By default, enough to expect 15 errors of a model just at the precision, and 8 at the cap."""
        usual = max(math.ceil(round(15 / (1 - self.precision), 6)), 50)
        size = min(max(usual, int(8 * rows / max(self.cap(outside_largest), 1))), MAX_SAMPLE)
        return self.size or (size if size < rows else (rows + 1) // 2)  # a sample of all would accept none

    def is_wrong(self, error: float) -> bool:
        return error > self.tolerance + 1e-9


def goal_of(kind: Kind, precision: float | None, tolerance: float | None) -> Terms | None:
    """None if the project only trains a model."""
    terms = Terms(0.95 if precision is None else precision, None, tolerance or 0.0)
    if isinstance(kind, Number):
        return None if precision is None or tolerance is None else terms
    return None if precision is None else Terms(precision)
