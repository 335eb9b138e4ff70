"""`audit`, `export` and `detach`, which work whether or not `serve` is running."""

import time
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from influsub_al.errors import InputError
from influsub_al.label_studio import attachment
from influsub_al.label_studio.api import Api, Json
from influsub_al.label_studio.queue import write_accepted
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.results import as_records
from influsub_al.saved import save_model
from influsub_al.server.folder import ProjectState
from influsub_al.server.loop import AUDIT_ERROR, AUDIT_REQUEST, Loop, Signals
from influsub_al.server.options import Options
from influsub_al.server.project import Project
from influsub_al.server.reporter import Reporter
from influsub_al.tables.writing import write_records

WAIT_SECONDS = 120


def open_project(
    api: Api, state: ProjectState, control: str | None = None, *, keep_data: bool = False
) -> Project:
    """The project as `serve` last saw it, with the same features and model."""
    options = Options(**state.get("options", {}))
    options = replace(options, control=control or options.control)
    return Project(api, options, state, Reporter().progress, keep_data=keep_data)


def audit(project: Project, state: ProjectState, terms: Terms, *, again: bool = False) -> Json:
    """Starts an audit unless there is one, and reports on it."""
    if again or not project.labeller.standing.audit:
        if not _is_attached(project.api):
            raise InputError(
                "The project has no queue of ours to put a sample in. Run `influsub serve` first."
            )
        _request(project, state, {"terms": asdict(terms)})
    if not (report := project.labeller.standing.audit_report()):
        raise InputError("`influsub serve` is learning another control, and has started an audit of that.")
    return report


def cancel_audit(project: Project, state: ProjectState) -> None:
    if not (latest := project.labeller.standing.audit):
        return
    if _is_attached(project.api):
        _request(project, state, {"cancel": latest.check.number})
    else:
        project.labeller.cancel_audit()


def _is_attached(api: Api) -> bool:
    return attachment.read_note(api.settings("id,description")) is not None


def _request(project: Project, state: ProjectState, request: Json) -> None:
    """Waits for `serve` to carry it out and publish the queue, or does so itself if there is no `serve`."""
    project.encode_all()  # `serve` waits for the same, and the two share their cache
    state.put(AUDIT_REQUEST, request)
    deadline = time.monotonic() + WAIT_SECONDS
    while state.get(AUDIT_REQUEST):
        if state.claim():
            project.labeller.reread_checks()
            loop = Loop(project, Reporter(), Signals())
            loop.rounds.requested = None
            while loop.step() or state.get(AUDIT_REQUEST):
                time.sleep(0.01)
        elif time.monotonic() > deadline:
            raise InputError("`influsub serve` has not updated the queue yet. Its status page says why.")
    if error := state.get(AUDIT_ERROR):
        raise InputError(error)
    project.refresh()
    project.labeller.reread_checks()


def export(project: Project, out: Path, model_file: Path | None = None) -> pd.DataFrame:
    """Writes every task with its best label, and returns the labels. The project must keep its data."""
    project.encode_all()
    labeller, siblings = project.labeller, list(project.config.control.siblings)
    results = labeller.results()
    if model_file and not labeller.learner.own:
        raise InputError("There is no model to save yet: label until at least two answers differ.")
    own, records = ["id", *results.columns, *["lacks"] * bool(siblings)], []
    for key, result in as_records(results).items():
        lacks = {"lacks": None if result["source"] == "human" else siblings} if siblings else {}
        data = project.mirror.tasks[key].data
        records.append({"id": key} | result | lacks | {f"data.{n}" if n in own else n: data[n] for n in data})
    write_records(records, out, columns=own)
    if model_file and labeller.learner.own:
        save_model(labeller.learner.own, model_file)
    return results


def write_back(project: Project) -> str:
    """Puts the accepted labels into Label Studio as predictions, and says so."""
    control, accepted = project.config.control, project.labeller.standing.accepted()
    if not accepted:
        raise InputError("No label is accepted yet, so there is nothing to write back.")
    labels = {key: (control.write(label), confidence) for key, (label, confidence) in accepted.items()}
    version = write_accepted(project.api, labels)
    return f"The {len(labels):,} accepted labels are in Label Studio as predictions of the version {version}."


def detach(api: Api, state: ProjectState, *, now: bool = False) -> list[str]:
    deadline = time.monotonic() + WAIT_SECONDS
    while not state.claim():  # a running `serve` would attach itself again
        state.put("stop", True)
        if time.monotonic() > deadline:
            raise InputError("`influsub serve` is still running for this project. Stop it, then detach.")
    done = attachment.detach(api, state.get("settings_before"), now=now)
    state.put("settings_before", None)
    return done
