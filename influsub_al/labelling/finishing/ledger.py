"""A project's checks, in the state and as they stand now."""

from collections.abc import Sequence

import numpy as np

from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answers
from influsub_al.labelling.finishing import format_1
from influsub_al.labelling.finishing.check import Check, Mask
from influsub_al.labelling.finishing.evidence import risk_of
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.finishing.verdict import Verdict
from influsub_al.labelling.kinds import Guess, Kind
from influsub_al.labelling.state import State


class Checks:
    """Rows belong to the latest check that holds them, so the accepted sets never overlap."""

    def __init__(self, state: State, pool: Pool, answers: Answers, question: str, kind: Kind) -> None:
        self.state, self.pool, self.answers, self._question = state, pool, answers, question
        format_1.migrate_audit(state, question, self._offer(kind))
        self.read()

    def read(self) -> None:
        self.all = [Check.load(self.state, number) for number in self.state.get("checks", [])]
        self._unchanged: dict[Check, Mask] = {}

    def _offer(self, kind: Kind) -> list[object]:
        return [self._question, *kind.offer()]

    @property
    def next_risk(self) -> float:
        return risk_of(self.state.get("checks made", 0) + 1)

    @property
    def random_steps(self) -> int:
        """It grows with every draw, so that a seed made from it never serves twice."""
        return sum(check.number + len(check.drawn) for check in self.all) + 10**9 * int(
            self.state.get("checks made", 0)
        )

    def rows_changed(self) -> None:
        self._unchanged.clear()

    def is_void(self, check: Check, kind: Kind) -> bool:
        """A label that was right among the old answers may be wrong among the new."""
        return check.offer != self._offer(kind)

    def judge(self, kind: Kind, goal: Terms | None) -> list[Verdict]:
        """The checks that count, latest first. The loop's own are read at today's precision."""
        verdicts, taken = [], np.zeros(0, dtype=np.int64)
        for check in reversed(self.all):
            terms = check.terms if check.is_audit else goal
            if terms and terms.tolerance == check.terms.tolerance and not self.is_void(check, kind):
                unchanged, is_taken = self._still_the_same(check), np.isin(check.keys, taken)
                verdicts.append(verdict := Verdict(check, terms, kind, self.answers, unchanged, is_taken))
                if verdict.stands:
                    taken = np.union1d(taken, check.keys[unchanged])
        return verdicts

    def _still_the_same(self, check: Check) -> Mask:
        if check not in self._unchanged:
            same = np.isin(check.keys, self.pool.keys)
            now = self.pool.digests(check.keys[same].tolist())
            same[same] = np.array(check.digests, dtype=object)[same] == np.array(now, dtype=object)
            self._unchanged[check] = same
        return self._unchanged[check]

    def freeze(
        self, origin: str, terms: Terms, kind: Kind, trained_on: int, guesses: dict[int, Guess]
    ) -> Check:
        """A new check, which counts once it is given to `add`."""
        number, keys = self.state.get("checks made", 0) + 1, list(guesses)
        self.state.put("checks made", number)
        frozen = np.array(keys, dtype=np.int64), self.pool.digests(keys), list(guesses.values())
        return Check(number, origin, terms, self._offer(kind), trained_on, *frozen)

    def add(self, check: Check) -> None:
        check.save(self.state)
        self._keep([*self.all, check])

    def drop(self, check: Check) -> None:
        """Its share of the risk stays spent."""
        self._keep([other for other in self.all if other is not check])

    def _keep(self, checks: Sequence[Check]) -> None:
        self.state.put("checks", [check.number for check in checks])
        self.all = list(checks)
