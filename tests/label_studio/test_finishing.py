"""A project that finishes by itself, whatever happens to it on the way."""

import json

import pytest

from influsub_al.errors import InputError
from tests.label_studio.harness import serving, serving_until_killed
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, TOPICS, choices, labelled, result, texts, topic


def work_until(owner, served, condition, size=20, but=()):
    """Answers batch after batch from the head of the queue. Returns the status that meets the condition."""
    while not condition(status := served.caught_up(owner)):
        assert status["finish"]["phase"] != "finished"
        answered = owner.answered()
        waiting = [
            one["task"] for one in owner.queue() if one["task"] not in answered and one["task"] not in but
        ]
        if not waiting:
            served.new_round()
        for task in waiting[:size]:
            owner.submit({"id": task}, topic(owner.data[task]))
    return status


def phase_is(phase):
    return lambda status: status["finish"]["phase"] == phase


def sources(rows, source):
    return {task for task, row in rows.items() if row["source"] == source}


def test_the_defaults_finish_across_kill_9_and_dodged_draws_and_write_back(project, tmp_path):
    owner = project(TEXT_CONFIG, labelled(texts(20)) + texts(900, seed=1))
    with serving_until_killed(owner, tmp_path) as served:
        with pytest.raises(InputError, match="No label is accepted yet"):
            served.trained_on(20) and owner.run("export", "--write-back")
        status = work_until(owner, served, phase_is("checking"))
        forecast = status["finish"]["forecast"]
        assert 0 < forecast["low"] <= forecast["needed"] <= forecast["high"] < status["finish"]["open"]
        draws = [one["task"] for one in status["next"] if one["reason"] == "check"]
        assert {one["task"] for one in owner.queue() if not one["result"]} >= set(draws)

    skipped, postponed, deleted, mistaken = draws[:4]
    owner.skip({"id": skipped})
    owner.postpone({"id": postponed})
    owner.api.request("DELETE", f"tasks/{deleted}/")
    other = next(name for name in TOPICS if name != owner.data[mistaken]["truth"])
    mistake = owner.submit({"id": mistaken}, result("choices", [other]))

    with serving_until_killed(owner, tmp_path) as served:
        status = served.caught_up(owner)
        assert status["finish"]["phase"] == "checking" and status["next"][0]["task"] == postponed
        owner.api.request("PATCH", f"annotations/{mistake['id']}/", {"result": topic(owner.data[mistaken])})
        status = work_until(owner, served, lambda status: status["finish"]["accepted"], but=[postponed])
        finish = status["finish"]
        assert finish["phase"] == "finished" and finish["reports"][0]["skipped"] >= 2
        assert finish["accepted"] > 300 and finish["by_people"] + finish["accepted"] + 1 == 919
        assert finish["text"].endswith("accepted, at least 95% right with 90% certainty")
        assert "Finished: " in served.output()

    rows, _ = owner.export(tmp_path)
    accepted = sources(rows, "accepted")
    assert len(accepted) == finish["accepted"] and sources(rows, "guess") == {skipped}
    assert sum(rows[task]["label"] == rows[task]["truth"] for task in accepted) >= 0.95 * len(accepted)

    annotations, version = owner.annotations(), owner.version()
    for _ in range(2):
        assert "version influsub-accepted-1" in owner.run("export", "--write-back")
    written = [one for one in owner.predictions() if "accepted" in one["model_version"]]
    assert sorted((one["task"], one["result"], one["score"]) for one in written) == [
        (task, result("choices", [rows[task]["label"]]), pytest.approx(rows[task]["confidence"]))
        for task in sorted(accepted)
    ]
    assert (owner.annotations(), owner.version()) == (annotations, version)


def test_corrections_new_tasks_edits_and_a_new_class_reopen_just_what_they_must(project, tmp_path):
    owner = project(TEXT_CONFIG, labelled(texts(20)) + texts(300, seed=1))
    with serving(owner, precision=0.8, batch_size=20) as served:
        before = owner.answered()
        work_until(owner, served, phase_is("finished"))
        accepted = sources(owner.export(tmp_path)[0], "accepted")
        assert len(accepted) > 150 and not accepted & before

        edited = min(accepted)
        owner.data[edited] = {"text": "about the bank loan", "truth": "money"}
        owner.api.request("PATCH", f"tasks/{edited}/", {"data": owner.data[edited]})
        added = owner.add(texts(5, seed=2))
        status = served.when(lambda status: status["finish"]["open"] == status["tasks"]["queued"] == 6)
        assert status["finish"]["accepted"] == len(accepted) - 1
        assert {one["task"] for one in owner.queue()} == {edited, *added}
        work_until(owner, served, phase_is("finished"))

        drawn = served.backend.loop.project.labeller.standing.accepting[0].check
        corrected = []
        for task in drawn.keys[drawn.drawn[:12]].tolist():
            other = next(name for name in TOPICS if name != owner.data[task]["truth"])
            corrected += [(one["id"], one["result"]) for one in owner.open(task)["annotations"]]
            owner.api.request(
                "PATCH", f"annotations/{corrected[-1][0]}/", {"result": result("choices", [other])}
            )
        assert served.when(lambda status: not status["finish"]["accepted"])["tasks"]["queued"] > 20
        assert not sources(owner.export(tmp_path)[0], "accepted")
        for annotation, right in corrected:
            owner.api.request("PATCH", f"annotations/{annotation}/", {"result": right})
        work_until(owner, served, phase_is("finished"))

        owner.api.change_settings(label_config=f"<View>{TEXT_TAG}{choices([*TOPICS, 'travel'])}</View>")
        status = served.when(lambda status: status["rounds"][-1]["reason"] == "labelling config changed")
        assert not status["finish"]["accepted"] and status["tasks"]["queued"] > 20
        assert "answers on offer have changed" in json.dumps(status["notices"])
