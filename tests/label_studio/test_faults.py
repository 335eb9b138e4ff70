"""Crashes, outages and other people's changes lose nothing and stop nothing."""

import itertools
import shutil
import subprocess
from contextlib import closing

import pytest

from influsub_al.errors import InputError
from influsub_al.server import commands
from influsub_al.label_studio.api import Api
from influsub_al.server.loop import Loop, Signals
from influsub_al.server.options import Options
from influsub_al.server.project import Project
from influsub_al.label_studio.queue import HELD
from influsub_al.server.reporter import Reporter
from influsub_al.server.folder import open_state
from tests.label_studio.harness import new_project, serving, until
from tests.label_studio.samples import TEXT_CONFIG, choices, labelled, result, stripes, texts, topic


class Crash(BaseException):
    pass


class CrashingApi(Api):
    """Dies right after its nth write."""

    writes_left = 0

    def request(self, method, *arguments, **params):
        reply = super().request(method, *arguments, **params)
        self.writes_left -= method != "GET"
        if not self.writes_left:
            raise Crash
        return reply


def test_a_crash_after_any_write_leaves_a_whole_queue(project, tmp_path):
    owner = project(TEXT_CONFIG, labelled(texts(9)) + texts(120, seed=1))
    with serving(owner) as served:
        served.trained_on(9)
    annotations = owner.annotations()
    for writes in itertools.count(1):
        api = CrashingApi(owner.api.url, owner.token, owner.id)
        api.writes_left = writes
        try:
            with closing(open_state(api, tmp_path / f"wiped-{writes}")) as state:
                reporter = Reporter()
                loop = Loop(
                    Project(api, Options(text_encoder="tfidf"), state, reporter.progress), reporter, Signals()
                )
                while loop.step():
                    pass
            break
        except Crash:
            assert len(owner.queue()) >= 46
        if writes >= 7:  # by now each kind of write has been the last
            break
    with serving(owner) as served:
        served.trained_on(9)
    assert {one["model_version"] for one in owner.predictions()} == {owner.version(), HELD}
    assert owner.annotations() == annotations


def test_the_command_survives_kill_9_and_a_wiped_state_and_refuses_a_twin(project, tmp_path):
    owner, state, log = project(TEXT_CONFIG, texts(120)), tmp_path / "state", tmp_path / "log"
    command = owner.command(
        "serve", "--port", 0, "--state", state, "--text-encoder", "tfidf", "--batch-size", 4
    )

    def start():
        with log.open("a") as output:
            return subprocess.Popen(command, env=owner.environment, stdout=output, stderr=output)

    with start() as first:
        try:
            until(lambda: "The queue is up" in log.read_text())
            with pytest.raises(InputError, match="already running"), serving(owner, state):
                pass
            with pytest.raises(InputError, match="already running"), serving(owner, tmp_path / "other"):
                pass
            owner.label(4, topic)
        finally:
            first.kill()
    assert not any(owner.token.encode() in path.read_bytes() for path in [log, *state.iterdir()])
    assert "sampling to 'Uncertainty sampling' (was 'Sequential sampling')" in log.read_text()
    shutil.rmtree(state)
    owner.label(4, topic)
    with start() as second:
        try:
            until(lambda: "trained on 8 labels" in log.read_text())
            with closing(open_state(owner.api)) as found:
                assert found.folder == state
                commands.detach(owner.api, found)
            assert second.wait(30) == 0
        finally:
            second.kill()
    assert owner.settings()["sampling"] == "Sequential sampling" and not owner.predictions()


def test_a_restart_encodes_only_what_changed(project, tmp_path):
    tasks = [task | {"text": f"{task['text']} {at}"} for at, task in enumerate(texts(60))]
    owner, state = project(TEXT_CONFIG, tasks), tmp_path / "state"

    def encoded_at_start():
        with serving(owner, state, text_encoder="english") as served:
            return served.trained_on(0)["tasks"]["encoded_since_start"]

    assert encoded_at_start() == 60
    assert encoded_at_start() == 0
    owner.api.request("PATCH", f"tasks/{owner.tasks[0]}/", {"data": {"text": "something else"}})
    with serving(owner, state, text_encoder="english") as served:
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
    output = subprocess.check_output(owner.command("detach"), env=owner.environment, text=True)
    assert "Set sampling back to 'Uniform sampling'" in output
    assert (owner.settings(), [one["id"] for one in owner.predictions()], owner.annotations()) == before
    assert not owner.api.request("GET", "ml/", project=owner.id)
    assert not owner.api.request("GET", "webhooks/", project=owner.id)


def test_wrong_tokens_and_projects_are_named(stock_studio):
    with pytest.raises(InputError, match="Legacy tokens are off"):
        stock_studio.api(1).settings("id")
    with pytest.raises(InputError, match="no project 999"):
        Api(stock_studio.url, stock_studio.personal_token, 999).settings("id")


def test_images_on_a_stock_server_past_token_expiry_and_an_outage(stock_studio):
    config = f'<View><Image name="text" value="$image"/>{choices(["up", "flat"])}</View>'
    owner = new_project(stock_studio.url, stock_studio.personal_token, config, [])
    folder = stock_studio.folder / "files" / "images"
    owner.api.request("POST", "storages/localfiles/", {"project": owner.id, "path": str(folder)})
    names = [f"{'up' if at % 2 else 'flat'}-{at}.png" for at in range(50)]
    for at, name in enumerate(names):
        (folder / name).write_bytes(stripes(at % 2, at))
    (folder / "broken.png").write_bytes(b"not an image")
    broken, *_ = owner.add(
        [{"image": f"/data/local-files/?d=images/{name}"} for name in ["broken.png", *names]]
    )

    def upload(name, content):
        url = f"{owner.api.url}/api/projects/{owner.id}/import"
        owner.api.http.post(
            url, files={name: (name, content)}, headers=owner.api.authorization()
        ).raise_for_status()

    def answer(data):
        return result("choices", ["up" if "up-" in data["image"] else "flat"])

    with serving(owner, image_encoder="pixels", batch_size=4) as served:
        status = served.trained_on(0)
        first_access_token = served.backend.api.authorization()
        assert "ML_BLOCK_LOCAL_IP" in status["connection"]["why_not"]
        assert [problem["task"] for problem in status["problems"]] == [broken]
        assert not owner.api.request("GET", "ml/", project=owner.id)
        for done in (4, 8):
            order = [one["task"] for one in owner.queue()[:4]]
            assert [task["id"] for task in owner.label(4, answer)] == order
            served.trained_on(done)

        stock_studio.stop()
        until(lambda: (served.status()["last_error"] or {}).get("ongoing"))
        assert "does not answer" in served.status()["last_error"]["message"]
        stock_studio.start()
        stock_studio.wait()

        tasks = owner.label(4, answer)
        assert all(task["predictions"][0]["result"] in ([], answer(task["data"])) for task in tasks)
        upload("up-new.jpg", stripes(True, 99, "JPEG"))
        status = served.when(
            lambda status: (status["tasks"]["encoded"], status["tasks"]["trained_on"]) == (51, 12)
        )
        assert not status["last_error"]["ongoing"]
        assert served.backend.api.authorization() != first_access_token
        assert served.http.get(f"/thumbnail/{tasks[0]['id']}").headers["content-type"] == "image/jpeg"
