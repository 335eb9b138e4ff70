"""A check's result, as JSON."""

from collections import Counter
from typing import Any

import numpy as np

from influsub_al.labelling.finishing.evidence import LEVEL
from influsub_al.labelling.finishing.verdict import Verdict
from influsub_al.labelling.intervals import mean_interval, share_interval
from influsub_al.labelling.kinds import Number

FEWEST_TO_TELL = 10


def report(verdict: Verdict) -> dict[str, Any]:
    """An audit tells nothing before its last answer, so that nobody is tempted to stop at a good moment."""
    check, terms = verdict.check, verdict.terms
    size = len(check.drawn) if check.is_audit else verdict.reached
    waiting = sum(check.left[at] <= size or check.is_audit for at in verdict.waiting)
    facts = {
        "precision": terms.precision,
        "tolerance": terms.tolerance,
        "size": size,
        "answered": size - int(waiting),
        "finished": verdict.stands if check.is_audit else verdict.threshold is not None,
        "trained_on": check.trained_on,
        "level": LEVEL,
    }
    if not facts["finished"]:
        return facts
    # Each draw stands for as many rows as it was unlikely.
    worth = {at: weight for at, weight in zip(check.drawn, check.weights, strict=True) if at in verdict.truth}
    weights, accuracy, error = np.array(list(worth.values())), None, None
    if worth:
        effective = float(weights.sum() ** 2 / (weights @ weights))
        share = 1 - float(weights @ verdict.wrong[list(worth)] / weights.sum())
        accuracy = share_interval(share * effective, effective)
    if isinstance(verdict.kind, Number):
        errors = np.array([verdict.kind.error(check.guesses[at][0], verdict.truth[at]) for at in worth])
        error = mean_interval(finite) if len(finite := errors[np.isfinite(errors)].tolist()) > 1 else None
    return facts | {
        "skipped": facts["answered"] - sum(at in worth for at in check.drawn[:size]),
        "accuracy": accuracy,
        "error": error,
        "classes": _per_class(verdict, worth),
        "threshold": verdict.threshold,
        "accepted": int(verdict.accepted.sum()),
    }


def _per_class(verdict: Verdict, worth: dict[int, float]) -> list[dict[str, Any]]:
    kind, in_sample = verdict.kind, Counter[Any]()
    predicted, actual, both = Counter[Any](), Counter[Any](), Counter[Any]()
    for at, weight in worth.items():
        said, true = kind.names(verdict.check.guesses[at][0]), kind.names(verdict.truth[at])
        in_sample.update(true)
        for sums, names in ((predicted, said), (actual, true), (both, set(said).intersection(true))):
            sums.update(dict.fromkeys(names, weight))
    return [
        {
            "label": kind.show((name,)),
            "in_sample": in_sample[name],
            "too_few": in_sample[name] < FEWEST_TO_TELL,
            "precision": both[name] / predicted[name] if predicted[name] else None,
            "recall": both[name] / actual[name] if actual[name] else None,
        }
        for name in dict.fromkeys([*kind.classes, *actual, *predicted])
    ]


def describe_audit(facts: dict[str, Any]) -> list[str]:
    lines = [
        f"Audit at {facts['precision'] * 100:g}% precision, of a model with {facts['trained_on']:,} labels: "
        f"{facts['answered']:,} of {facts['size']:,} sampled tasks are answered."
    ]
    if not facts["finished"]:
        return lines
    for name, key, style in (("Accuracy", "accuracy", ".1%"), ("Mean absolute error", "error", ".4g")):
        if estimate := facts[key]:
            value, low, high = (format(estimate[part], style) for part in ("value", "low", "high"))
            lines.append(f"{name}: {value} ({LEVEL:.0%} interval {low} to {high})")
    if facts["skipped"]:
        lines.append(f"{facts['skipped']} were skipped, left empty, edited or deleted, and count as errors.")
    if facts["classes"]:
        lines.append("\nPrecision  Recall  In sample  Class")
        for row in facts["classes"]:
            precision, recall = (
                "-" if row[key] is None else f"{row[key]:.0%}" for key in ("precision", "recall")
            )
            figures = "too few to tell" if row["too_few"] else f"{precision}  {recall:>6}"
            lines.append(f"{figures:>17}  {row['in_sample']:>9}  {row['label']}")
        lines.append("")
    if facts["threshold"] is None:
        lines.append("No label can be accepted at that precision yet. The loop goes on.")
    else:
        cut = f" with a confidence of {facts['threshold']:.3f} or more" if facts["threshold"] else ""
        lines.append(
            f"Accepted: {facts['accepted']:,} labels{cut}. "
            f"They meet the precision, with {LEVEL:.0%} certainty."
        )
    return [*lines, f"Left for people: {facts['left_for_people']:,} tasks. --again starts a new audit."]
