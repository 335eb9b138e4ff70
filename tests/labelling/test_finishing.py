"""From the first label to "Finished", and what reopens a finished set."""

import re
import shutil

import numpy as np
import pytest

from influsub_al import Featurizer, Labeller
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.kinds import Choice
from tests.labelling.samples import NAMES, blobs, is_checking, label_until, precision


def test_a_set_finishes_by_itself_with_a_forecast_on_the_way():
    X, y = blobs(2000)
    labeller, progress = Labeller(X, NAMES, random_state=0), []
    label_until(labeller, y, lambda: progress.append(labeller.status()["finish"]))
    finish = labeller.status()["finish"]
    assert re.fullmatch(
        r"Finished: \d+ labelled by people, 1,\d+ accepted, at least 95% right with 90% certainty",
        finish["text"],
    )
    assert precision(labeller, y) >= 0.95 and len(labeller.next()) == 0
    assert [*dict.fromkeys(one["phase"] for one in progress)] in (
        ["learning", "checking"],
        ["learning", "correcting", "checking"],
    )
    forecast = progress[len(progress) // 2]["forecast"]
    cheaper, dearer = (one["needed"] for one in forecast["instead"])
    assert forecast["low"] <= forecast["needed"] <= forecast["high"] and cheaper < forecast["needed"] < dearer
    classes = finish["reports"][0]["classes"]
    assert [row["label"] for row in classes] == list(NAMES) and all(row["recall"] > 0.8 for row in classes)


def test_where_nothing_can_be_learnt_people_label_it_all():
    X, y = blobs(300)
    labeller = label_until(
        Labeller(X, NAMES, random_state=0), np.random.default_rng(0).permutation(y), size=50
    )
    assert set(labeller.results().source) == {"human"}


@pytest.mark.parametrize("shares", [(0.98, 0.02), (0.49, 0.49, 0.02)])
@pytest.mark.parametrize("way", ["loop", "audit"])
def test_the_allowance_cannot_swallow_a_rare_class(shares, way):
    X, y = blobs(1500, spread=0.15, shares=shares)
    is_rare = y == NAMES[len(shares) - 1]
    X[is_rare] = X[np.flatnonzero(~is_rare)[: is_rare.sum()]] + 0.01  # no model can find it
    labeller = Labeller(X, NAMES[: len(shares)], random_state=0, precision=0.95 if way == "loop" else None)
    known = [*range(60), *np.flatnonzero(is_rare)[:2]]
    labeller.teach(known, y[known])
    if way == "audit":
        labeller.audit()
    label_until(labeller, y, lambda: way == "audit" and not labeller.standing.sample, size=100)
    results = labeller.results()
    assert ((results.source == "accepted") & (results.label != y))[is_rare].mean() <= 0.35


def test_numbers_finish_only_with_a_tolerance_and_sets_of_classes_finish_too():
    X, y = blobs(700, spread=0.15)
    numbers = 10 * X[:, 0]
    assert Labeller(X, kind="number").status()["finish"]["precision"] is None
    results = label_until(Labeller(X, kind="number", tolerance=1, random_state=0), numbers).results()
    accepted = results.source == "accepted"
    assert accepted.sum() > 300 and (np.abs(results.label - numbers)[accepted] <= 1).mean() >= 0.95
    sets = [[name] * (name != "ant") for name in y]
    labeller = label_until(Labeller(X, NAMES, kind="choices", random_state=0), sets)
    assert labeller.standing.accepted_count > 300 and precision(labeller, sets) >= 0.95


@pytest.fixture
def finished(tmp_path):
    X, y = blobs(1500, spread=0.2)
    return label_until(Labeller(X[:1000], NAMES, state=tmp_path, random_state=0), y), X, y


def test_new_rows_reopen_only_themselves(finished, tmp_path):
    before, X, y = finished
    grown = Labeller(X, NAMES, state=tmp_path)
    assert list(grown.standing.open) == [*range(1000, 1500)]
    results = label_until(grown, y).results()
    assert results[:1000].equals(before.results()) and (results.source[1000:] == "accepted").sum() > 200


def test_a_new_class_or_a_higher_precision_reopens_the_accepted_labels(finished, tmp_path):
    before, X, y = finished
    wider = Labeller(X[:1000], [*NAMES, "dog"], state=tmp_path)
    assert "accepted" not in set(wider.results().source) and "changed" in wider.status()["finish"]["voided"]
    stricter = Labeller(X[:1000], NAMES, state=tmp_path, precision=0.98)
    assert not stricter.finished and Labeller(X[:1000], NAMES, state=tmp_path, precision=0.9).finished
    assert len(label_until(stricter, y).finisher.checks.all) == 1  # the draws so far still count
    assert before.standing.accepted_count > stricter.standing.accepted_count > 300


def test_corrected_draws_take_the_claim_back_and_a_wiped_state_claims_nothing(finished, tmp_path):
    labeller, X, y = finished
    check = labeller.finisher.checks.all[0]
    drawn = check.keys[check.drawn[:8]]
    labeller.teach(drawn, ["ant" if y[at] != "ant" else "bee" for at in drawn])
    assert not labeller.finished and not labeller.standing.accepted_count
    labeller.teach(drawn, y[drawn])
    assert labeller.finished
    shutil.rmtree(tmp_path)
    assert set(Labeller(X[:1000], NAMES, state=tmp_path).results().source) == {"none"}


def test_a_draw_that_stays_unanswered_delays_the_finish_but_does_not_block_it():
    X, y = blobs(1200, spread=0.2)
    labeller = Labeller(X, NAMES, random_state=0)
    label_until(labeller, y, is_checking(labeller))
    labeller.next()
    postponed = next(pick.key for pick in labeller.picks if pick.reason == "check")
    while not labeller.finished:
        positions = labeller.next()
        assert postponed in positions
        labeller.teach(answered := positions[positions != postponed], y[answered])
    assert labeller.standing.accepted_count > 700


def test_edited_and_deleted_rows_lose_their_acceptance():
    X, y = blobs(900, spread=0.2)
    labeller = Labeller.over(Pool(Featurizer()), Choice(tuple(NAMES.tolist())), random_state=0)
    labeller.update({key: dict(zip("xyz", row, strict=True)) for key, row in enumerate(X.tolist())})

    def go_on():
        while not labeller.finished:
            labeller.record({key: Answer((str(y[key]),)) for key in labeller.next().tolist()})

    go_on()
    edited, deleted = list(labeller.standing.accepted())[:2]
    labeller.update({edited: {"x": 0.5, "y": 0.5, "z": 0.0}}, [deleted])
    assert edited in labeller.standing.open
    go_on()
    assert labeller.results().source[edited] == "human" and deleted not in labeller.results().index


def test_an_audit_accepts_the_sure_part_and_a_second_one_can_be_cancelled():
    X, y = blobs(1500, spread=0.45)
    labeller = Labeller(X, NAMES, precision=None, random_state=0)
    labeller.teach(range(150), y[:150])
    labeller.audit(0.9, size=300)
    assert labeller.status()["audit"]["size"] == 300 and "accuracy" not in labeller.status()["audit"]
    label_until(labeller, y, lambda: not labeller.standing.sample, size=100)
    report, results = labeller.status()["audit"], labeller.results()
    assert 0 < report["threshold"] <= results.confidence[results.source == "accepted"].min()
    assert report["accepted"] > 300 and report["left_for_people"] > 100 and precision(labeller, y) >= 0.9
    labeller.audit(0.99, size=50)
    assert labeller.results().source.equals(results.source)
    labeller.cancel_audit()
    assert labeller.status()["audit"] == report
