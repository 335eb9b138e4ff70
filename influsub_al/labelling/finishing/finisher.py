"""Steers the picks from learning, to correcting likely errors, to checking, until the rest is accepted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from influsub_al.errors import InputError
from influsub_al.labelling.finishing.calibration import Calibration
from influsub_al.labelling.finishing.forecast import forecast, pace_of_learning
from influsub_al.labelling.finishing.ledger import Checks
from influsub_al.labelling.finishing.outlook import Prospect, Route
from influsub_al.labelling.finishing.survey import Survey
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.finishing.verdict import Verdict, outside_largest
from influsub_al.labelling.history import History
from influsub_al.labelling.kinds import Kind, Number
from influsub_al.labelling.learner import Learner, Pick

FEWEST_OUTCOMES = 40  # before these, the model's confidence is untested
CORRECTING_PACE, CORRECTING_LABELS = 0.3, 200  # once a label teaches this little, its own row matters most
FREEZE_AHEAD = 0.6  # freeze once the corrections still to make are this share of the draws
# A young model is overrated and learns fast. So it first gets this many labels for each draw, up to a limit.
PATIENCE, PATIENT_LABELS = 1.3, 300
CORRECTING_HITS = 0.5  # influence still earns its place while the model is wrong on more of its picks
FEWEST_DRAWN = 0.25  # of a batch, near the end of a check: the draws also show how many errors are left
DISPUTED_SHARE, REFREEZE_SAVING = 0.05, 0.6  # of the labels that a running check still needs


class Finisher:
    def __init__(self, learner: Learner, history: History, checks: Checks) -> None:
        self.learner, self.history, self.checks = learner, history, checks
        self.facts: dict[str, Any] = {}  # of the last `choose`, for the round's log

    def choose(
        self,
        kind: Kind,
        goal: Terms | None,
        verdicts: list[Verdict],
        keys: list[int],
        size: int,
        rng: np.random.Generator,
    ) -> list[Pick]:
        """The next picks among `keys`, the open rows. It may start a check, draw for one, or give one up."""
        learner, self.facts = self.learner, {"phase": "learning"}
        if not (goal and learner.model and keys) or learner.pool.unencoded:
            return learner.choose(kind, keys, size, rng)
        labels = len(learner.trained_on)
        calibration = Calibration.fit(self.history.outcomes(learner.answers, kind), labels, goal)
        survey = partial(Survey, learner, learner.model, calibration, goal)
        for running in verdicts:
            if running.is_running and (review := _review(running, keys, survey)):
                if not self._is_outdated(kind, keys, *review):
                    return self._check(running, *review, size, rng)
                self.checks.drop(running.check)

        live = survey(keys)
        if calibration.outcomes < FEWEST_OUTCOMES and not verdicts:
            return live.noted(learner.choose(kind, keys, size, rng))
        fresh, endangered = self._prospect(kind, live), []
        if _is_time_to_freeze(fresh.route(goal), labels) and not (endangered := live.endangered()):
            self.checks.add(self.checks.freeze("loop", goal, kind, labels, learner.guess(keys)))
            started = self.checks.judge(kind, goal)[0]
            return self._check(started, live, _onward(started, live), size, rng)

        self.facts["forecast"] = forecast(fresh, goal, len(learner.answers.all))
        is_slow = (
            fresh.pace < CORRECTING_PACE and labels >= CORRECTING_LABELS and not isinstance(kind, Number)
        )
        if not (endangered or (is_slow and calibration.hit_rate < CORRECTING_HITS)):
            return live.noted(learner.choose(kind, keys, size, rng))
        self.facts["phase"] = "correcting"
        is_random = rng.random(min(size, len(keys))) < learner.epsilon
        drawn = rng.choice(keys, int(is_random.sum()), replace=False).tolist()
        random = (Pick(key, "random") for key in drawn)
        likeliest = iter(live.corrections(size, endangered, set(drawn)))
        return live.noted([next(random if turn else likeliest) for turn in is_random])

    def _prospect(self, kind: Kind, live: Survey) -> Prospect:
        """Of a check that has yet to start."""
        labels = len(self.learner.trained_on)
        pace = pace_of_learning(float(live.chances.sum()), labels, live.calibration.hit_rate)
        return Prospect(
            live.chances, outside_largest(kind, live.all_labels), self.checks.next_risk, labels, pace
        )

    def _is_outdated(self, kind: Kind, keys: list[int], frozen: Survey, onward: Prospect) -> bool:
        """Whether today's model is so much better than the frozen one that a new check would cost less."""
        cost, disputed = onward.route(frozen.terms).labels, int((frozen.margins < 0).sum())
        if disputed < DISPUTED_SHARE * cost or 2 * len(frozen.keys) < len(keys):
            return False
        fresh = self._prospect(kind, replace(frozen, keys=keys, frozen=None))
        return fresh.route(frozen.terms).labels < REFREEZE_SAVING * cost

    def _check(
        self, verdict: Verdict, frozen: Survey, onward: Prospect, size: int, rng: np.random.Generator
    ) -> list[Pick]:
        """Draws and corrections in turn, in the proportion that the cheapest route has."""
        check, route = verdict.check, onward.route(verdict.terms)
        endangered = verdict.endangered(verdict.whole)
        draws = max(route.draws, verdict.draws_owed, 1)
        boldness = onward.boldness(verdict.terms)
        share = 0.5 if endangered else max(draws / (draws + route.corrections), FEWEST_DRAWN * boldness**2)
        ahead = sum(check.left[at] > verdict.reached for at in verdict.waiting)
        sizes, drawn_before = np.zeros(len(check.keys)), len(check.drawn)
        sizes[np.searchsorted(check.keys, frozen.keys)] = onward.sizes(frozen.chances, verdict.terms)
        check.draw(max(int(np.ceil(share * size)) - ahead, 0), sizes, rng, boldness)
        check.save_draws(self.checks.state)

        waiting = check.keys[[*verdict.waiting, *check.drawn[drawn_before:]]].tolist()
        corrections = frozen.corrections(size, endangered, set(waiting))
        turns = [(at / share, Pick(key, "check")) for at, key in enumerate(waiting)]
        turns += [((at + 0.5) / max(1 - share, 1e-6), pick) for at, pick in enumerate(corrections)]
        self.facts = {
            "phase": "checking",
            "forecast": forecast(onward, verdict.terms, len(self.learner.answers.all)),
        }
        return frozen.noted([pick for _, pick in sorted(turns, key=lambda turn: turn[0])][:size])

    def start_audit(self, kind: Kind, terms: Terms, keys: list[int], rng: np.random.Generator) -> None:
        """Freezes today's labels for these rows, and draws the whole sample at once."""
        if not self.learner.model:
            raise InputError("There is no model to audit yet: label until at least two answers differ.")
        if not keys:
            raise InputError("There is nothing to audit: no unlabelled task is left.")
        guesses = self.learner.guess(keys)
        terms = terms if isinstance(kind, Number) else replace(terms, tolerance=0.0)
        counts = Counter([*self.learner.answers.labels.values(), *(label for label, _ in guesses.values())])
        check = self.checks.freeze("audit", terms, kind, len(self.learner.trained_on), guesses)
        check.draw(terms.sample_size(len(keys), outside_largest(kind, counts)), np.ones(len(keys)), rng)
        self.checks.add(check)


def _is_time_to_freeze(route: Route, labels: int) -> bool:
    is_mature = labels >= min(PATIENCE * route.draws, PATIENT_LABELS)
    return is_mature and route.draws > 0 and route.corrections <= FREEZE_AHEAD * route.draws


def _review(
    verdict: Verdict, keys: list[int], survey: Callable[..., Survey]
) -> tuple[Survey, Prospect] | None:
    """The live model's view of a check's frozen labels, if any of its rows are among `keys`."""
    check = verdict.check
    if not len(rows := np.flatnonzero(verdict.open & np.isin(check.keys, keys))):
        return None
    frozen = survey(check.keys[rows].tolist(), [check.guesses[at][0] for at in rows])
    return frozen, _onward(verdict, frozen)


def _onward(verdict: Verdict, frozen: Survey) -> Prospect:
    return Prospect(
        frozen.chances,
        outside_largest(verdict.kind, verdict.labels_if_accepted(verdict.whole)),
        verdict.risk,
        winnings=verdict.winnings(verdict.whole)[verdict.reached],
        floors=sum(verdict.check.floors[: verdict.reached]),
    )
