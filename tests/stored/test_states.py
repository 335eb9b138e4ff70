"""State folders and projects that release 0.2.0 left behind open, and their work goes on."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from influsub_al.label_studio import versions
from influsub_al.label_studio.attachment import NOTE_START
from tests.label_studio.conftest import installed, own_state_home, project, sqlite_studio, studio  # noqa: F401
from tests.label_studio.harness import serving
from tests.label_studio.samples import labelled, result, topic

STORED = Path(__file__).parent / "0.2.0"
BEFORE = {"sampling": "Sequential sampling", "model_version": ""}


@pytest.fixture
def restore(project, tmp_path):  # noqa: F811
    """Makes the project anew as 0.2.0 left it, and a copy of its state that has the new task ids."""

    def restore(name):
        stored = json.loads((STORED / name / "project.json").read_text())
        tasks = []
        for task in stored["tasks"]:
            data = {"text": task["text"], "truth": task["truth"]}
            answer = result("choices", [task["label"]])
            tasks += (
                labelled([data], lambda _, answer=answer: answer) if task["source"] == "human" else [data]
            )
        owner = project(
            stored["config"],
            tasks,
            sampling="Uncertainty sampling",
            description=NOTE_START + json.dumps(BEFORE),
        )
        new_id = {task["id"]: new for task, new in zip(stored["tasks"], owner.tasks, strict=True)}
        (folder := tmp_path / name).mkdir()
        with closing(sqlite3.connect(shutil.copy(STORED / name / "state.sqlite3", folder))) as db, db:
            audit = json.loads(db.execute("SELECT value FROM facts WHERE name = 'audit'").fetchone()[0])
            audit["sample"] = [new_id[task] for task in audit["sample"]]
            audit["frozen"] = {new_id[int(task)]: frozen for task, frozen in audit["frozen"].items()}
            created = re.sub(r"\D", "", owner.settings()["created_at"])
            for fact in ("audit", audit), ("project", f"project-{owner.id}-{created}"):
                db.execute("REPLACE INTO facts VALUES (?, ?)", [fact[0], json.dumps(fact[1])])
            picks = [(new_id[task], record) for task, record in db.execute("SELECT * FROM random_picks")]
            db.execute("DELETE FROM random_picks")
            db.executemany("INSERT INTO random_picks VALUES (?, ?)", picks)
        owner.stored, owner.state, owner.sample = stored, folder, audit["sample"]
        return owner

    return restore


def report_of(owner):
    """In the keys that 0.2.0 had."""
    report = json.loads(owner.run("audit", "--json", "--state", owner.state))
    for row in report.get("classes", []):
        del row["too_few"]
    return {key: report[key] for key in owner.stored["report"]}


def test_a_finished_audit_keeps_its_accepted_labels_its_report_and_the_trend(restore, tmp_path):
    owner = restore("audit-finished")
    report, stored = report_of(owner), dict(owner.stored["report"])
    assert report.pop("accuracy") == pytest.approx(stored.pop("accuracy")) and report == stored
    with serving(owner, owner.state, precision=0.95) as served:
        status = served.when(lambda status: status["rounds"][-1]["trained_on"] == 102 and status["next"])
    assert status["trend"]["random_picks"] == 4 and status["rounds"][0]["queued"] == 92
    rows, _ = owner.export(tmp_path)
    for task, before in zip(owner.tasks, owner.stored["tasks"], strict=True):
        assert rows[task]["source"] == before["source"]
        assert rows[task]["label"] == before["label"] or before["source"] == "guess"
    assert {rows[one["task"]]["source"] for one in owner.queue()} == {"guess"}


def test_an_audit_under_way_goes_on_beside_the_old_predictions(restore, monkeypatch):
    owner = restore("audit-under-way")
    waiting = sorted(set(owner.sample) - owner.answered())
    old = {
        "influsub-still-open": waiting[:1],
        "influsub-round-7-0a1b2c": waiting[1:],
        "influsub-model-6": waiting[:3],
    }
    rows = [
        {"task": task, "result": [], "score": 0.5, "model_version": name}
        for name in old
        for task in old[name]
    ]
    owner.api.request("POST", f"projects/{owner.id}/import/predictions", rows)
    owner.api.change_settings(model_version="influsub-round-7-0a1b2c")
    opened = [owner.open(task) for task in waiting[:2]]
    assert report_of(owner) == owner.stored["report"]

    with serving(owner, owner.state, precision=0.95, batch_size=50) as served:
        assert served.when(lambda status: status["next"])["trend"]["random_picks"] == 4
        assert owner.version().startswith("influsub-round-8-")
        assert [one["task"] for one in owner.queue()[:35]] == [
            task for task in owner.sample if task in waiting
        ]
        for task in opened + [{"id": task} for task in waiting[2:]]:
            owner.submit(task, topic(owner.data[task["id"]]))
        report = served.caught_up(owner)["audit"]
    assert report["finished"] and (report["size"], report["trained_on"]) == (60, 42) and report["accepted"]

    owner.run("detach")
    monkeypatch.setattr(versions, "KEEP_SECONDS", -1)
    owner.run("detach")
    settings = owner.settings()
    assert (
        settings["sampling"] == BEFORE["sampling"] and not settings["description"] and not owner.predictions()
    )
