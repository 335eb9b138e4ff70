import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from demo import datasets
from influsub_al.errors import InputError
from influsub_al.label_studio.config import read_config
from influsub_al.label_studio.options import Options
from tests.label_studio.harness import Person, until, with_empty_database
from tests.label_studio.samples import stripes, texts

ROOT = Path(__file__).parents[2]


@pytest.fixture
def demo(installed, tmp_path):
    """Starts `python -m demo` in a process group of its own, which must be empty afterwards."""
    folder, output, started = with_empty_database(tmp_path / "demo"), tmp_path / "output", []

    def start(*arguments):
        command = [sys.executable, "-m", "demo", "--dir", folder, *map(str, arguments)]
        path = f"{Path(installed).parent}{os.pathsep}{os.environ['PATH']}"
        with output.open("w") as log:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | {"PATH": path},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        started.append(process)
        process.output, process.folder = output.read_text, folder
        return process

    yield start
    for process in started:
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_labelling_digits_in_the_browser_moves_the_status_page(demo, browser):
    with closing(socket.create_server(("127.0.0.1", 0))) as busy:
        port = busy.getsockname()[1]
        process = demo("--port", port, "--status-port", port, "--batch-size", 3)
        until(lambda: "Ctrl-C" in process.output() or process.poll() is not None, 300)
    said = dict(re.findall(r"^  ([\w ]+): +(\S+)$", process.output(), re.MULTILINE))
    assert said, process.output()
    token = json.loads((process.folder / "login.json").read_text())[1]
    owner, known = Person(said["Label here"].partition("/projects")[0], token, 1), datasets.digits().known
    expect.set_options(timeout=60_000)

    status = browser.new_page()
    status.goto(said["Status page"])
    expect(status.locator("#figures")).to_contain_text("no model yet")
    page = browser.new_page()
    page.goto(said["Label here"])
    page.fill("#email", said["Log in as"])
    page.fill("#password", said["Password"])

    def opens_a_task(action):
        with page.expect_response(lambda reply: "id=next_task" in reply.url) as reply:
            action()
        return reply.value.json()

    def answer(task):
        expect(page.locator(".lsf-current-task__task-id")).to_have_text(re.compile(f"^{task['id']}"))
        page.locator(f"input[name='{known[task['data'][datasets.KEY]][0]}']").check()
        return opens_a_task(page.get_by_test_id("bottombar-submit-button").click)

    order = [one["task"] for one in owner.queue()]
    task = opens_a_task(lambda: page.keyboard.press("Enter"))  # the printed link
    assert task["id"] == order[0]
    assert answer(task)["id"] == order[1]
    page.goto(owner.api.link())
    task = opens_a_task(page.get_by_role("button", name="Label All Tasks").click)
    for expected in order[1:3]:
        assert task["id"] == expected
        task = answer(task)
    expect(status.locator("#figures")).to_contain_text("trained on 3 labels")
    expect(status.locator("#doing")).to_contain_text("Waiting")
    order = [one["task"] for one in owner.queue() if one["task"] != task["id"]]
    assert answer(task)["id"] == order[0]  # its submit works although a round has replaced the queue
    expect(status.locator(".figure b").first).to_have_text("4")
    assert status.locator("#next img").first.evaluate(
        "image => image.decode().then(() => image.naturalWidth)"
    )

    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0 and "Traceback" not in process.output()


def test_a_scripted_run_on_a_file_is_compared_with_random_and_resumed(demo, tmp_path):
    table = pd.DataFrame(texts(160)).rename(columns={"truth": " Topic"})
    for rows, labels in ((150, 10), (160, 20)):
        table[:rows].to_csv(tmp_path / "notes.csv", sep=";", index=False, encoding="utf-8-sig")
        arguments = ["--label", "topic", "--text-encoder", "tfidf", "--annotate", 10, "--exit"]
        process = demo("--data", tmp_path / "notes.csv", "--port", 0, "--status-port", 0, *arguments)
        assert process.wait(300) == 0, process.output()
        assert f"on {rows} tasks" in process.output()
        assert re.search(rf"after {labels} labels.*\n.*influence +\d.*\n.*random +\d", process.output())


def test_a_file_of_text_and_numbers_becomes_a_project_that_hides_its_labels(tmp_path):
    table = (
        pd.DataFrame(texts(80))
        .assign(size=range(80))
        .rename(columns={"truth": "Label", "text": "the <text>"})
    )
    table.to_csv(tmp_path / "rows.csv", index=False)
    dataset = datasets.from_file(tmp_path / "rows.csv", None, [], "utf-8", [])
    config = read_config(dataset.config, Options())
    assert list(config.row(dataset.tasks[3]).values()) == [table["the <text>"][3], 3]
    assert [dataset.known[task[datasets.KEY]][0] for task in dataset.tasks] == list(table.Label)
    table.drop(columns="Label").to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="--classes"):
        datasets.from_file(tmp_path / "rows.csv", None, [], "utf-8", [])
    unlabelled = datasets.from_file(tmp_path / "rows.csv", None, ["a&b", "c"], "utf-8", [])
    assert list(read_config(unlabelled.config, Options()).control.options) == ["a&b", "c"]


def test_subfolders_of_images_name_the_classes(tmp_path):
    for name in ("up/a b.png", "flat/b.PNG", "new.png", ".hidden/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(stripes(True, 0))
    dataset = datasets.from_folder(tmp_path, [])
    assert dataset.known == {"up/a b.png": ("up",), "flat/b.PNG": ("flat",)}
    assert len(dataset.tasks) == 3 and dataset.tasks[-1]["image"].endswith("/up/a%20b.png")
