"""The state of a project as JSON, which the status page and the notebook draw."""

import math
from collections.abc import Callable
from itertools import compress, islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from influsub_al.labelling import prior_facts
from influsub_al.labelling.finishing.evidence import LEVEL
from influsub_al.labelling.finishing.progress import progress
from influsub_al.labelling.intervals import mean_interval, share_interval
from influsub_al.labelling.kinds import Number
from influsub_al.labelling.learner import Pick

if TYPE_CHECKING:
    from influsub_al.labelling.labeller import Labeller

Facts = dict[str, Any]

MIN_RANDOM_PICKS = 10
TREND_WINDOW = 50
TREND_POINTS = 60
SETTLED_ROUNDS = 3
SETTLED_CHANGE = 0.02
NEXT_SHOWN = 8
ROWS_SHOWN = 50


def snapshot(labeller: "Labeller", link: Callable[[int], str] | None) -> Facts:
    pool, answers, kind, rounds = labeller.pool, labeller.answers, labeller.kind, labeller.history.rounds
    has_images = any(column.kind == "image" for column in pool.columns.values())

    def name(key: int) -> Facts:
        return {"task": key, "link": link and link(key)}

    def preview(key: int) -> Facts:
        return name(key) | {"text": pool.preview(key), "image": has_images and key not in pool.problems}

    def still_open(keys: list[int]) -> list[int]:
        return list(compress(keys, np.isin(keys, labeller.standing.open)))

    def explain(pick: Pick) -> Facts:
        label, confidence = pick.suggestion or (None, None)  # an annotator may be looking at this page
        return preview(pick.key) | {
            "reason": pick.reason,
            "guess": None if label is None else kind.show(label),
            "confidence": confidence,
            "expected_drop": pick.expected_drop,
            "settles": [preview(key) for key in still_open(pick.settles)],
        }

    waiting = set(still_open([pick.key for pick in labeller.picks]))
    return {
        "kind": kind.name,
        "finish": progress(labeller),
        "round": labeller.history.number,
        "rounds": rounds[-20:],
        "tasks": {
            "total": len(pool.keys),
            "labelled": len(answers.labels),
            "trained_on": len(labeller.learner.trained_on),
            "queued": len(waiting),
            "encoded": len(pool.ready),
            "encoded_since_start": pool.encoded_here,
            "unusable": len(pool.problems),
        },
        "columns": [
            {"name": one.name, "kind": one.kind, "note": one.note, "unread": one.unread}
            for one in pool.columns.values()
        ],
        "classes": [
            {"label": bar, "count": count} for bar, count in kind.tally(list(answers.labels.values()))
        ],
        "priors": prior_facts.priors(labeller),
        "encoders": prior_facts.encoders(labeller.learner),
        "trend": _trend(labeller),
        "settling": _settling(rounds),
        "next": [
            explain(pick) for pick in islice((p for p in labeller.picks if p.key in waiting), NEXT_SHOWN)
        ],
        "reviewed": labeller.reviewer.checked,
        "suspects": [
            preview(one.position) | {"label": kind.show(one.label), "instead": kind.show(one.instead)}
            for one in labeller.reviewer.open_suspects(answers)
        ],
        "problems": [
            name(key) | {"reason": cause} for key, cause in islice(pool.problems.items(), ROWS_SHOWN)
        ],
        "left_out": [
            {"cause": note, "count": len(keys), "tasks": [name(key) for key in keys[:ROWS_SHOWN]]}
            for note, keys in answers.by_note().items()
        ],
        "audit": labeller.standing.audit_report(),
        "audit_waits_for": [name(key) for key in labeller.standing.sample[:ROWS_SHOWN]],
    }


def describe_gaps(status: Facts, noun: str) -> list[str]:
    """All that is left out, merged or not understood, in words. `noun` is what the source calls a row."""

    def such_as(rows: list[Facts]) -> str:
        return ", ".join(str(row["link"] or f"{noun} {row['task']}") for row in rows[:3])

    lines = [
        f"Column {one['name']}{'' if one['kind'] else ' is left out'}: {one['note']}."
        for one in status["columns"]
        if one["unread"] or not one["kind"]
    ]
    lines += [
        f"{one['count']:,} {noun}(s) {one['cause']} (see {such_as(one['tasks'])})."
        for one in status["left_out"]
    ]
    if unusable := status["tasks"]["unusable"]:
        lines.append(f"{unusable:,} {noun}(s) cannot be read, so they get no guess and are left for people:")
        lines += [f"  {such_as([one])}: {one['reason']}" for one in status["problems"][:3]]
    return lines + prior_facts.describe_unused(status)


def _trend(labeller: "Labeller") -> Facts:
    """Each random pick was guessed before its label came, and shown without the guess: a fair test."""
    is_number = isinstance(labeller.kind, Number)
    outcomes = labeller.history.outcomes(labeller.answers, labeller.kind)
    tests = [one for one in outcomes if one.reason == "random" and math.isfinite(one.error)]
    # One point for each model, at its last test.
    ends = sorted({one.labels: end for end, one in enumerate(tests, 1) if end >= MIN_RANDOM_PICKS}.values())
    points = []
    for at in np.unique(np.linspace(len(ends) - 1, 0, min(len(ends), TREND_POINTS)).astype(int)):
        errors = [one.error for one in tests[: ends[at]][-TREND_WINDOW:]]
        estimate = mean_interval(errors) if is_number else share_interval(errors.count(0), len(errors))
        points.append({"labels": tests[ends[at] - 1].labels, "picks": len(errors)} | estimate)
    return {
        "metric": "mean absolute error" if is_number else "accuracy",
        "level": LEVEL,
        "epsilon": labeller.learner.epsilon,
        "random_picks": len(tests),
        "needed": MIN_RANDOM_PICKS,
        "latest": points[-1] if points else None,
        "points": points,
    }


def _settling(rounds: list[Facts]) -> Facts:
    """A round with few new labels changes little even in an unsettled model, so it does not count."""
    recent = rounds[-60:]
    steps = [after["trained_on"] - before["trained_on"] for before, after in pairwise(recent)]
    changes = [
        {"labels": after["trained_on"], "changed": after["changed"]}
        for after, step in zip(recent[1:], steps, strict=True)
        if after["changed"] is not None and step >= max(np.median(steps) / 2, 1)
    ][-20:]
    calm = [change["changed"] < SETTLED_CHANGE for change in changes[-SETTLED_ROUNDS:]]
    return {
        "settled": len(calm) == SETTLED_ROUNDS and all(calm),
        "limit": SETTLED_CHANGE,
        "rounds": SETTLED_ROUNDS,
        "changes": changes,
    }
