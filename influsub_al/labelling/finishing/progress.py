"""How far a project is from its finish, as facts and in words."""

from typing import TYPE_CHECKING, Any

from influsub_al.labelling.finishing.evidence import LEVEL
from influsub_al.labelling.finishing.report import report

if TYPE_CHECKING:
    from influsub_al.labelling.labeller import Labeller

VOIDED = (
    "The answers on offer have changed, so the labels that were accepted or being checked are open again."
)


def progress(labeller: "Labeller") -> dict[str, Any]:
    standing, goal, answers = labeller.standing, labeller.goal, labeller.answers.all.values()
    last_round = labeller.history.rounds[-1] if labeller.history.rounds else {}
    by_people = sum(one.source == "human" and (one.label, one.as_given) != (None, None) for one in answers)
    facts = {
        "phase": "finished"
        if labeller.finished
        else "auditing"
        if standing.sample
        else last_round.get("phase", "learning"),
        "precision": min(
            (one.terms.precision for one in standing.accepting), default=goal and goal.precision
        ),
        "level": LEVEL,
        "by_people": by_people,
        "accepted": standing.accepted_count,
        "passed_over": len(answers) - by_people,
        "open": len(standing.open),
        "voided": VOIDED if standing.was_voided else None,
        "forecast": None,
        "reports": [report(verdict) for verdict in standing.accepting if not verdict.check.is_audit],
    }
    forecast = last_round.get("forecast")
    if forecast and goal and forecast["precision"] == goal.precision and not labeller.finished:

        def still_needed(total: int) -> int:
            return min(max(total - len(answers), 1), len(standing.open))

        facts["forecast"] = {
            "needed": still_needed(forecast["total"]),
            "low": still_needed(forecast["low"]),
            "high": still_needed(forecast["high"]),
            "instead": [
                {"precision": other["precision"], "needed": still_needed(other["total"])}
                for other in forecast["instead"]
            ],
        }
    return facts | {"text": _in_words(facts, has_goal=goal is not None)}


def _in_words(facts: dict[str, Any], *, has_goal: bool) -> str:
    parts = [f"{facts['by_people']:,} labelled by people"]
    if facts["passed_over"]:
        parts.append(f"{facts['passed_over']:,} without an answer")
    if facts["accepted"]:
        parts.append(
            f"{facts['accepted']:,} accepted, at least {facts['precision'] * 100:g}% right "
            f"with {LEVEL:.0%} certainty"
        )
    if facts["phase"] == "finished":
        return f"Finished: {', '.join(parts)}"
    so_far = f"{facts['phase'].capitalize()}: {', '.join(parts)}, {facts['open']:,} open."
    if not (forecast := facts["forecast"]):
        return f"{so_far} A forecast comes after a few rounds." if has_goal else so_far
    instead = " and ".join(f"{one['needed']:,} at {one['precision']:.0%}" for one in forecast["instead"])
    return (
        f"{so_far} About {forecast['needed']:,} more labels are needed ({forecast['low']:,} to "
        f"{forecast['high']:,}); it would be {instead} precision."
    )
