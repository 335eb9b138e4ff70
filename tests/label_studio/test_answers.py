"""What people and other models have said stays what they said, from Label Studio to the export."""

import numpy as np
import pytest

from influsub_al.errors import InputError
from influsub_al.label_studio import controls, versions
from influsub_al.labelling.state import State
from influsub_al.server.options import Options
from influsub_al.server.project import Project
from tests.label_studio.harness import gaps, serving
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, TOPICS, choices, labelled, result, texts, topic

GATE = choices(["yes", "no"], name="gate")
IF_YES = 'visibleWhen="choice-selected" whenTagName="gate" whenChoiceValue="yes"'


def gated(kind, values):
    def answer(data):
        gate = result("choices", ["no" if data["truth"] == "food" else "yes"], name="gate")
        return gate + (result(kind, values[data["truth"]]) if data["truth"] != "food" else [])

    return answer


# In each, nothing applies to texts on food.
NONE_APPLY = {
    "several choices": (
        choices(["sport", "money"], 'choice="multiple"'),
        lambda data: [] if data["truth"] == "food" else topic(data),
        {"food": [], "sport": ["sport"], "money": ["money"]},
    ),
    "conditional choice": (
        GATE + choices(["sport", "money"], IF_YES),
        gated("choices", {"sport": ["sport"], "money": ["money"]}),
        {"food": None, "sport": "sport", "money": "money"},
    ),
    "conditional number": (
        f'{GATE}<View {IF_YES}><Number name="topic" toName="text" step="5"/></View>',
        gated("number", {"sport": 0, "money": 5}),
        {"food": None, "sport": 0, "money": 5},
    ),
}


@pytest.mark.parametrize("case", NONE_APPLY)
def test_none_apply_is_an_answer_in_training_prelabels_audit_and_export(case, project, tmp_path):
    tags, answer, plain = NONE_APPLY[case]
    owner = project(f"<View>{TEXT_TAG}{tags}</View>", labelled(texts(60), answer) + texts(150, seed=1))
    with serving(owner, control="topic", epsilon=0, batch_size=50) as served:
        status = served.trained_on(60)
    assert not status["left_out"] and status["last_error"] is None
    ours = {
        task: [one for one in answer(data) if one["from_name"] == "topic"]
        for task, data in owner.data.items()
    }
    assert np.mean([one["result"] == ours[one["task"]] for one in owner.queue()]) > 0.9
    owner.run("audit", "--precision", 0.7, "--size", 20)
    for one in owner.queue()[:20]:
        owner.submit({"id": one["task"]}, answer(owner.data[one["task"]]))
    rows, output = owner.export(tmp_path)
    assert "80 labelled by people, 130 accepted" in output
    assert all(row["label"] == plain[row["truth"]] for row in rows.values() if row["source"] == "human")
    clean = [row["label"] for row in rows.values() if row["source"] == "accepted" and row["truth"] == "food"]
    assert len(clean) > 30 and clean.count(plain["food"]) > 0.95 * len(clean)
    if GATE in tags:
        assert "still lacks: gate" in status["notices"][0] and "still lacks: gate" in output
        assert '"lacks": ["gate"]' in owner.run("audit", "--json")
        assert all(row["lacks"] == (None if row["source"] == "human" else ["gate"]) for row in rows.values())


def test_answers_that_the_config_does_not_offer_are_learnt_or_exported_as_they_are(
    project, team, tmp_path, caplog
):
    options = '<Choice value="food"/><Choice value="sport"/><Choice value="All on money" alias="money"/>'
    config = f'<View>{TEXT_TAG}<Choices name="topic" toName="text">{options}</Choices></View>'
    words = ["tennis", "tax", *["bread and soup"] * 5, "team"]
    owner = project(
        config, labelled(texts(20)) + [{"text": f"about {word}"} for word in words] + texts(40, seed=1)
    )
    case, value, unknown, two, orphan, empty, skipped, disputed = owner.tasks[20:28]
    given = {
        case: result("choices", ["SPORT"]),
        value: result("choices", ["All on money"]),
        unknown: result("choices", ["travel"]),
        two: result("choices", ["sport", "money"]),
        orphan: result("choices", ["old"], name="category"),
        empty: [],
    }
    for task, answer in given.items():
        owner.submit({"id": task}, answer)
    owner.skip({"id": skipped})
    for person, name in zip(team(owner), ["sport", "sport", "money"], strict=True):
        person.submit({"id": disputed}, result("choices", [name]))
    with serving(owner) as served:
        status = served.trained_on(23)
    assert gaps(status) == {
        controls.RESPELLED: [case, value],
        controls.UNREADABLE: [unknown, two],
        controls.ORPHANED: [orphan],
        controls.EMPTY.note: [empty],
        controls.SKIPPED.note: [skipped],
        controls.DISPUTED: [disputed],
    }
    rows, output = owner.export(tmp_path)
    assert [(rows[task]["label"], rows[task]["source"]) for task in owner.tasks[20:28]] == [
        *((label, "human") for label in ("sport", "money", "travel", ["sport", "money"], ["old"])),
        ("food", "guess"),
        ("food", "guess"),
        ("sport", "human"),
    ]
    for cause, tasks in gaps(status).items():
        line = f"{len(tasks)} task(s) {cause} (see {owner.api.link(tasks[0])}"
        assert line in output and line in caplog.text


def test_a_label_that_annotators_add_to_a_taxonomy_is_learnt(project, tmp_path):
    taxonomy = '<Choice value="Fun"><Choice value="food"/><Choice value="sport"/></Choice>'
    config = f'<View>{TEXT_TAG}<Taxonomy name="topic" toName="text">{taxonomy}</Taxonomy></View>'

    def answer(data):
        return result("taxonomy", [["Fun", data["truth"]]])

    owner = project(config, labelled(texts(30), answer) + texts(60, seed=1))
    with serving(owner, epsilon=0) as served:
        added = gaps(served.trained_on(30))[controls.ADDED]
    assert added == [task for task in owner.tasks[:30] if owner.data[task]["truth"] == "money"]
    assert np.mean([one["result"] == answer(owner.data[one["task"]]) for one in owner.queue()]) > 0.9
    assert (
        np.mean([row["label"] == f"Fun > {row['truth']}" for row in owner.export(tmp_path)[0].values()])
        > 0.95
    )


def test_an_answer_is_found_where_label_studio_has_miscounted_it(project, tmp_path):
    owner = project(TEXT_CONFIG, labelled(texts(3)))
    owner.api.request("PATCH", f"tasks/{owner.tasks[0]}/", {"total_annotations": 0})
    assert [task["total_annotations"] for task in owner.api.tasks("id,total_annotations")] == [0, 1, 1]
    assert "3 labelled by people" in owner.export(tmp_path)[1]


def test_options_that_differ_from_task_to_task_are_refused_before_anything_is_changed(project):
    owner = project(f"<View>{TEXT_TAG}{choices(['$a', '$b'])}</View>", [{"text": "t", "a": "x", "b": "y"}])
    before = owner.settings()
    with pytest.raises(InputError, match=r'<Choice value="\$a"> differs'):
        owner.run("serve", "--port", 0)
    assert owner.settings() == before


def test_the_projects_own_predictions_are_the_start_until_the_labels_speak_against_them(project):
    spans = '<Labels name="span" toName="text"><Label value="Word"/></Labels>'
    span = result("labels", ["Word"], name="span")
    span[0]["value"] |= {"start": 0, "end": 5, "text": "about"}
    theirs = result("choices", ["food"])  # for every task, so mostly wrong
    predictions = [{"result": span + theirs, "model_version": "llm"}]
    tasks = [{"data": data, "predictions": predictions} for data in texts(120, seed=1)]
    owner = project(f"<View>{TEXT_TAG}{spans}{choices(TOPICS)}</View>", labelled(texts(30)) + tasks)

    def shown(served):
        picks = served.backend.loop.project.labeller.picks
        return [
            (pick.reason, one["task"], one["result"]) for pick, one in zip(picks, owner.queue(), strict=True)
        ]

    with serving(owner, epsilon=0.4, batch_size=12) as served:
        assert "still lacks: span" in served.trained_on(30)["notices"][0]
        before = shown(served)
        assert {reason for reason, *_ in before} == {"random", "influence"}
        assert all((items == span) == (reason == "random") for reason, _, items in before)
        assert sum(items == theirs + span for *_, items in before) > 0.8 * sum(
            one[2] != span for one in before
        )
        assert "120 guesses are trusted" in served.status()["prior_notes"][0]
        for task in [task for reason, task, _ in before if reason == "random"][:12]:
            owner.submit({"id": task}, topic(owner.data[task]))
        assert served.trained_on(42)["priors"][0]["random"]["count"] == 12
        for reason, task, items in shown(served):
            assert items == (span if reason == "random" else topic(owner.data[task]) + span)
    owner.run("detach")
    assert [one["result"] for one in owner.next()["predictions"]] == [span + theirs]


def test_guesses_come_from_a_field_or_from_predictions_that_arrive_late(project):
    tasks = [data | {"llm": {"says": data["truth"].upper(), "sure": at}} for at, data in enumerate(texts(60))]
    owner = project(TEXT_CONFIG, tasks)
    with serving(owner, guess="llm.says", guess_confidence="llm.sure", epsilon=0.3) as served:
        assert served.trained_on(0)["priors"][0]["respelled"] == 60
        picks = served.backend.loop.project.labeller.picks
        for pick, one in zip(picks, owner.queue(), strict=True):
            assert one["result"] == ([] if pick.is_test else topic(owner.data[one["task"]]))
    with serving(owner) as served:
        assert not served.trained_on(0)["priors"]
        for task in owner.tasks[:3]:
            owner.api.request(
                "POST", "predictions/", {"task": task, "result": topic(owner.data[task]), "score": 0.9}
            )
        status = served.when(lambda status: status["priors"] and status["priors"][0]["rows"] == 3)
        assert status["tasks"]["labelled"] == 0
    for field, message in (("gpt", "No task has a guess"), ("text", "config shows 'text'")):
        with pytest.raises(InputError, match=message):
            Project(owner.api, Options(guess=field, text_encoder="tfidf"), State(), lambda *_: None)


def test_annotations_created_from_our_predictions_are_no_human_labels(project, tmp_path, monkeypatch):
    owner = project(TEXT_CONFIG, labelled(texts(20)) + texts(80, seed=1))
    with serving(owner, epsilon=0) as served:
        served.trained_on(20)
        (agreed,) = owner.label(1, topic)
        copied = [one["task"] for one in owner.queue()[1:6]]
        owner.action("predictions_to_annotations", copied)
        confirmed = owner.open(copied.pop())["annotations"][0]
        owner.api.request("PATCH", f"annotations/{confirmed['id']}/", {"result": confirmed["result"]})
        status = served.when(lambda status: status["tasks"]["labelled"] == 22)
        assert gaps(status) == {controls.COPIED: sorted(copied)}
        served.new_round()
    monkeypatch.setattr(versions, "KEEP_SECONDS", -1)
    assert "1 version(s) stay" in owner.run("detach", "--now")
    rows, output = owner.export(tmp_path)
    assert [rows[task]["source"] for task in (agreed["id"], confirmed["task"], *copied)] == ["human"] * 2 + [
        "guess"
    ] * 4
    assert f"4 task(s) {controls.COPIED}" in output
