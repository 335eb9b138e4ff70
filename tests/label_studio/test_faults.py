"""Crashes, outages and other people's changes lose nothing and stop nothing."""

import shutil
import subprocess
from contextlib import closing

import pytest

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api
from influsub_al.server import commands
from influsub_al.server.folder import open_state
from tests.label_studio.harness import serving, serving_until_killed, until
from tests.label_studio.samples import TEXT_CONFIG, labelled, texts, topic


def test_the_command_survives_kill_9_and_a_wiped_state_and_refuses_a_twin(project, tmp_path):
    owner, state = project(TEXT_CONFIG, texts(120)), tmp_path / "state"
    with serving_until_killed(owner, tmp_path, "--batch-size", 4) as first:
        until(lambda: "The queue is up" in first.output())
        with pytest.raises(InputError, match="already running"), serving(owner, state):
            pass
        with pytest.raises(InputError, match="already running"), serving(owner, tmp_path / "other"):
            pass
        owner.label(4, topic)
    assert not any(
        owner.token.encode() in path.read_bytes() for path in [tmp_path / "serve.log", *state.iterdir()]
    )
    assert "sampling to 'Uncertainty sampling' (was 'Sequential sampling')" in first.output()
    shutil.rmtree(state)
    owner.label(4, topic)
    with serving_until_killed(owner, tmp_path, "--batch-size", 4) as second:
        until(lambda: "trained on 8 labels" in second.output())
        with closing(open_state(owner.api)) as found:
            assert found.folder == state
            commands.detach(owner.api, found, now=True)
        assert second.process.wait(60) == 0
    assert owner.settings()["sampling"] == "Sequential sampling" and not owner.predictions()


def test_a_restart_encodes_only_what_changed(project, tmp_path):
    tasks = [task | {"text": f"{task['text']} {at}"} for at, task in enumerate(texts(60))]
    owner, state = project(TEXT_CONFIG, tasks), tmp_path / "state"

    def encoded_at_start():
        with serving(owner, state, text_encoder="minilm") as served:
            return served.trained_on(0)["tasks"]["encoded_since_start"]

    assert encoded_at_start() == 60
    assert encoded_at_start() == 0
    owner.api.request("PATCH", f"tasks/{owner.tasks[0]}/", {"data": {"text": "something else"}})
    with serving(owner, state, text_encoder="minilm") as served:
        assert served.trained_on(0)["tasks"]["encoded_since_start"] == 1
        shutil.rmtree(state)
        until((state / "state.sqlite3").exists)
    assert encoded_at_start() == 0


def test_undone_settings_are_noticed_and_detach_restores_all_without_our_state(
    project, tmp_path, monkeypatch
):
    owner = project(
        TEXT_CONFIG, labelled(texts(9)) + texts(80), description="Ours.", sampling="Uniform sampling"
    )
    owner.api.request(
        "POST", "predictions/", {"task": owner.tasks[9], "result": [], "model_version": "theirs"}
    )
    owner.api.change_settings(model_version="theirs")
    before = owner.settings(), [one["id"] for one in owner.predictions()], owner.annotations()
    with serving(owner) as served:
        served.trained_on(9)
        owner.api.change_settings(sampling="Sequential sampling", model_version="theirs")
        status = served.when(lambda status: status["rounds"][-1]["reason"] == "settings changed")
        assert "Someone changed" in status["notices"][0]
        assert owner.settings()["sampling"] == "Uncertainty sampling"
        owner.action(
            "delete_tasks_predictions",
            [one["task"] for one in owner.queue() if one["task"] != owner.tasks[9]],
        )
        served.when(lambda status: status["rounds"][-1]["reason"] == "predictions deleted")
        owner.action("retrieve_tasks_predictions", owner.tasks[:3])
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-machine"))
    output = subprocess.check_output(owner.command("detach", "--now"), env=owner.environment, text=True)
    assert "Set sampling back to 'Uniform sampling'" in output
    assert (owner.settings(), [one["id"] for one in owner.predictions()], owner.annotations()) == before
    assert not owner.api.request("GET", "ml/", project=owner.id)
    assert not owner.api.request("GET", "webhooks/", project=owner.id)
    assert not owner.miscounted()


def test_wrong_tokens_and_projects_are_named(stock_studio):
    with pytest.raises(InputError, match="Legacy tokens are off"):
        stock_studio.api(1).settings("id")
    with pytest.raises(InputError, match="no project 999"):
        Api(stock_studio.url, stock_studio.personal_token, 999).settings("id")


def test_the_projects_own_backend_is_never_asked_to_predict(project, website):
    owner = project(TEXT_CONFIG, labelled(texts(9)) + texts(60, seed=1))
    website.pages |= {"/health": b"{}", "/setup": b'{"model_version": "1"}', "/predict": b'{"results": []}'}
    owner.api.request("POST", "ml/", {"project": owner.id, "url": website.url, "title": "Theirs"})
    owner.api.change_settings(evaluate_predictions_automatically=True)

    def asked():
        return any(path == "/predict" for path, _ in website.requests)

    with serving(owner) as served:
        served.trained_on(9)
        assert "another model" in until(lambda: served.status()["connection"]["why_not"])
    owner.run("detach")
    settings = owner.settings()
    assert settings["evaluate_predictions_automatically"] and settings["model_version"] == "Theirs"
    assert not asked()
    owner.api.request("GET", "tasks/", project=owner.id)  # as any other client lists them
    assert asked()
