"""The backend's own HTTP side, and its state folder."""

import json
import sqlite3
from contextlib import closing

import httpx
import pytest
from typer.testing import CliRunner

from influsub_al.cli import app
from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api
from influsub_al.labelling.state import State
from influsub_al.local.work_folder import WorkFolder
from influsub_al.server import routes
from influsub_al.server.backend import Listening
from influsub_al.sheets.batches import batches_folder
from tests.label_studio.harness import serving
from tests.label_studio.samples import TEXT_CONFIG, labelled, texts, topic


def test_the_protocol_and_what_it_refuses(project, website, monkeypatch):
    owner = project(TEXT_CONFIG, labelled(texts(20)) + texts(30))
    with serving(owner) as served:
        served.trained_on(20)
        http = served.http
        assert http.get("/health").json()["status"] == "UP"
        setup = http.post(
            "/setup", json={"project": f"{owner.id}.1", "hostname": website.url, "access_token": "x"}
        )
        assert http.get("/versions").json() == {"versions": [setup.json()["model_version"]]}
        tasks = [{"data": {"text": "about the bank loan"}}, {"data": {}}]
        first, second = http.post("/predict", json={"tasks": tasks}).json()["results"]
        assert first["result"] == topic({"truth": "money"}) and second == []

        forged = {
            "action": "ANNOTATION_CREATED",
            "annotation": {"task": owner.tasks[-1], "result": first["result"]},
        }
        assert (
            http.post("/webhook", json=forged).is_success and http.post("/webhook", content=b"{").is_success
        )
        assert http.post("/train").is_success
        status = served.when(lambda status: status["rounds"][-1]["reason"] == "training requested")
        assert status["tasks"]["labelled"] == 20 and not website.requests
        assert owner.token not in json.dumps(status)

        monkeypatch.setattr(routes, "MAX_BODY_BYTES", 1000)
        refused = [
            http.post("/setup", json={"project": f"{owner.id + 1}.1"}),
            http.post("/predict", json={"tasks": [1]}),
            http.post("/predict", content=b"[nonsense"),
            http.post("/audit", json={"precision": 95}),
            http.post("/audit", json={"precision": "high"}),
            http.post("/audit", json={"cancel": True}),
            http.post("/audit", headers={"Origin": website.url}),
            http.get("/status", headers={"Host": "other.example"}),
            http.get("/thumbnail/1"),
            http.post("/webhook", content=iter([b"x" * 2000])),
        ]
        assert [reply.status_code for reply in refused] == [400, 400, 400, 400, 400, 409, 403, 403, 404, 413]


def test_a_password_guards_every_route(project):
    with pytest.raises(InputError, match="INFLUSUB_PASSWORD"):
        Listening(host="0.0.0.0")
    with serving(project(TEXT_CONFIG, []), listening=Listening(port=0, password="sésame")) as served:
        assert served.http.get("/").is_success
        with httpx.Client(
            base_url=served.backend.url, auth=("influsub", "wrong"), trust_env=False
        ) as stranger:
            replies = [
                stranger.get(path) for path in ("/", "/status", "/health", "/thumbnail/1", "/export.csv")
            ]
            replies += [
                stranger.post(path)
                for path in ("/setup", "/predict", "/webhook", "/train", "/audit", "/dismiss/1")
            ]
        assert {reply.status_code for reply in replies} == {401}


def test_a_wrong_address_or_token_is_named_without_the_token(website):
    website.pages["/api/projects/1/?include=id"] = b"<html>"
    with pytest.raises(InputError, match="does not answer like Label Studio"):
        Api(website.url, "token", 1).settings("id")
    with pytest.raises(InputError, match="must look like"):
        Api("localhost:8080", "token")
    with pytest.raises(InputError, match="LABEL_STUDIO_API_KEY") as error:
        Api(website.url, "sec\nret")
    assert "sec" not in str(error.value)


def test_a_state_of_format_1_opens_and_a_later_one_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite3")) as db:
        db.executescript("""
            CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
            CREATE TABLE encoded (key BLOB PRIMARY KEY, value BLOB NOT NULL);
            CREATE TABLE rounds (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
            CREATE TABLE random_picks (task INTEGER PRIMARY KEY, record TEXT NOT NULL);
            INSERT INTO facts VALUES ('options', '{"batch_size": 5}');
            INSERT INTO encoded VALUES (x'01', x'0203');
            INSERT INTO rounds VALUES (1, '{"number": 1}');
            PRAGMA user_version = 1;
        """)
        with closing(State(tmp_path)) as state:
            assert state.get("options") == {"batch_size": 5} and state.read("rounds") == {1: {"number": 1}}
            assert state.cached([b"\1", b"\2"]) == {b"\1": b"\2\3"}
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99"):
        State(tmp_path)


def test_a_damaged_state_says_what_to_do(tmp_path):
    (tmp_path / "state.sqlite3").write_text("not a database, " * 100)
    with pytest.raises(InputError, match="Move it away"):
        State(tmp_path)


def test_export_of_a_file_never_passes_over_labels_from_a_local_label_studio(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    (file := tmp_path / "tickets.csv").write_text("text\nsoup\n")
    WorkFolder(file).state.mkdir(parents=True)

    def export(*more):
        words = ["export", str(file), "--out", str(tmp_path / "labels.csv"), *more]
        CliRunner().invoke(app, words, catch_exceptions=False)

    with pytest.raises(InputError, match="those of `influsub label`"):
        export("--precision", "0.9")
    batches_folder(file).mkdir()
    with pytest.raises(InputError, match=r"labels both in .*tickets\.csv\.batches and from `influsub label`"):
        export()
