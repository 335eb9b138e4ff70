"""The promise holds in projects built to break it, and these projects do break a weaker rule."""

import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks.guarantee import PROJECTS, shortfalls
from influsub_al.labelling.finishing import evidence
from influsub_al.labelling.finishing.check import Check
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.intervals import mean_interval, share_interval

RUNS = 40


@pytest.mark.parametrize("name", PROJECTS)
def test_no_kind_of_project_falls_short_more_often_than_promised(name):
    assert shortfalls(name, RUNS) <= 0.15 * RUNS  # 10%, and room for chance


SOUND = evidence.log_winnings
WEAKER = {
    "wrong draws cost half": (
        "just over the allowance",
        lambda floors, weights, wrong, errors: SOUND(floors, weights / 2, wrong, errors),
    ),
    "the draws are taken for uniform": (
        "errors hidden among the surest",
        lambda floors, weights, wrong, errors: SOUND(floors * 2, weights, wrong, errors),
    ),
    "rows that came back are forgotten": (
        "answers to errors are taken back",
        lambda floors, weights, wrong, errors: SOUND(floors, weights, wrong, errors * 0 + errors.max()),
    ),
}


@pytest.mark.parametrize("flaw", WEAKER)
def test_a_weakened_rule_is_caught(flaw, monkeypatch):
    name, winnings = WEAKER[flaw]
    monkeypatch.setattr(evidence, "log_winnings", winnings)
    assert shortfalls(name, RUNS) > 0.15 * RUNS


def test_all_checks_together_stay_within_the_risk():
    assert 0.099 < sum(map(evidence.risk_of, range(1, 10_000))) <= 0.1


def test_the_winnings_have_mean_one_over_every_order_of_draws():
    sizes, wrong, mean = np.array([1.0, 1, 2, 5, 9]), np.array([True, False, False, True, False]), 0
    for order in map(list, itertools.permutations(range(5), 3)):
        totals = sizes.sum() - np.cumsum(sizes[order]) + sizes[order]
        errors = wrong.sum() - np.cumsum(wrong[order]) + wrong[order]
        winnings = evidence.log_winnings(1 / totals, 1 / sizes[order], wrong[order], errors)
        mean += np.prod(sizes[order] / totals) * np.exp(winnings[-1])
    assert mean == pytest.approx(1)


def test_rows_are_drawn_with_the_chances_that_are_recorded():
    rng, sizes, seconds = np.random.default_rng(0), np.array([1.0, 0, 3, 6]), []
    for _ in range(3000):
        check = Check(1, "loop", Terms(), [], 0, np.arange(4), [""] * 4, [((0,), 1.0)] * 4)
        check.draw(2, sizes, rng)
        first, second = check.drawn
        assert check.floors[1] / check.weights[1] == pytest.approx(sizes[second] / (10 - sizes[first]))
        seconds += [second] * (first == 3)
    assert len(seconds) == pytest.approx(1800, abs=90) and seconds.count(2) == pytest.approx(1350, abs=90)


def test_intervals_match_scipy():
    for hits in (0, 7, 20):
        ours = share_interval(hits, 20)
        assert (ours["low"], ours["high"]) == pytest.approx(stats.binomtest(hits, 20).proportion_ci(0.9))
    ours = mean_interval(errors := [3.0, 4.0, 6.0, 5.5])
    assert (ours["low"], ours["high"]) == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval(0.9))
