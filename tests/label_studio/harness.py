"""A real Label Studio for the tests, people who use it, and the backend in a thread or a process."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from filelock import FileLock
from platformdirs import user_cache_path
from typer.testing import CliRunner

from influsub_al.cli import app
from influsub_al.label_studio.api import Api
from influsub_al.label_studio.versions import tasks_of
from influsub_al.local.studio import EMAIL, OFFLINE
from influsub_al.server.backend import Backend, Listening
from influsub_al.server.options import Options

VERSION = "1.23.2"
CACHE = user_cache_path("influsub") / f"tests-label-studio-{VERSION}-py{sys.version_info.minor}"
PROGRAM = CACHE / "venv" / "bin" / "label-studio"
DATABASE = "label_studio.sqlite3"
INFLUSUB = [sys.executable, "-c", "from influsub_al.cli import main; main()"]
COLLEAGUES = ("b@example.com", "c@example.com")

on_both_databases = pytest.mark.parametrize("studio", ["sqlite", "postgresql"], indirect=True)


def install_label_studio():
    """Once per machine: Label Studio in a venv of its own, and an empty database, which is slow to make."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        if (CACHE / "done").exists():
            return
        uv, venv = [sys.executable, "-m", "uv", "-q"], str(CACHE / "venv")
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
        subprocess.run([*uv, "pip", "install", "--python", venv, f"label-studio=={VERSION}"], check=True)
        shutil.rmtree(CACHE / "empty", ignore_errors=True)
        settings = os.environ | OFFLINE | {"LABEL_STUDIO_BASE_DATA_DIR": str(CACHE / "empty")}
        settings.pop("PYTHONDONTWRITEBYTECODE", None)
        subprocess.run([PROGRAM, "version"], env=settings, check=True, capture_output=True)
        (CACHE / "done").touch()


def with_empty_database(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(CACHE / "empty" / DATABASE, folder)
    return folder


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def personal_token(studio, email=EMAIL):
    """Logs in, or signs up, through the forms, and makes a personal access token."""
    page = "/user/login/" if email == EMAIL else "/user/signup/"
    with httpx.Client(base_url=studio.url, trust_env=False, timeout=60) as browser:
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(page).text)[1]
        form = {"email": email, "password": studio.password, "csrfmiddlewaretoken": csrf}
        assert browser.post(page, data=form | {"how_find_us": "Search engine"}).is_redirect
        reply = browser.post("/api/token/", headers={"X-CSRFToken": browser.cookies["csrftoken"]})
        return reply.raise_for_status().json()["token"]


class Person:
    """Someone at work in a project, with the calls that the labelling page makes."""

    def __init__(self, url, token, project):
        self.api, self.token, self.id = Api(url, token, project), token, project
        self.data = {}  # of the tasks that this person has added

    def next(self):
        return self.api.request("GET", f"projects/{self.id}/next/")

    def open(self, task):
        """By its link. The page starts from the project's version, or else from any."""
        opened, version = self.api.request("GET", f"tasks/{task}/"), self.version()
        opened["predictions"].sort(key=lambda one: one["model_version"] != version)
        return opened

    def postpone(self, task):
        self.api.request("POST", f"tasks/{task['id']}/drafts", {"result": [], "was_postponed": True})

    def skip(self, task):
        return self.submit(task, [], was_cancelled=True)

    def submit(self, task, result, **extra):
        if task.get("predictions"):
            extra["parent_prediction"] = task["predictions"][0]["id"]
        return self.api.request("POST", f"tasks/{task['id']}/annotations/", {"result": result, **extra})

    def label(self, count, answer):
        """Answers the next tasks with `answer(data)`, and returns them as they were served."""
        served = []
        for _ in range(count):
            served.append(task := self.next())
            self.submit(task, answer(task["data"]))
        return served

    def add(self, tasks):
        rows = [task if "data" in task else {"data": task} for task in tasks]
        ids = self.api.request("POST", f"projects/{self.id}/import", rows, return_task_ids="true")["task_ids"]
        self.data |= {task: row["data"] for task, row in zip(ids, rows, strict=True)}
        return ids

    def settings(self):
        return self.api.request("GET", f"projects/{self.id}/")

    def version(self):
        return self.api.settings("id,model_version")["model_version"]

    def predictions(self):
        return self.api.request("GET", "predictions/", project=self.id)

    def queue(self):
        """The predictions that order the tasks, in that order."""
        found = [predictions[0] for _, predictions in tasks_of(self.api, self.version())]
        return sorted(found, key=lambda prediction: prediction["score"])

    def miscounted(self):
        """The tasks whose `total_predictions` is wrong."""
        tasks = self.api.tasks("id,predictions,total_predictions")
        return [task["id"] for task in tasks if task["total_predictions"] != len(task["predictions"])]

    def answered(self):
        """The tasks that have an annotation or a skip."""
        return {task["id"] for task in self.api.tasks("id,annotators") if task["annotators"]}

    def annotations(self):
        include = "id,annotations,result,was_cancelled,completed_by,updated_at"
        return [one for task in self.api.tasks(include) for one in task["annotations"]]

    def action(self, name, ids):
        chosen = {"selectedItems": {"all": False, "included": ids}}
        return self.api.request("POST", "dm/actions", chosen, id=name, project=self.id)

    def command(self, name, *arguments):
        return [*INFLUSUB, name, "--url", self.api.url, "--project", str(self.id), *map(str, arguments)]

    def run(self, name, *arguments):
        """An `influsub` command in this process. Returns what it printed."""
        words = self.command(name, *arguments)[len(INFLUSUB) :]
        return CliRunner().invoke(app, words, env=self.environment, catch_exceptions=False).stdout

    def export(self, folder):
        """The export's rows by task, and what the command printed."""
        output = self.run("export", "--out", file := folder / "export.jsonl")
        return {row["id"]: row for row in map(json.loads, file.read_text().splitlines())}, output

    @property
    def environment(self):
        return os.environ | {"LABEL_STUDIO_API_KEY": self.token}


def new_project(url, token, config, tasks, **settings):
    created = Api(url, token).request(
        "POST", "projects/", {"title": "Test", "label_config": config, **settings}
    )
    owner = Person(url, token, created["id"])
    owner.tasks = owner.add(tasks) if tasks else []
    return owner


class Served:
    def __init__(self, url, password=None):
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=90)
        if password:
            self.http.auth = ("influsub", password)

    def status(self):
        return self.http.get("/status").raise_for_status().json()

    def when(self, condition):
        """The status, once it meets the condition and the backend is at rest."""

        def met():
            status = self.status()
            resting = status["doing"]["text"].startswith(("Waiting", "Audit", "Nothing"))
            return resting and "tasks" in status and condition(status) and status

        try:
            return until(met)
        except AssertionError as error:
            raise AssertionError(f"timed out at {self.status()}") from error

    def caught_up(self, owner):
        """The status, once the backend has read every answer and run any round that those call for."""
        answered, total = len(owner.answered()), owner.api.page("id", [], 1)["total"]
        return self.when(
            lambda status: (
                status["finish"]["by_people"] + status["finish"]["passed_over"] == answered
                and status["tasks"]["total"] == total
            )
        )

    def new_round(self):
        number = self.when(bool)["round"]
        self.http.post("/train").raise_for_status()
        return self.when(lambda status: status["round"] > number)

    def trained_on(self, labels):
        """The status, once the queue is that of a model of this many labels."""
        return self.when(
            lambda status: (
                status["round"]
                and status["tasks"]["trained_on"] == status["rounds"][-1]["trained_on"] == labels
            )
        )


@contextmanager
def serving(owner, state=None, listening=None, **options):
    options = Options(
        **{"text_encoder": "tfidf", "batch_size": 6, "poll": 0.5, "seed": 0, "precision": None} | options
    )
    api = Api(owner.api.url, owner.token, owner.id)
    with Backend(api, options, listening or Listening(port=0), state and Path(state)) as backend:

        def run():
            backend.run()
            backend.__exit__()  # as the process would end, if `detach` stopped it

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            until(lambda: backend.loop or not thread.is_alive())
            assert thread.is_alive()
            served = Served(backend.url, backend.listening.password)
            served.backend = backend
            yield served
        finally:
            backend.signals.send(stop=True)
            thread.join(60)


@contextmanager
def serving_until_killed(owner, folder, *arguments):
    """`influsub serve` itself, with its state and its output in `folder`. It ends by kill -9."""
    log = folder / "serve.log"
    usual = ["--port", 0, "--state", folder / "state", "--text-encoder", "tfidf", "--poll", 0.5, "--seed", 0]
    with log.open("w") as output:
        command = owner.command("serve", *usual, *arguments)
        process = subprocess.Popen(command, env=owner.environment, stdout=output, stderr=output)
    try:
        until(lambda: "Status page:" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        served = Served(re.search(r"Status page: (\S+)", log.read_text())[1])
        served.process, served.output = process, log.read_text
        yield served
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log.read_text()


def gaps(status):
    """The tasks under each cause that the status gives for leaving an answer out or merging it."""
    return {one["cause"]: sorted(task["task"] for task in one["tasks"]) for one in status["left_out"]}
