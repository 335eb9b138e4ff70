"""What the answers so far say of one check. It is worked out afresh whenever they change."""

import math
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from influsub_al.influence.losses import Floats
from influsub_al.labelling.answers import Answers
from influsub_al.labelling.finishing import evidence, format_1
from influsub_al.labelling.finishing.check import Check, Mask
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.kinds import Kind, Label, Number

TIERS = (0.9, 0.75, 0.6, 0.45, 0.3)  # an audit that cannot accept all rows tries these shares of the surest
FEWEST_MISSES = 2  # one draw stands for dozens of rows, so a single miss says little about a class
LOST_FACTOR = 2.5  # times the cap, since an estimate from a few draws is rough
SMALL_SHARE = 1 / 6  # of an even share of the rows
SEARCHING_DRAWS = 350  # enough to meet a class of 2% twice, nearly always


def outside_largest(kind: Kind, labels: Counter[Label]) -> float:
    return math.inf if isinstance(kind, Number) else labels.total() - max(labels.values(), default=0)


def count_classes(kind: Kind, labels: Counter[Label]) -> Counter[Any]:
    classes = Counter[Any]()
    for label, count in labels.items():
        classes.update(dict.fromkeys(kind.names(label), count))
    return classes


class Verdict:
    def __init__(
        self, check: Check, terms: Terms, kind: Kind, answers: Answers, unchanged: Mask, taken: Mask
    ) -> None:
        """`unchanged` rows still hold the data that was frozen. `taken` ones belong to a later check."""
        self.check, self.terms, self.kind, self.risk = check, terms, kind, evidence.risk_of(check.number)
        self._human = Counter(answers.labels.values())
        unanswered = unchanged & ~np.isin(check.keys, list(answers.all))
        self.open, self.whole = unanswered & ~taken, np.ones(len(check.keys), dtype=bool)
        labelled = np.flatnonzero(unchanged & np.isin(check.keys, list(answers.labels))).tolist()
        self.truth = {at: answers.labels[int(check.keys[at])] for at in labelled}
        self.right, self.wrong = np.zeros((2, len(check.keys)), dtype=bool)
        for at, true in self.truth.items():
            is_wrong = terms.is_wrong(kind.error(check.guesses[at][0], true))
            self.right[at], self.wrong[at] = not is_wrong, is_wrong
        self.waiting = [at for at in check.drawn if unanswered[at]]
        # People have got this far in the draws. Any before it that still wait were passed over.
        self.reached = max((t + 1 for t, at in enumerate(check.drawn) if not unanswered[at]), default=0)

    @property
    def stands(self) -> bool:
        """An audit has no result until its whole sample is answered."""
        return not (self.check.is_audit and self.waiting)

    @property
    def is_running(self) -> bool:
        """One of the loop's own checks goes on until it passes."""
        return not self.check.is_audit and self.threshold is None and bool(self.open.any())

    @cached_property
    def draws_owed(self) -> int:
        """A small class may only look small because the model misses it, which a few draws would not show."""
        if self.check.is_audit or not _small_classes(self._kept(self.whole)):
            return 0
        return max(min(SEARCHING_DRAWS, len(self.open) // 3) - self.reached, 0)

    @cached_property
    def threshold(self) -> float | None:
        """The confidence from which the frozen labels are accepted, or None."""
        check, risk = self.check, self.risk
        if not self.stands or self.draws_owed:
            return None
        if check.origin == format_1.ORIGIN:
            return format_1.threshold(check, self.right)
        tiers = [(0.0, risk)]
        if check.is_audit and check.confidence.any():
            lowest = np.quantile(check.confidence, 1 - np.array(TIERS), method="lower").tolist()
            tiers = [(0.0, risk / 2), *((low, risk / 2 / len(TIERS)) for low in lowest)]
        for low, share in tiers:
            tier = check.confidence >= low
            if evidence.is_enough(self.winnings(tier), share) and not self.endangered(tier):
                return low
        return None

    @cached_property
    def accepted(self) -> Mask:
        return self.open & (self.check.confidence >= (np.inf if self.threshold is None else self.threshold))

    def labels_if_accepted(self, tier: Mask) -> Counter[Label]:
        counts = np.bincount(self.check.codes[self.open & tier], minlength=len(self.check.distinct))
        return self._human + Counter(dict(zip(self.check.distinct, counts.tolist(), strict=True)))

    def _kept(self, tier: Mask) -> Counter[Any]:
        return count_classes(self.kind, self.labels_if_accepted(tier))

    def winnings(self, tier: Mask) -> Floats:
        """The evidence against there being too many errors among this tier's open rows."""
        outside = outside_largest(self.kind, self.labels_if_accepted(tier))
        return self._winnings(tier, self.wrong, self.terms.allowance(int((self.open & tier).sum()), outside))

    def _winnings(self, tier: Mask, is_error: Mask, allowance: int) -> Floats:
        # With one error too many, a draw's population would have held those errors, less any that had left
        # it, plus those that people have found since.
        check, draws = self.check, np.arange(len(self.check.drawn))
        found = np.sort(check.left[is_error & tier])
        found_since = len(found) - np.searchsorted(found, draws, side="right")
        gone_before = np.searchsorted(np.sort(check.left[self.open & tier]), draws, side="right")
        errors = (allowance + 1 + found_since - gone_before).astype(float)
        # A draw without a label counts as an error, whatever became of it.
        against = (tier & (is_error | ~(self.right | self.wrong)))[check.drawn]
        return evidence.log_winnings(np.array(check.floors), np.array(check.weights), against, errors)

    def endangered(self, tier: Mask) -> list[Any]:
        """The classes of which the draws suggest that a large part would be lost among the errors."""
        check, missed = self.check, defaultdict(list)
        for at in np.flatnonzero(self.wrong & tier & (check.left > 0)).tolist():
            for name in set(self.kind.names(self.truth[at])).difference(
                self.kind.names(check.guesses[at][0])
            ):
                missed[name].append(at)
        stands_for = np.zeros(len(check.keys))
        stands_for[check.drawn] = np.divide(check.weights, check.floors) / max(self.reached, 1)
        kept = self._kept(tier)

        def is_endangered(name: Any, rows: list[int]) -> bool:
            at_freeze, limit = stands_for[rows].sum(), LOST_FACTOR * self.terms.cap(kept[name])
            if np.count_nonzero(stands_for[rows]) < FEWEST_MISSES or at_freeze <= limit:
                return False
            if name not in _small_classes(kept):
                return bool(at_freeze - len(rows) > limit)
            is_missed = np.isin(np.arange(len(check.keys)), rows)
            winnings = self._winnings(tier, is_missed, int(self.terms.cap(kept[name])))
            return not evidence.is_enough(winnings, 1 - evidence.LEVEL)

        return [name for name, rows in missed.items() if is_endangered(name, rows)]


def _small_classes(kept: Counter[Any]) -> list[Any]:
    """Of only two classes, the cap on the errors already guards the smaller."""
    return [name for name in kept if len(kept) > 2 and kept[name] < SMALL_SHARE * kept.total() / len(kept)]
