"""Steers the picks from learning, to correcting likely errors, to checking, until the rest is accepted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from influsub_al.errors import InputError
from influsub_al.influence.losses import Floats
from influsub_al.labelling.finishing.check import Check
from influsub_al.labelling.finishing.checks import Checks
from influsub_al.labelling.finishing.forecast import forecast, pace_of_learning, sketch
from influsub_al.labelling.finishing.outlook import Calibration, Prospect, draw_sizes
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.finishing.verdict import Verdict, count_classes, outside_largest
from influsub_al.labelling.history import History
from influsub_al.labelling.kinds import Doubts, Kind, Label, Number
from influsub_al.labelling.learner import Learner, Pick
from influsub_al.labelling.model import Model

FEWEST_OUTCOMES = 40  # before these, the model's confidence is untested
CORRECTING_FROM = 0.7  # of the way to the finish
FREEZE_AHEAD = 0.25  # freeze once the corrections still to make are this share of the draws
FEWEST_DRAWN = 0.2  # of a batch, while checking: the draws also show how many errors are left
REFREEZE_SAVING = 0.6
MISSED_SHARE, FEWEST_MISSED = 0.25, 0.002  # a class holds up the freeze above both: of it, and of all rows


@dataclass(frozen=True)
class Survey:
    """Some open rows with a label each, and what the live model holds against those."""

    keys: list[int]
    doubts: Doubts
    margins: Floats  # in units of a usual one, since a model's sharpness drifts from round to round
    chances: Floats  # that each label is wrong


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
        self.facts, model = {"phase": "learning"}, self.learner.model
        if not (goal and model and keys) or self.learner.pool.backlog:
            return self.learner.choose(kind, keys, size, rng)
        outcomes = [
            one for one in self.history.outcomes(self.learner.answers, kind) if one.margin is not None
        ]
        labels = len(self.learner.trained_on)
        calibration = Calibration.fit(
            [one.margin or 0.0 for one in outcomes],
            [goal.is_wrong(one.error) for one in outcomes],
            np.minimum(np.array([one.labels for one in outcomes]) / labels, 1),  # older models count less
        )
        live = self._survey(model, keys, None, goal, calibration)
        counts = Counter([*self.learner.answers.labels.values(), *live.doubts.labels])
        pace = pace_of_learning(self.history.rounds, live.margins, labels, calibration)
        prospect = Prospect(live.chances, outside_largest(kind, counts), self.checks.next_risk, labels, pace)
        route, endangered = prospect.route(goal), _endangered(model, live, counts)
        self.facts["sketch"] = sketch(live.margins)

        running = next((one for one in verdicts if not one.check.is_audit and _is_running(one)), None)
        if running:
            frozen, onward = self._review(model, running, goal, calibration)
            if len(frozen.keys) < len(keys) / 2 or onward.route(goal).labels * REFREEZE_SAVING < route.labels:
                return self._check(model, running, frozen, onward, size, rng)
            self.checks.drop(running.check)  # today's model is so much better that a new check costs less
        is_ripe = route.draws and route.corrections <= FREEZE_AHEAD * route.draws
        if is_ripe and len(outcomes) >= FEWEST_OUTCOMES and not endangered:
            self.checks.add(self.checks.freeze("loop", goal, kind, labels, self.learner.guess(keys)))
            started = self.checks.judge(kind, goal)[0]
            return self._check(model, started, *self._review(model, started, goal, calibration), size, rng)

        if len(outcomes) >= FEWEST_OUTCOMES:
            self.facts["forecast"] = forecast(prospect, goal, len(self.learner.answers.all))
        picks = self.learner.choose(kind, keys, size, rng)
        if len(outcomes) >= FEWEST_OUTCOMES and labels >= CORRECTING_FROM * (labels + route.corrections):
            self.facts["phase"] = "correcting"
            random = {pick.key for pick in picks if pick.reason == "random"}
            likeliest = iter(self._corrections(model, live, endangered if is_ripe else [], random, size))
            picks = [pick if pick.reason == "random" else next(likeliest) for pick in picks]
        return _with_doubts(picks, live)

    def _survey(
        self, model: Model, keys: list[int], labels: list[Label] | None, goal: Terms, calibration: Calibration
    ) -> Survey:
        doubts = self.learner.assess(model, keys, labels, goal.tolerance)
        margins = doubts.margins / max(float(np.quantile(np.abs(doubts.margins), 0.75)), 1e-9)
        return Survey(keys, doubts, margins, calibration(margins))

    def _review(
        self, model: Model, verdict: Verdict, goal: Terms, calibration: Calibration
    ) -> tuple[Survey, Prospect]:
        """The live model's view of a check's frozen labels."""
        check, everything = verdict.check, np.ones(len(verdict.open), dtype=bool)
        rows = np.flatnonzero(verdict.open & np.isin(check.keys, self.learner.pool.ready))
        labels = [check.guesses[at][0] for at in rows]
        frozen = self._survey(model, check.keys[rows].tolist(), labels, goal, calibration)
        return frozen, Prospect(
            frozen.chances,
            outside_largest(verdict.kind, verdict.labels_if_accepted()),
            verdict.risk,
            winnings=verdict.winnings(everything)[verdict.reached],
            floors=sum(check.floors[: verdict.reached]),
        )

    def _check(
        self,
        model: Model,
        verdict: Verdict,
        frozen: Survey,
        onward: Prospect,
        size: int,
        rng: np.random.Generator,
    ) -> list[Pick]:
        """Draws and corrections in turn, in the proportion that the cheapest route has."""
        check, route = verdict.check, onward.route(verdict.terms)
        endangered = verdict.endangered(np.ones(len(verdict.open), dtype=bool))
        share = 0.5 if endangered else max(route.draws / max(route.labels, 1), FEWEST_DRAWN)
        ahead = sum(check.left[at] > verdict.reached for at in verdict.waiting)
        rows, sizes = np.searchsorted(check.keys, frozen.keys), np.zeros(len(check.keys))
        sizes[rows] = draw_sizes(frozen.chances, float(frozen.chances.mean()))
        drawn_before = len(check.drawn)
        check.draw(max(int(np.ceil(share * size)) - ahead, 0), sizes > 0, sizes, rng)
        check.save_draws(self.checks.state)
        waiting = check.keys[[*verdict.waiting, *check.drawn[drawn_before:]]].tolist()
        corrections = self._corrections(model, frozen, endangered, set(waiting), size)
        turns = [(at / share, Pick(key, "check")) for at, key in enumerate(waiting)]
        turns += [((at + 0.5) / max(1 - share, 1e-6), pick) for at, pick in enumerate(corrections)]
        self.facts |= {
            "phase": "checking",
            "forecast": forecast(onward, verdict.terms, len(self.learner.answers.all)),
        }
        return _with_doubts([pick for _, pick in sorted(turns, key=lambda turn: turn[0])][:size], frozen)

    def _corrections(
        self, model: Model, survey: Survey, endangered: Sequence[Any], excluded: set[int], count: int
    ) -> list[Pick]:
        """The likeliest errors; first those that may belong to an endangered class."""
        wanted = [at for at, name in enumerate(model.kind.classes) if name in endangered]
        order = np.argsort(-survey.chances - np.isin(survey.doubts.rivals, wanted), kind="stable")
        keys = [key for at in order[: count + len(excluded)] if (key := survey.keys[at]) not in excluded][
            :count
        ]
        return [Pick(key, "correction", guess) for key, guess in self.learner.guess(keys).items()]

    def start_audit(self, kind: Kind, terms: Terms, keys: list[int], rng: np.random.Generator) -> Check:
        """Freezes today's labels for these rows, and draws the whole sample at once."""
        if not self.learner.model:
            raise InputError("There is no model to audit yet: label until at least two answers differ.")
        if not keys:
            raise InputError("There is nothing to audit: no unlabelled task is left.")
        guesses = self.learner.guess(keys)
        terms = terms if isinstance(kind, Number) else replace(terms, tolerance=0.0)
        counts = Counter([*self.learner.answers.labels.values(), *(label for label, _ in guesses.values())])
        check = self.checks.freeze("audit", terms, kind, len(self.learner.trained_on), guesses)
        size = terms.sample_size(len(keys), outside_largest(kind, counts))
        check.draw(size, np.ones(len(keys), dtype=bool), np.ones(len(keys)), rng)
        self.checks.add(check)
        return check


def _is_running(verdict: Verdict) -> bool:
    return verdict.threshold is None and bool(verdict.open.any())


def _endangered(model: Model, live: Survey, counts: Counter[Label]) -> list[Any]:
    """The classes of which the model itself expects to miss a large part."""
    missed = live.doubts.missed * live.chances.sum() / max(live.doubts.missed.sum(), 1e-9)
    kept, fewest = count_classes(model.kind, counts), FEWEST_MISSED * counts.total()
    return [
        name
        for name, count in zip(model.kind.classes, missed, strict=True)
        if count > max(MISSED_SHARE * kept[name], fewest)
    ]


def _with_doubts(picks: list[Pick], survey: Survey) -> list[Pick]:
    """So that each answer can calibrate the model's doubts."""
    found = np.minimum(np.searchsorted(survey.keys, [pick.key for pick in picks]), len(survey.keys) - 1)
    return [
        replace(pick, doubted=(survey.doubts.labels[at], float(survey.margins[at])))
        if survey.keys[at] == pick.key
        else pick
        for pick, at in zip(picks, found.tolist(), strict=True)
    ]
