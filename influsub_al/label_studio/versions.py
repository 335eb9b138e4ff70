"""Our predictions, by model version, and when they may be deleted.

A submit names the prediction that it started from, and Label Studio refuses it if that is gone. Nobody can
know what a browser has open. So a version stays until it has been out of use for longer than a lock lasts.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from influsub_al.label_studio.api import Api, Json, LabelStudioError, timestamp, where
from influsub_al.label_studio.controls import is_copy

OURS = "influsub-"
ROUND = f"{OURS}round-"
ACCEPTED = f"{OURS}accepted-"
SUGGESTED = f"{OURS}model-"  # answers to /predict, which must stay out of the queue
STILL_OPEN = f"{OURS}still-open"  # what release 0.2.0 kept of its earlier rounds
LAST = "-end"  # ends the name of a one-prediction round that marks the time of `detach`
KEEP_SECONDS = 25 * 3600  # Label Studio keeps a task for the person who opened it for 24 hours
ROWS_PER_IMPORT = 5_000
# A bulk import recounts the whole project. One single write costs about as much as recounting this many
# tasks: bare ones, and those that have an annotation or a prediction.
BARE_PER_WRITE, FILLED_PER_WRITE = 700, 70


class Version(NamedTuple):
    name: str
    predictions: int
    written: float


def list_versions(api: Api) -> list[Version]:
    listed = api.request("GET", f"projects/{api.project}/model-versions/", extended="true")["static"]
    return [Version(one["model_version"] or "", one["count"], timestamp(one["latest"])) for one in listed]


def number_of(name: str) -> int:
    found = re.match(rf"(?:{ROUND}|{ACCEPTED})(\d+)", name)
    return int(found[1]) if found else 0


def expired(versions: Sequence[Version], now: float) -> list[str]:
    """Those that a later one of their kind has replaced for long enough, oldest first."""
    names = []
    for series in ((STILL_OPEN, ROUND), ACCEPTED):
        ours = sorted(
            (number_of(one.name), one.written, one.name) for one in versions if one.name.startswith(series)
        )
        # A try that crashed half-way shares its number with the one that then went live.
        went_live = {number: written for number, written, _ in ours}
        replaced = dict(zip(went_live, list(went_live.values())[1:], strict=False))
        names += [name for number, _, name in ours if now - replaced.get(number, now) > KEEP_SECONDS]
    return names


def tasks_of(api: Api, version: str, include: str = "") -> Iterator[tuple[Json, list[Json]]]:
    """Each task of a version, with its predictions of that version."""
    has_it = where("predictions_model_versions", "contains", [version], "List")
    for task in api.tasks(f"id,predictions{include}", has_it):
        if predictions := [one for one in task["predictions"] if one["model_version"] == version]:
            yield task, predictions


def import_cost(api: Api) -> float:
    """What a bulk import takes in this project now, in single writes."""
    totals = api.page("id", [], 1)
    filled = min(totals["total_annotations"] + totals["total_predictions"], totals["total"])
    return float(totals["total"] / BARE_PER_WRITE + filled / FILLED_PER_WRITE)


def write(api: Api, rows: Sequence[Json], import_cost: float) -> None:
    """A bulk import drops the rows that its validation dislikes without a word. Single writes take any."""
    missing = rows
    if len(rows) > import_cost:
        created = 0
        try:
            for start in range(0, len(rows), ROWS_PER_IMPORT):
                some = rows[start : start + ROWS_PER_IMPORT]
                created += api.request("POST", f"projects/{api.project}/import/predictions", some)["created"]
        except LabelStudioError as error:
            if error.status != 400:
                raise
        if created == len(rows):
            return
        written = {task["id"] for task, _ in tasks_of(api, rows[0]["model_version"])}
        missing = [row for row in rows if row["task"] not in written]
    for row in missing:
        api.request("POST", "predictions/", row)


def delete(api: Api, version: str) -> bool:
    """False if it must stay, so that an annotation copied from it can be told from a person's."""
    tasks = list(tasks_of(api, version, ",annotations,parent_prediction,updated_by"))
    copied = {one["parent_prediction"] for task, _ in tasks for one in task["annotations"] if is_copy(one)}
    if any(one["id"] in copied for _, predictions in tasks for one in predictions):
        return False
    for _, predictions in tasks:
        for twin in predictions[1:]:  # deleted together, they would leave the task's count too high
            api.request("DELETE", f"predictions/{twin['id']}/")
    api.request("DELETE", f"projects/{api.project}/model-versions/", {"model_version": version})
    return True


def withdraw(api: Api, live: str, *, now: bool) -> list[str]:
    """Deletes what can go, and says what stays. Accepted labels that were written back are the user's."""
    ours = [
        one for one in list_versions(api) if one.name.startswith(OURS) and not one.name.startswith(ACCEPTED)
    ]
    if not ours:
        return []
    ours.sort(key=lambda one: (number_of(one.name), one.name.endswith(LAST)))  # the marker goes last
    last = ours[-1]
    if now or (last.name.endswith(LAST) and api.server_time - last.written > KEEP_SECONDS):
        kept = [one for one in ours if not delete(api, one.name)]
        stays = f" {len(kept)} version(s) stay, because annotations were created from them."
        return ["Removed our predictions." + stays * bool(kept)]
    if not last.name.endswith(LAST):
        task, _ = next(tasks_of(api, last.name))
        number = number_of(live if live.startswith(ROUND) else last.name) + 1
        api.request(
            "POST",
            "predictions/",
            {"task": task["id"], "result": [], "model_version": f"{ROUND}{number}{LAST}"},
        )
    for name in expired(list_versions(api), api.server_time):
        delete(api, name)
    return [
        "Our latest predictions stay for a day: Label Studio would refuse a submit that started from one "
        "that is gone. They order nothing. Run `influsub detach` again after 25 hours to remove them, or "
        "add --now if nobody has a task open."
    ]
