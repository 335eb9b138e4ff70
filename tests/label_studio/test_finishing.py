"""The audit and the export, from the command line and the status page."""

import csv
import json
import subprocess

import joblib
import pandas as pd
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from influsub_al.cli import app
from influsub_al.errors import InputError
from tests.label_studio.harness import serving
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, choices, labelled, result, texts, topic


def influsub(owner, name, *arguments):
    words = owner.command(name, *arguments)[3:]
    return CliRunner().invoke(app, words, env=owner.environment, catch_exceptions=False).stdout


def test_an_audit_accepts_the_sure_labels_and_export_tells_them_apart(project, tmp_path):
    unclear = [
        {"text": f"about nothing much {at}", "truth": ["food", "sport", "money"][at % 3]} for at in range(200)
    ]
    formula = {"text": "=cmd() about bread soup cheese", "truth": "food", "label": "@theirs"}
    empty = {"text": "", "truth": "food"}
    tasks = [*texts(200, seed=1), *unclear, formula, empty]
    owner = project(TEXT_CONFIG, tasks + labelled(texts(30)))
    truth = {task: data["truth"] for task, data in zip(owner.tasks, tasks, strict=False)}
    with serving(owner, tmp_path / "state", batch_size=50) as served:
        served.trained_on(30)
        assert "0 of 60 sampled" in influsub(owner, "audit", "--precision", 0.7, "--size", 60)
        sample = owner.queue()[:60]
        assert not any(one["result"] for one in sample)
        assert [task["id"] for task in owner.label(3, topic)] == [one["task"] for one in sample[:3]]
        assert json.loads(influsub(owner, "audit", "--json")).keys().isdisjoint({"threshold", "accuracy"})
        for one in sample[3:]:
            owner.submit({"id": one["task"]}, topic({"truth": truth[one["task"]]}))
        report = served.when(
            lambda status: status["audit"]["finished"] and status["tasks"]["trained_on"] == 90
        )["audit"]
        queued = {one["task"] for one in owner.queue()}
    assert report["accuracy"]["low"] < report["accuracy"]["value"] < 0.95
    assert {row["label"] for row in report["classes"]} == {"food", "sport", "money"}
    assert f"Accepted: {report['accepted']} labels" in influsub(owner, "audit")

    command = owner.command(
        "export", "--out", tmp_path / "all.csv", "--save-model", tmp_path / "model.joblib"
    )
    subprocess.run(command, env=owner.environment, check=True)
    influsub(owner, "export", "--out", tmp_path / "all.jsonl")
    influsub(owner, "export", "--out", tmp_path / "all.parquet")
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
        influsub(owner, "audit")
    owner.add(labelled(texts(12)))
    influsub(owner, "audit", "--size", 20)
    assert not any(one["result"] for one in owner.queue()[:20])
    influsub(owner, "audit", "--cancel")
    assert any(one["result"] for one in owner.queue()[:20])


def test_the_status_page_keeps_text_as_text_links_wrong_labels_and_starts_an_audit(project, browser):
    markup = "<img src=x onerror=\"document.title='hacked'\"><b>"
    tasks = [task | {"text": f"{markup} {task['text']}"} for task in texts(140)]
    wrong = {
        "data": {"text": "about bread soup cheese apple"},
        "annotations": [{"result": result("choices", ["money"])}],
    }
    config = f"<View>{TEXT_TAG}{choices(['food', 'sport', 'money', '&lt;i&gt;odd'])}</View>"
    owner = project(config, [wrong, *labelled(tasks[:70]), *tasks[70:]])
    with serving(owner) as served:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(served.backend.url)
        expect.set_options(timeout=60_000)
        expect(page.locator("#next")).to_contain_text(markup)
        expect(page.locator("#classes")).to_contain_text("<i>odd")
        expect(page.locator("#trend")).to_contain_text("Too few random picks")
        expect(page.locator("#suspects a").first).to_have_attribute("href", owner.api.link(owner.tasks[0]))
        page.get_by_role("button", name="Start an audit").click()
        expect(page.locator("#audit")).to_contain_text("Auditing")
        assert "hacked" not in page.title() and not page.locator("main img").count()
        assert all(url.startswith(served.backend.url) for url in requests)
    expect(page.locator("#doing")).to_contain_text("does not answer")
