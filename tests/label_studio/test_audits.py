"""Audits that people ask for, and the export."""

import csv
import json
import subprocess

import joblib
import numpy as np
import pandas as pd
import pytest

from influsub_al.errors import InputError
from tests.label_studio.harness import serving
from tests.label_studio.samples import (
    TEXT_CONFIG,
    TEXT_TAG,
    TOPICS,
    choices,
    labelled,
    texts,
    topic,
    unclear,
)


def test_an_audit_accepts_the_sure_labels_and_export_tells_them_apart(project, tmp_path):
    formula = {"text": "=cmd() about bread soup cheese", "truth": "food", "label": "@theirs"}
    empty = {"text": "", "truth": "food"}
    tasks = [*texts(200, seed=1), *unclear(200), formula, empty]
    owner = project(TEXT_CONFIG, tasks + labelled(texts(30)))
    truth = {task: data["truth"] for task, data in zip(owner.tasks, tasks, strict=False)}
    with serving(owner, tmp_path / "state", batch_size=50) as served:
        served.trained_on(30)
        assert "0 of 60 sampled" in owner.run("audit", "--precision", 0.7, "--size", 60)
        sample = owner.queue()[:60]
        assert not any(one["result"] for one in sample)
        assert [task["id"] for task in owner.label(3, topic)] == [one["task"] for one in sample[:3]]
        assert json.loads(owner.run("audit", "--json")).keys().isdisjoint({"threshold", "accuracy"})
        for one in sample[3:]:
            owner.submit({"id": one["task"]}, topic({"truth": truth[one["task"]]}))
        report = served.when(
            lambda status: status["audit"]["finished"] and status["tasks"]["trained_on"] == 90
        )["audit"]
        queued = {one["task"] for one in owner.queue()}
    assert report["accuracy"]["low"] < report["accuracy"]["value"] < 0.95
    assert {row["label"] for row in report["classes"]} == {"food", "sport", "money"}
    assert f"Accepted: {report['accepted']} labels" in owner.run("audit")

    command = owner.command(
        "export", "--out", tmp_path / "all.csv", "--save-model", tmp_path / "model.joblib"
    )
    subprocess.run(command, env=owner.environment, check=True)
    owner.run("export", "--out", tmp_path / "all.jsonl")
    owner.run("export", "--out", tmp_path / "all.parquet")
    table = pd.read_parquet(tmp_path / "all.parquet").set_index("id")
    assert table.source.value_counts().to_dict() == {
        "human": 90,
        "accepted": report["accepted"],
        "guess": report["left_for_people"] - 1,
        "none": 1,
    }
    accepted = table[table.source == "accepted"]
    assert len(accepted) > 50 and (accepted.confidence >= report["threshold"]).all()
    assert queued and queued.isdisjoint(accepted.index)
    assert (accepted.label == accepted.truth).mean() > (table.label == table.truth)[
        table.source == "guess"
    ].mean()
    lines = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    with (tmp_path / "all.csv").open(newline="") as file:
        cells = list(csv.DictReader(file))
    assert (
        [line["label"] or "" for line in lines]
        == [row["label"] for row in cells]
        == list(table.label.fillna(""))
    )
    assert (cells[400]["text"], cells[400]["data.label"]) == (f"'{formula['text']}", "'@theirs")
    assert lines[400]["text"] == formula["text"]

    model = joblib.load(tmp_path / "model.joblib")
    assert model.predict(["a loan from the bank", {"text": "tennis match"}]) == ["money", "sport"]
    assert model.predict(pd.DataFrame({"text": ["cheese soup"]})) == ["food"]
    with pytest.raises(InputError, match="Input 1 is unusable"):
        model.predict(["soup", " "])


def test_an_audit_needs_a_model_but_no_running_backend(project):
    owner = project(TEXT_CONFIG, texts(80))
    with serving(owner) as served:
        served.trained_on(0)
    with pytest.raises(InputError, match="no model to audit"):
        owner.run("audit")
    owner.add(labelled(texts(12)))
    owner.run("audit", "--size", 20)
    assert not any(one["result"] for one in owner.queue()[:20])
    owner.run("audit", "--cancel")
    assert any(one["result"] for one in owner.queue()[:20])

    owner.run("audit", "--size", 20)
    owner.run("detach")
    detached = owner.settings()
    assert "0 of 20 sampled" in owner.run("audit")
    assert "no audit now" in owner.run("audit", "--cancel")
    with pytest.raises(InputError, match="Run `influsub serve` first"):
        owner.run("audit")
    assert owner.settings() == detached and detached["sampling"] == "Sequential sampling"


def answer_sample(owner, size):
    """Answers an audit's sample, which heads the queue."""
    for one in owner.queue()[:size]:
        owner.submit({"id": one["task"]}, topic(owner.data[one["task"]]))


def test_sampled_tasks_that_are_deleted_edited_or_skipped_count_as_errors(project, tmp_path):
    owner = project(TEXT_CONFIG, labelled(texts(30)) + texts(400, seed=1))
    with serving(owner, batch_size=100) as served:
        served.trained_on(30)
    owner.run("audit", "--precision", 0.85, "--size", 50)
    sample = [one["task"] for one in owner.queue()[:50]]
    for task in sample[12:]:
        owner.submit({"id": task}, topic(owner.data[task]))
    owner.action("delete_tasks", sample[:3])
    for task in sample[3:6]:  # made easy, then answered as the model had it
        owner.api.request("PATCH", f"tasks/{task}/", {"data": {"text": "bread", "truth": "food"}})
        owner.submit({"id": task}, topic(owner.data[task]))
    for task in sample[6:9]:
        owner.skip({"id": task})
    output = owner.run("audit")
    assert "47 of 50" in output and all(owner.api.link(task) in output for task in sample[9:12])
    for task in sample[9:12]:
        owner.submit({"id": task}, [])
    output = owner.run("audit")
    assert "12 were skipped, left empty, edited or deleted, and count as errors" in output
    assert "No label can be accepted" in output
    assert "accepted" not in {row["source"] for row in owner.export(tmp_path)[0].values()}

    owner.run("audit", "--again", "--precision", 0.85, "--size", 50)
    answer_sample(owner, 50)
    assert json.loads(owner.run("audit", "--json"))["accepted"] > 250


def test_a_new_class_voids_an_audit_and_says_so(project, tmp_path):
    owner = project(TEXT_CONFIG, labelled(texts(30)) + texts(200, seed=1))
    with serving(owner, batch_size=100) as served:
        served.trained_on(30)
        owner.run("audit", "--precision", 0.7, "--size", 25)
        answer_sample(owner, 25)
        assert served.caught_up(owner)["finish"]["accepted"] == 175
        owner.api.change_settings(
            label_config=TEXT_CONFIG.replace("<Text ", '<Header value="Topic?"/><Text ')
        )
        assert owner.export(tmp_path)[1].count("175 accepted") == 1
        owner.api.change_settings(label_config=f"<View>{TEXT_TAG}{choices([*TOPICS, 'travel'])}</View>")
        status = served.when(lambda status: status["rounds"][-1]["reason"] == "labelling config changed")
    assert (status["finish"]["accepted"], status["finish"]["open"], status["audit"]) == (0, 175, None)
    assert "answers on offer have changed" in status["notices"][0] and status["tasks"]["queued"] > 100
    assert "0 accepted, 175 guessed" in (output := owner.export(tmp_path)[1]) and "have changed" in output


@pytest.mark.parametrize("common", [["food"], ["food", "sport"]], ids=["one large class", "two"])
def test_an_audit_does_not_accept_a_rare_class_as_a_common_one(common, project, tmp_path):
    """No label of the rare class is known, so the model calls all of it something else."""
    tasks = [task for task in texts(6000) if task["truth"] in common][:1470]
    rare = [task for task in texts(200) if task["truth"] == "money"][:30]
    known = [task for task in texts(40, seed=1) if task["truth"] != "money"]
    owner = project(
        TEXT_CONFIG,
        labelled(known) + [(tasks + rare)[at] for at in np.random.default_rng(0).permutation(1500)],
    )
    with serving(owner, batch_size=20) as served:
        served.trained_on(len(known))
    size = 100 * len(common)  # beside two, only the draws themselves can show the class
    owner.run("audit", "--precision", 0.9, "--size", size)
    answer_sample(owner, size)
    rows = owner.export(tmp_path)[0].values()
    assert sum(row["source"] == "accepted" and row["truth"] == "money" for row in rows) <= 6
