"""`influsub label` and the demo, from start to stop, with a real Label Studio."""

import json
import re
import shutil
import socket
from contextlib import closing
from pathlib import Path

import httpx
import joblib
import pandas as pd
from playwright.sync_api import expect

from demo.digits import digits
from influsub_al.local.dataset import KEY
from influsub_al.local.studio import Studio
from tests.label_studio.harness import Person
from tests.label_studio.samples import result, stripes, texts

OLD = Path(__file__).parent / "made_by_0.2.0"

# Notes each attempt of Label Studio's to reach another machine, and stops it.
WATCH = """
import os, sys

def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        address = arguments[0] if event == "socket.getaddrinfo" else arguments[1]
        host = address[0] if isinstance(address, tuple) else address
        if host not in (None, "127.0.0.1", "localhost"):
            print(host, file=open(os.environ["OUTSIDE_CALLS"], "a"), flush=True)
            raise OSError("no outside calls")

if "LABEL_STUDIO_BASE_DATA_DIR" in os.environ:
    open(os.environ["OUTSIDE_CALLS"], "a").close()
    sys.addaudithook(watch)
"""


def tasks_of(owner):
    return list(owner.api.tasks("id,data,annotations,result,was_cancelled"))


def test_digits_are_labelled_in_the_browser_and_kept(start, browser, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    watched = {"PYTHONPATH": str(tmp_path), "OUTSIDE_CALLS": str(tmp_path / "calls")}
    with closing(socket.create_server(("127.0.0.1", 0))) as busy:
        port = busy.getsockname()[1]
        run = start("--port", port, "--status-port", port, "--batch-size", 3, demo=True, **watched)
        said = run.invitation()
    owner, known = run.owner(), digits().labels
    assert len(re.findall(r"/projects/\d+/data", run.output())) == 1
    assert httpx.get(f"{owner.api.url}/heidi-tips/", trust_env=False).status_code == 404
    expect.set_options(timeout=60_000)

    page = browser.new_page()
    page.goto(said["Label here"])
    page.fill("#email", said["Log in as"])
    page.fill("#password", said["Password"])
    submit = page.get_by_test_id("bottombar-submit-button")

    def opens_a_task(action):
        with page.expect_response(lambda reply: "id=next_task" in reply.url) as reply:
            action()
        task = reply.value.json()
        expect(page.locator(".lsf-current-task__task-id")).to_have_text(re.compile(f"^{task['id']}"))
        return task

    def answer(task):
        page.locator(f"input[name='{known[int(task['data'][KEY])][0]}']").check()
        return opens_a_task(submit.click)

    order = [one["task"] for one in owner.queue()]
    task = opens_a_task(lambda: page.keyboard.press("Enter"))  # the printed link
    assert task["id"] == order[0]
    assert answer(task)["id"] == order[1]
    page.goto(owner.api.link())
    task, answered = opens_a_task(page.get_by_role("button", name="Label All Tasks").click), 1
    while not any(one["result"] for one in task["predictions"]):
        task, answered = answer(task), answered + 1
        assert answered < 40

    [suggested] = next(one["result"] for one in task["predictions"] if one["result"])[0]["value"]["choices"]
    expect(page.locator(f"input[name='{suggested}']")).to_be_checked()
    page.keyboard.press(suggested)
    expect(page.locator(f"input[name='{suggested}']")).not_to_be_checked()
    submit.click()
    expect(page.get_by_text('"label" is required')).to_be_visible()
    page.get_by_role("button", name="OK").click()
    answer(task)
    assert [bool(one["result"]) for one in owner.annotations()] == [True] * (answered + 1)
    run.stop()
    assert (tmp_path / "calls").read_text() == ""

    run = start("--annotate", 6, "--batch-size", 3, "--exit", demo=True)
    assert f"after {answered + 7} labels" in run.ended()


def test_digits_that_only_the_script_labelled_start_afresh(start):
    for _ in range(2):
        output = start("--annotate", 10, "--exit", demo=True).ended()
        assert re.search(r"Accuracy after 10 labels.*\n.*influence +\d.*\n.*random +\d", output)


def test_a_file_is_labelled_changed_resumed_and_exported(start, tmp_path):
    file, out = tmp_path / "notes.csv", tmp_path / "out.csv"
    table = pd.DataFrame(texts(60)).assign(size=[str(at % 7) for at in range(60)], note="n")
    truth = table.pop("truth")
    table["Topic"] = truth.where(table.index < 10)
    table.to_csv(file, index=False)
    run = start(file, "--label", "topic", "--ignore", "note")
    run.invitation()
    owner = run.owner()
    assert [len(task["annotations"]) for task in tasks_of(owner)] == [1] * 10 + [0] * 50
    owner.submit({"id": 21}, result("choices", ["money"], "label", "fields"))
    owner.api.change_settings(title="Renamed")
    assert "already running" in start(file).ended(1)
    start(file, "--export", out, "--save-model", tmp_path / "model.joblib").ended()
    written = pd.read_csv(out)
    assert list(written.text) == list(table.text) and set(written.note) == {"n"}
    assert list(written.index[written.source == "human"]) == [*range(10), 20]
    assert list(written.label[:10]) == list(truth[:10])
    assert joblib.load(tmp_path / "model.joblib").predict([{"text": "soup", "fields": {"size": 1}}])
    run.stop()

    other = tmp_path / "other.csv"
    pd.DataFrame(texts(30, seed=5)).to_csv(other, index=False)
    assert "holds the work on other data" in start(other, "--label", "truth").ended(1)

    table.loc[[20, 30], "Topic"] = "food"
    table.loc[60] = ["about a goal", "", "n", None]
    table.drop(index=0)[::-1].to_csv(file, index=False, sep=";")
    run = start(file, "--classes", "weather")
    run.invitation()
    assert "Resumed 60 tasks and added 1." in run.output() and "For 1 of them" in run.output()
    assert 'value="weather"' in run.owner().settings()["label_config"]
    run.stop()
    start(file, "--export", out).ended()
    written = pd.read_csv(out)
    assert list(written.text) == list(table.text[::-1])  # the deleted row's task comes last
    human = written[written.source == "human"]
    assert dict(zip(60 - human.index, human.label, strict=True)) == {**truth[:10], 20: "money", 30: "food"}


def test_a_project_of_0_2_0_resumes_and_the_script_leaves_unknown_rows_open(start, installed, tmp_path):
    old, file = json.loads((OLD / "project.json").read_text()), tmp_path / "tickets.csv"
    with Studio(start.folder, program=installed) as studio:
        studio.wait()
        settings = {"title": "Renamed", "label_config": old["label_config"]}
        owner = Person(studio.url, studio.token, studio.api().request("POST", "projects/", settings)["id"])
        owner.submit({"id": owner.add(old["tasks"])[0]}, result("choices", ["billing"], "label", "fields"))
    (start.folder / "state").mkdir()
    shutil.copy(OLD / "tickets.csv", file)
    with file.open("a") as rows:
        rows.writelines(
            f"a new text {at},lost card,,$5,2.0kg,01000,2024-03-01,13/03/24,TRUE,\n" for at in range(3)
        )

    run = start("--data", file, "--annotate", 100, demo=True)
    run.invitation()
    assert "Resumed 40 tasks and added 3." in run.output() and "has labelled 39 tasks" in run.output()
    tasks = tasks_of(run.owner())
    assert [len(task["annotations"]) for task in tasks] == [1] * 40 + [0] * 3
    assert tasks[-1]["data"]["text__1"] == "a new text 2"
    assert 'required="true"' in run.owner().settings()["label_config"]
    run.stop()


def test_images_in_subfolders_count_as_answers(start, tmp_path):
    names = [f"{('up', 'flat', '.', '.')[at % 4]}/é {at}.png" for at in range(16)]
    for at, name in enumerate(names):
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "photos" / name).write_bytes(stripes(at % 2 == 0, at))
    run = start(tmp_path / "photos", "--image-encoder", "pixels")
    run.invitation()
    run.stop()
    start(tmp_path / "photos", "--export", tmp_path / "out.csv").ended()
    written = pd.read_csv(tmp_path / "out.csv", index_col="file").loc[
        [name.removeprefix("./") for name in names]
    ]
    assert list(written.label) == ["up", "flat"] * 8
    assert list(written.source) == ["human", "human", "guess", "guess"] * 4


def test_what_cannot_work_is_refused_before_label_studio_starts(start, tmp_path):
    file = tmp_path / "notes.csv"
    pd.DataFrame(texts(30))[["text"]].to_csv(file, index=False)
    for arguments, message in [
        (["--classes", "yes"], "at least two classes"),
        (["--classes", "a,b", "--annotate", 3], "needs known labels"),
        (["--export", tmp_path / "out.csv"], "holds no work"),
        (["--export", file], "is the input file"),
    ]:
        output = start(file, *arguments).ended(1)
        assert message in output and "Starting" not in output


def test_a_wheel_labels_and_exports_outside_the_checkout(start, wheel_bin, tmp_path):
    table, influsub = pd.DataFrame(texts(90)), [wheel_bin / "influsub"]
    table[["text"]].to_csv(tmp_path / "notes.csv", index=False)
    run = start("notes.csv", "--classes", "food,sport,money", influsub=influsub)
    run.invitation()
    truth = dict(zip(table.text, table.truth, strict=True))
    run.owner().label(25, lambda data: result("choices", [truth[data["text"]]], "label"))
    start("notes.csv", "--export", "out.csv", influsub=influsub).ended()
    run.stop()
    written = pd.read_csv(tmp_path / "out.csv")
    assert (written.source == "human").sum() == 25 and (written.label == table.truth).mean() > 0.9
