"""The state of a project as JSON, which the status page draws."""

from collections import Counter
from itertools import islice
from typing import Any

import numpy as np

from influsub_al.label_studio import bounds
from influsub_al.label_studio.api import Json
from influsub_al.label_studio.encoding import visible_text
from influsub_al.label_studio.labels import from_json
from influsub_al.label_studio.project import Pick, Project
from influsub_al.label_studio.review import Reviewer
from influsub_al.label_studio.rounds import Rounds

MIN_RANDOM_PICKS = 10
TREND_WINDOW = 50
TREND_POINTS = 60
SETTLED_ROUNDS = 3
SETTLED_CHANGE = 0.02
NEXT_SHOWN = 8
PROBLEMS_SHOWN = 50
PREVIEW_CHARACTERS = 200
BINS = 8


def idle_text(rounds: Rounds) -> str:
    mirror = rounds.project.mirror
    if not mirror.tasks:
        return "Waiting for tasks to be imported"
    if rounds.verdict and rounds.auditing:
        return f"Audit: waiting for {_count(len(rounds.verdict.waiting), 'more answer')}"
    if not mirror.untouched(pick.task for pick in rounds.picks):
        return "Nothing is left to label: run influsub export"
    return f"Waiting for {_count(rounds.labels_until_next, 'more label')} before the next round"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def snapshot(title: str, rounds: Rounds, reviewer: Reviewer) -> Json:
    project = rounds.project
    mirror, pool, control = project.mirror, project.pool, project.config.control
    waiting = set(mirror.untouched(pick.task for pick in rounds.picks))
    upcoming = islice((pick for pick in rounds.picks if pick.task in waiting), NEXT_SHOWN)
    return {
        "project": {
            "id": project.api.project,
            "title": title,
            "link": project.api.link(),
            "control": control.name,
            "numeric": control.numeric,
            "fields": pool.encoder.kinds,
        },
        "round": rounds.history[-1]["number"] if rounds.history else 0,
        "rounds": rounds.history[-20:],
        "tasks": {
            "total": len(mirror.tasks),
            "labelled": len(mirror.answers),
            "trained_on": len(project.trained_on),
            "queued": len(waiting),
            "encoded": len(pool.ready),
            "encoded_since_start": pool.encoded_here,
            "unusable": len(pool.problems),
        },
        "classes": _label_counts(project),
        "trend": _trend(project),
        "settling": _settling(rounds.history, project.options.batch_size),
        "next": [_explain(project, pick) for pick in upcoming],
        "suspects": [
            _preview(project, task) | {"label": control.show(label)}
            for task, label in reviewer.suspects
            if (answer := mirror.answers.get(task)) and answer.label == label
        ],
        "problems": [
            {"task": task, "link": project.api.link(task), "reason": reason}
            for task, reason in islice(pool.problems.items(), PROBLEMS_SHOWN)
        ],
        "audit": rounds.verdict and rounds.verdict.report,
    }


def _label_counts(project: Project) -> list[Json]:
    control = project.config.control
    labels = [answer.label for answer in project.mirror.answers.values()]
    if not control.numeric:
        names = Counter(name for label in labels if isinstance(label, tuple) for name in label)
        parents = {" > ".join(path[:-1]) for path in control.paths}
        shown = [name for name in control.options if names[name] or name not in parents]
        return [{"label": control.show((name,)), "count": names[name]} for name in shown]
    if len(values := Counter(labels)) <= BINS + 2:
        return [{"label": control.show(value), "count": values[value]} for value in sorted(values)]
    counts, edges = np.histogram(np.array(labels, dtype=float), BINS)
    return [
        {"label": f"{edges[at]:.4g} to {edges[at + 1]:.4g}", "count": int(counts[at])} for at in range(BINS)
    ]


def _trend(project: Project) -> Json:
    """Each random pick was guessed before its label came, and shown without the guess: a fair test."""
    answers, control = project.mirror.answers, project.config.control
    picks = [
        (pick["round"], pick["rank"], pick["labels"], score(from_json(pick["said"]), answers[task].label))
        for task, pick in project.state.random_picks().items()
        if task in answers
        and pick["control"] == control.name
        and isinstance(pick["said"], list) != control.numeric
    ]
    picks.sort()
    ends = list(
        {labels: end for end, (_, _, labels, _) in enumerate(picks, 1) if end >= MIN_RANDOM_PICKS}.items()
    )
    ends.sort(key=lambda pair: pair[1])
    points = []
    for labels, end in ends[:: -(len(ends) // TREND_POINTS + 1)][::-1]:
        scores = [pick[3] for pick in picks[max(end - TREND_WINDOW, 0) : end]]
        estimate = (
            bounds.mean_interval(scores)
            if control.numeric
            else bounds.share_interval(int(sum(scores)), len(scores))
        )
        points.append({"labels": labels, "picks": len(scores)} | estimate)
    return {
        "metric": "mean absolute error" if control.numeric else "accuracy",
        "level": bounds.LEVEL,
        "epsilon": project.options.epsilon,
        "random_picks": len(picks),
        "needed": MIN_RANDOM_PICKS,
        "latest": points[-1] if points else None,
        "points": points,
    }


def score(said: Any, true: Any) -> float:
    """1 or 0 for a choice; the absolute error for a number."""
    return float(said == true) if isinstance(said, tuple) else float(abs(said - true))


def _settling(history: list[Json], batch_size: int) -> Json:
    """A round with few new labels changes little even in an unsettled model, so it does not count."""
    changes = [
        {"labels": after["trained_on"], "changed": after["changed"]}
        for before, after in zip(history[-60:], history[-60:][1:], strict=False)
        if after["changed"] is not None and after["trained_on"] - before["trained_on"] >= batch_size / 2
    ][-20:]
    calm = [change["changed"] < SETTLED_CHANGE for change in changes[-SETTLED_ROUNDS:]]
    return {
        "settled": len(calm) == SETTLED_ROUNDS and all(calm),
        "limit": SETTLED_CHANGE,
        "rounds": SETTLED_ROUNDS,
        "changes": changes,
    }


def _explain(project: Project, pick: Pick) -> Json:
    guess = pick.guess if pick.reason == "influence" else None  # an annotator may be looking at this page
    return _preview(project, pick.task) | {
        "reason": pick.reason,
        "guess": guess and project.config.control.show(guess[0]),
        "confidence": guess and guess[1],
        "expected_drop": pick.expected_drop,
        "settles": [_preview(project, task) for task in project.mirror.untouched(pick.settles)],
    }


def _preview(project: Project, task: int) -> Json:
    row, kinds = project.mirror.tasks[task].row, project.pool.encoder.kinds
    fields, parts = project.pool.encoder.fields, []
    for name, value in islice(row.items(), 12):
        if value is None or kinds.get(name) in (None, "image", "vector"):
            continue
        text = str(value)[: 20 * PREVIEW_CHARACTERS]
        if (field := fields.get(name)) and field.by_url:
            text = text.partition("?")[0]  # a signed URL's query is a secret
        elif field and field.form == "html":
            text = visible_text(text)
        parts.append(text if kinds[name] == "text" else f"{name.rpartition('.')[2]}: {text}")
    text = " · ".join(parts)
    return {
        "task": task,
        "link": project.api.link(task),
        "text": text if len(text) <= PREVIEW_CHARACTERS else text[:PREVIEW_CHARACTERS] + "…",
        "image": "image" in kinds.values() and task in project.pool.ready,
    }
