"""`audit` and `detach`, which work whether or not `serve` is running."""

import time
from dataclasses import replace

from influsub_al.errors import InputError
from influsub_al.label_studio import attachment
from influsub_al.label_studio.api import Api, Json
from influsub_al.label_studio.audit import Audit, Terms
from influsub_al.label_studio.loop import Loop, Signals
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.project import Project
from influsub_al.label_studio.queue import Queue
from influsub_al.label_studio.reporter import Reporter
from influsub_al.label_studio.state import State

WAIT_SECONDS = 120


def open_project(api: Api, state: State, control: str | None = None, *, keep_data: bool = False) -> Project:
    """The project as `serve` last saw it, with the same features and model."""
    options = Options(**state.get("options", {}))
    options = replace(options, control=control or options.control)
    return Project(api, options, state, Reporter().progress, keep_data=keep_data)


def audit(project: Project, terms: Terms, *, again: bool = False) -> Json:
    """Starts an audit unless there is one, and reports on it."""
    current = None if again else Audit.load(project.state, project.config.control)
    if current is None:
        project.encode_all()
        project.mirror.refresh()  # the encoding may have taken a while
        project.encode_all()
        current = Audit.start(project, terms, Queue(project.api).probably_open(project.mirror))
        _see_published(project, current.name)
    return current.judge(project.mirror).report


def cancel_audit(project: Project) -> None:
    Audit.cancel(project.state)
    _see_published(project, None)


def _see_published(project: Project, name: str | None) -> None:
    """Waits for `serve` to publish the audit's queue, or does so itself if there is no `serve`."""
    deadline = time.monotonic() + WAIT_SECONDS
    while project.state.get("published_audit") != name:
        if project.state.claim():
            project.state.put("stop", False)
            project.encode_all()
            loop = Loop(project, Reporter(), Signals())
            while loop.step():
                pass
            return
        if time.monotonic() > deadline:
            raise InputError("`influsub serve` has not updated the queue yet. Its status page says why.")


def detach(api: Api, state: State) -> list[str]:
    deadline = time.monotonic() + WAIT_SECONDS
    while not state.claim():  # a running `serve` would attach itself again
        state.put("stop", True)
        if time.monotonic() > deadline:
            raise InputError("`influsub serve` is still running for this project. Stop it, then detach.")
    done = attachment.detach(api, state.get("settings_before"))
    state.put("settings_before", None)
    return done
