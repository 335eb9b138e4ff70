"""One run of `influsub label`, from starting Label Studio to stopping it."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from filelock import Timeout

from influsub_al.errors import InputError
from influsub_al.label_studio.questions import read_config
from influsub_al.labelling.kinds import Label
from influsub_al.local import importing
from influsub_al.local.annotator import annotate
from influsub_al.local.comparison import compare
from influsub_al.local.dataset import Dataset
from influsub_al.local.importing import Say
from influsub_al.local.placement import CONTROL
from influsub_al.local.studio import EMAIL, Studio, free_port, private_settings
from influsub_al.local.work_folder import WorkFolder
from influsub_al.server.backend import Backend, Listening
from influsub_al.server.options import Options

WATCHING_SECONDS = 0.3


@dataclass(frozen=True, kw_only=True)
class Session:
    dataset: Dataset
    folder: WorkFolder
    options: Options
    say: Say
    reading: dict[str, Any] = field(default_factory=dict)  # how the data was read, for a later export
    port: int = 0
    status_port: int = 0
    hide_labels: bool = False
    scripted: int = 0  # how many tasks the scripted annotator answers
    exit_after: bool = False

    def run(self) -> None:
        if self.scripted and not self.dataset.labels:
            raise InputError("--annotate needs known labels: a label column, or a subfolder for each class.")
        if not self.folder.has_work:
            importing.check_classes(self.dataset)
        with ExitStack() as stack:
            try:
                stack.enter_context(self.folder.lock())
            except Timeout:
                raise InputError(
                    f"A Label Studio is already running in {self.folder.path}. Use it, or give another --dir."
                ) from None
            studio = Studio(self.folder.path, self.port, private_settings(self.dataset.image_folder))
            stack.enter_context(studio)
            self.say("Starting Label Studio. The first start takes about a minute.")
            studio.wait()
            api, hide_labels = studio.api(), self.hide_labels or self.scripted > 0
            tasks = importing.fill_project(
                api, self.dataset, self.folder, self.say, reading=self.reading, hide_labels=hide_labels
            )
            known = {tasks[row]: label for row, label in self.dataset.labels.items()}
            listening = Listening(port=free_port(self.status_port))
            backend = stack.enter_context(
                Backend(api, self.options, listening, self.folder.state, invite=False)
            )
            hosting: Future[None] = Future()
            threading.Thread(target=self._host, args=(hosting, studio, backend, known), daemon=True).start()
            backend.run()
            if hosting.done():
                hosting.result()
            if self.exit_after and backend.loop:
                backend.loop.project.refresh()
                self.say(f"\n{compare(backend.loop.project.labeller, known)}")

    def _host(
        self, hosting: Future[None], studio: Studio, backend: Backend, known: Mapping[int, Label]
    ) -> None:
        """Beside the backend's loop: invites the user once there is a queue, and runs the script."""
        try:
            while not (backend.loop and backend.loop.ready):
                time.sleep(0.1)
            self.say(
                f"\n  Label here:   {importing.labelling_link(studio.api(backend.api.project))}\n"
                f"  Log in as:    {EMAIL}\n"
                f"  Password:     {studio.password}\n"
                f"  Status page:  {backend.url}\n\n"
                f"Your work is kept in {self.folder.path}. The same command resumes it.\n"
                "To write the labels to a file, now or later, run it with --export labels.csv."
            )
            if self.scripted:
                self._run_script(studio, backend, known)
            hosting.set_result(None)
        except Exception as error:
            hosting.set_exception(error)
        if self.exit_after or hosting.exception():
            backend.signals.send(stop=True)
        else:
            self.say("Ctrl-C stops everything.")

    def _run_script(self, studio: Studio, backend: Backend, known: Mapping[int, Label]) -> None:
        api, done = studio.api(backend.api.project), 0
        control = read_config(api.settings("id,label_config")["label_config"], CONTROL).control
        answers = {task: control.write(label) for task, label in known.items()}
        for _ in islice(
            annotate(api, answers, self.options.batch_size, lambda: _is_finished(backend)), self.scripted
        ):
            done += 1
            time.sleep(0 if self.exit_after else WATCHING_SECONDS)
        stamps, beginning = importing.annotation_stamps(api), self.folder.read()
        if beginning and not self.dataset.path and len(stamps) == done:
            beginning.scripted = stamps
            self.folder.write(beginning)
        self.say(f"The scripted annotator has labelled {done:,} tasks.")


def _is_finished(backend: Backend) -> bool:
    return bool(backend.status().get("finish", {}).get("phase") == "finished")
