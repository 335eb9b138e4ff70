"""The loop, as annotators meet it in a real Label Studio."""

import threading

from influsub_al.server.backend import Listening
from tests.features.test_views import OneWord
from tests.label_studio.harness import Person, serving, until
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, TOPICS, choices, labelled, result, texts, topic


def counts(status):
    return {row["label"]: row["count"] for row in status["classes"]}


def test_text_project_follows_the_queue_and_learns_over_four_rounds(project):
    owner = project(TEXT_CONFIG, [*texts(200), {"text": "  ", "truth": "food"}])
    theirs = {"task": owner.tasks[0], "result": topic(texts(200)[0]), "model_version": "theirs"}
    theirs = owner.api.request("POST", "predictions/", theirs)
    right = []
    with serving(owner, text_encoder="minilm", epsilon=0.3) as served:
        status = served.trained_on(0)
        assert status["connection"]["connected"]
        assert [problem["task"] for problem in status["problems"]] == owner.tasks[-1:]
        named = [(one["result"], topic(owner.data[one["task"]])) for one in owner.queue() if one["result"]]
        assert len(named) > 20 and all(prelabel == truth for prelabel, truth in named)  # from the names alone
        for done in (6, 12, 18, 24):
            version, queue = owner.version(), owner.queue()
            assert [task["task"] for task in status["next"]] == [one["task"] for one in queue[:8]]
            if done > 6:
                reasons = [task["reason"] for task in status["next"]]
                assert [bool(one["result"]) for one in queue[:8]] == [why == "influence" for why in reasons]
            tasks = owner.label(6, topic)
            assert [task["id"] for task in tasks] == [one["task"] for one in queue[:6]]
            shown = [(task["predictions"][0]["result"], topic(task["data"])) for task in tasks]
            right = [prelabel == truth for prelabel, truth in shown if prelabel]
            status = served.trained_on(done)
            assert owner.version() != version
        assert right and all(right)
        assert 0 < status["rounds"][-1]["random"] < status["rounds"][-1]["queued"]
        assert status["trend"]["random_picks"] > 0 and status["trend"]["latest"] is None
        assert any(task["settles"] for task in status["next"])
        assert status["last_error"] is None
    versions = {prediction["model_version"] for prediction in owner.predictions()}
    assert {"theirs", owner.version()} < versions and len(versions) == 1 + status["round"]
    assert owner.api.request("GET", f"predictions/{theirs['id']}/")["updated_at"] == theirs["updated_at"]


def test_near_copies_of_the_most_contested_text_are_served_once(project):
    copies = [{"text": f"about bread goal bank soup team tax {'!' * n}", "truth": "food"} for n in range(30)]
    owner = project(TEXT_CONFIG, [*copies, *labelled(texts(15)), *texts(200, seed=1)])
    with serving(owner, text_encoder="minilm", epsilon=0) as served:
        served.trained_on(15)
        assert sum(one["task"] in owner.tasks[:30] for one in owner.queue()[:6]) == 1


def test_start_training_a_webhook_and_a_lost_webhook_each_bring_a_round(project):
    owner = project(TEXT_CONFIG, texts(100))
    with serving(owner, listening=Listening(port=0, password="sesame"), poll=3600) as served:
        served.trained_on(0)
        owner.label(6, topic)
        served.trained_on(6)
        owner.label(2, topic)
        (connected,) = owner.api.request("GET", "ml/", project=owner.id)
        assert connected["readable_state"] == "Connected"
        owner.api.request("POST", f"ml/{connected['id']}/train")
        assert served.trained_on(8)["rounds"][-1]["reason"] == "training requested"
    with serving(owner) as served:
        served.trained_on(8)
        (hook,) = owner.api.request("GET", "webhooks/", project=owner.id)
        assert hook["url"] == f"{served.backend.url}/webhook"
        owner.api.request("DELETE", f"webhooks/{hook['id']}/")
        owner.label(6, topic)
        served.trained_on(14)


def test_retrieve_predictions_leaves_the_queue_alone(project):
    tasks = texts(90, seed=1)
    owner = project(TEXT_CONFIG, [*tasks, {"text": "", "truth": "food"}, *labelled(texts(30))])
    with serving(owner) as served:
        served.trained_on(30)
        queue = [(one["id"], one["task"]) for one in owner.queue()]
        owner.action("retrieve_tasks_predictions", owner.tasks[:91])
        retrieved = {one["task"]: one for one in owner.predictions() if "-model-" in one["model_version"]}
        assert [retrieved[task]["result"] for task in owner.tasks[:90]] == [topic(data) for data in tasks]
        assert len(retrieved) == 90
        assert [(one["id"], one["task"]) for one in owner.queue()] == queue
        assert [task["id"] for task in owner.label(2, topic)] == [task for _, task in queue[:2]]


def test_skips_empties_edits_deletions_new_tasks_and_config_changes_reach_the_model(studio, project):
    owner = project(TEXT_CONFIG, [])
    colleagues = [Person(studio.url, token, owner.id) for token in studio.colleagues]
    food, sport, money = (result("choices", [name]) for name in TOPICS)
    with serving(owner, batch_size=50) as served:
        assert served.when(lambda _: True)["doing"]["text"] == "Waiting for tasks to be imported"
        ids = owner.add(texts(60))
        first, second, third, fourth, fifth = ({"id": task} for task in ids[:5])
        edited = owner.submit(first, food)
        removed = owner.submit(second, sport)
        owner.submit(third, money, was_cancelled=True)
        owner.submit(fourth, [])
        for person, answer in zip([*colleagues, owner], [sport, sport, money], strict=True):
            person.submit(fifth, answer)
        served.when(lambda status: counts(status) == {"food": 1, "sport": 2, "money": 0})

        owner.api.request("PATCH", f"annotations/{edited['id']}/", {"result": money})
        owner.api.request("DELETE", f"annotations/{removed['id']}/")
        served.when(lambda status: counts(status) == {"food": 0, "sport": 1, "money": 1})
        until(lambda: classes(served) == ["money", "sport"])
        served.trained_on(2)  # a round trains first, and publishes its queue later

        gone = owner.queue()[0]["task"]
        owner.api.request("DELETE", f"tasks/{gone}/")
        owner.add(labelled(texts(4, seed=5)))
        assert served.trained_on(6)["tasks"]["total"] == 63
        owner.action("delete_tasks_annotations", [fifth["id"]])
        owner.api.request("PATCH", f"tasks/{first['id']}/", {"data": {"text": ""}})
        assert served.trained_on(4)["problems"][0]["task"] == first["id"]

        owner.api.change_settings(label_config=f"<View>{TEXT_TAG}{choices([*TOPICS, 'travel'])}</View>")
        owner.submit({"id": next(task for task in ids[10:] if task != gone)}, result("choices", ["travel"]))
        served.when(lambda status: counts(status).get("travel") == 1)
        served.http.post("/train")
        until(lambda: "travel" in classes(served))

        urgent = choices(["yes", "no"], name="urgent")
        owner.api.change_settings(
            label_config=f"<View>{TEXT_TAG}{urgent}{choices([*TOPICS, 'travel'])}</View>"
        )
        status = served.when(lambda status: status["project"]["unlearnt"] == ["urgent"])
        assert status["project"]["control"] == "topic" and counts(status)["travel"] == 1


def classes(served):
    model = served.backend.loop.project.labeller.learner.model
    return list(model.estimator.classes_) if model else []


def test_the_queue_is_up_before_the_slower_encoder_joins(project, monkeypatch):
    may_load = threading.Event()
    monkeypatch.setattr(OneWord, "load", lambda self, **_: self.name == "1" or may_load.wait(60))
    monkeypatch.setattr("influsub_al.features.pool.text_encoders", lambda _: (OneWord("1"), OneWord("2")))
    monkeypatch.setattr("influsub_al.labelling.priors.wordings", lambda _: [])
    owner = project(TEXT_CONFIG, [*labelled(texts(20)), *texts(80, seed=1)])
    with serving(owner) as served:
        encoders = served.trained_on(20)["encoders"]
        assert owner.queue() and encoders["late"] == 100 and not encoders["views"][1]["in_use"]
        may_load.set()
        assert served.when(lambda status: status["encoders"]["views"][1]["share"])["last_error"] is None
