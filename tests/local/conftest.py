import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from influsub_al.local.studio import read_login
from influsub_al.local.work_folder import WorkFolder
from tests.label_studio.conftest import browser, installed  # noqa: F401
from tests.label_studio.harness import INFLUSUB, Person, until, with_empty_database

ROOT = Path(__file__).parents[2]


class Run(subprocess.Popen):
    """A command in a process group of its own."""

    def __init__(self, command, folder, log, environment, cwd):
        self.folder, self.output = folder, log.read_text
        with log.open("w") as file:
            options = {"stdout": file, "stderr": file, "start_new_session": True}
            super().__init__(list(map(str, command)), cwd=cwd, env=environment, **options)

    def invitation(self):
        until(lambda: "Ctrl-C" in self.output() or self.poll() is not None, 300)
        assert self.poll() is None, self.output()
        return dict(re.findall(r"^  ([\w ]+): +(\S+)$", self.output(), re.MULTILINE))

    def owner(self):
        beginning = WorkFolder(None, self.folder).read()
        return Person(beginning.url, read_login(self.folder)[1], beginning.project)

    def ended(self, code=0):
        assert self.wait(300) == code and "Traceback" not in self.output(), self.output()
        return self.output()

    def stop(self):
        self.send_signal(signal.SIGINT)
        return self.ended()


@pytest.fixture
def start(installed, tmp_path):  # noqa: F811
    """Starts `influsub label`, or the demo, in one work folder. No process may outlive the test."""
    folder, started = with_empty_database(tmp_path / "work"), []

    def start(*arguments, demo=False, influsub=INFLUSUB, **variables):
        command = [sys.executable, "-m", "demo"] if demo else [*influsub, "label"]
        command += ["--dir", folder, "--port", 0, "--status-port", 0, "--text-encoder", "tfidf", *arguments]
        path = f"{Path(installed).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "XDG_STATE_HOME": str(tmp_path / "state")} | variables
        started.append(
            Run(command, folder, tmp_path / f"output-{len(started)}", environment, ROOT if demo else tmp_path)
        )
        return started[-1]

    start.folder = folder
    yield start
    survivors = []
    for run in started:
        try:
            os.killpg(run.pid, signal.SIGKILL)
            survivors.append(run.args)
        except ProcessLookupError:
            pass
    assert not survivors
