"""One run of the demo, from starting Label Studio to stopping it."""

import hashlib
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from demo.annotator import annotate
from demo.comparison import compare
from demo.datasets import Dataset
from demo.projects import create_project, labelling_link, row_keys
from influsub_al.local.studio import EMAIL, LOCAL_BACKENDS, Studio, free_port
from influsub_al.errors import InputError
from influsub_al.label_studio.backend import Backend, Listening
from influsub_al.label_studio.options import Options

WATCHING_SECONDS = 0.3


@dataclass(frozen=True)
class Plan:
    data: Path | None
    folder: Path | None
    port: int
    status_port: int
    annotate: int
    exit_after: bool


def run(dataset: Dataset, options: Options, plan: Plan) -> None:
    if plan.annotate and not dataset.known:
        raise InputError("--annotate needs known labels: a label column, or a subfolder for each class.")
    settings = LOCAL_BACKENDS | {"LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK": "true"}
    if dataset.image_folder:
        settings["LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED"] = "true"
        settings["LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT"] = str(dataset.image_folder.parent)
    with ExitStack() as stack:
        folder = _claim_folder(plan, stack)
        studio = stack.enter_context(Studio(folder, plan.port, settings))
        _say("Starting Label Studio. The first start takes about a minute.")
        studio.wait()
        api = studio.api()
        create_project(api, dataset, resume=bool(plan.data))
        state = folder / "state" if plan.data else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backend = stack.enter_context(
            Backend(api, options, Listening(port=free_port(plan.status_port)), state)
        )
        script: Future[None] = Future()
        threading.Thread(target=_host, args=(script, studio, backend, dataset, plan), daemon=True).start()
        backend.run()
        if script.done():
            script.result()
        if plan.exit_after and backend.loop:
            known = {task: dataset.known[key] for task, key in row_keys(api).items() if key in dataset.known}
            try:
                _say(f"\n{compare(backend.loop.project, known)}")
            except InputError as error:
                _say(f"\n{error}")


def _claim_folder(plan: Plan, stack: ExitStack) -> Path:
    name = "digits"
    if plan.data:
        name = f"{plan.data.name[:40]}-{hashlib.sha256(bytes(plan.data)).hexdigest()[:8]}"
    folder = plan.folder or user_data_path("influsub") / "demo" / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / "demo.lock", timeout=0))
    except Timeout:
        if plan.data or plan.folder:
            raise InputError(f"Another demo is already running in {folder}.") from None
        return Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return folder


def _host(script: Future[None], studio: Studio, backend: Backend, dataset: Dataset, plan: Plan) -> None:
    """Beside the backend's loop: invites the user once there is a queue, and runs the scripted annotator."""
    try:
        while not (backend.loop and backend.loop.ready):
            time.sleep(0.1)
        api, project = studio.api(backend.api.project), backend.loop.project
        _say(
            f"\n  Label here:   {labelling_link(api)}\n"
            f"  Log in as:    {EMAIL}\n"
            f"  Password:     {studio.password}\n"
            f"  Status page:  {backend.url}\n"
        )
        if plan.data:
            _say(f"Your work is kept in {studio.folder}. The same command resumes it.")
        answers = annotate(api, project.config.control, dataset.known, backend.options.batch_size)
        done = 0
        for _ in islice(answers, plan.annotate):
            done += 1
            time.sleep(0 if plan.exit_after else WATCHING_SECONDS)
        if plan.annotate:
            _say(f"The scripted annotator has labelled {done:,} tasks.")
        script.set_result(None)
    except Exception as error:
        script.set_exception(error)
    if plan.exit_after or script.exception():
        backend.signals.send(stop=True)
    else:
        _say("Ctrl-C stops everything.")


def _say(text: str) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()
