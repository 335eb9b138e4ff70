"""Each kind of input and control, through to pre-labels that a real Label Studio accepts."""

import json

import numpy as np
import pytest

from tests.label_studio.harness import serving
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, TOPICS, choices, labelled, result, texts, topic

TABLE_TAG = '<Table name="text" value="$row"/>'
TAXONOMY = """<Taxonomy name="topic" toName="text">
  <Choice value="Leisure" alias="fun"><Choice value="food"/><Choice value="sport"/></Choice>
  <Choice value="Work"><Choice value="money"/></Choice></Taxonomy>"""
ALIASES = "".join(f'<Choice value="All about {name}" alias="{name}"/>' for name in TOPICS)
OWN_MODELS = """
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

words = make_pipeline(CountVectorizer(), LinearSVC())
neighbours = KNeighborsClassifier(8)

def forest():
    return RandomForestClassifier(30, random_state=0)
"""


def rows(count):
    rng = np.random.default_rng(0)
    return [
        {"row": {"size": size, "note": None if size > 4.5 else "ok", "shop": str(rng.choice(["a", "b"]))}}
        for size in rng.uniform(1, 5, count).round(2).tolist()
    ]


def prelabels(owner, tasks):
    data = dict(zip(owner.tasks, tasks, strict=True))
    return [(one["result"], data[one["task"]]) for one in owner.queue() if one["result"]]


def with_vectors(task):
    return task | {
        "vector": json.dumps([float(task["truth"] == name) + len(task["text"]) / 900 for name in TOPICS])
    }


KINDS = {
    "aliases, html": (
        f'<HyperText name="text" value="$page"/><Choices name="topic" toName="text">{ALIASES}</Choices>',
        [task | {"page": f"<style>p {{}}</style><p>{task['text']}</p>"} for task in texts(100)],
        topic,
        {},
    ),
    "subject and body, several controls": (
        f'<Header value="Re: $subject"/><Text name="text" value="$body"/>{choices(TOPICS)}'
        + choices(["yes", "no"], name="urgent"),
        [
            {"subject": task["text"] * (at % 2), "body": task["text"] * (1 - at % 2), "truth": task["truth"]}
            for at, task in enumerate(texts(100))
        ],
        topic,
        {"control": "topic"},
    ),
    "multiple choices": (
        TEXT_TAG + choices([*TOPICS, "leisure"], 'choice="multiple"'),
        texts(100),
        lambda data: result("choices", sorted([data["truth"]] + ["leisure"] * (data["truth"] != "money"))),
        {},
    ),
    "taxonomy": (
        TEXT_TAG + TAXONOMY,
        texts(100),
        lambda data: result("taxonomy", [["Work" if data["truth"] == "money" else "fun", data["truth"]]]),
        {},
    ),
    "rating, table": (
        TABLE_TAG + '<Rating name="topic" toName="text"/>',
        rows(100),
        lambda data: result("rating", 1 if data["row"]["shop"] == "a" else 4),
        {},
    ),
    "embedding": (
        '<Audio name="text" value="$text"/>' + choices(TOPICS),
        [with_vectors(task) for task in texts(100)],
        topic,
        {"embedding": "vector"},
    ),
    "own pipeline": (TEXT_TAG + choices(TOPICS), texts(100), topic, {"pipeline": "own_models:words"}),
    "own model": (TEXT_TAG + choices(TOPICS), texts(100), topic, {"model": "own_models:forest"}),
}


@pytest.fixture
def own_models(tmp_path):
    (tmp_path / "own_models.py").write_text(OWN_MODELS)
    return str(tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_prelabels_are_accepted_and_right(kind, project, own_models):
    tags, tasks, answer, options = KINDS[kind]
    owner = project(f"<View>{tags}</View>", labelled(tasks[:50], answer) + tasks[50:])
    with serving(owner, import_from=own_models, **options) as served:
        status = served.trained_on(50)
    assert status["last_error"] is None and not status["problems"]
    assert len(status["notices"]) == ("control" in options)  # which names the other control
    right = [prelabel == answer(data) for prelabel, data in prelabels(owner, tasks)]
    assert len(right) > 30 and np.mean(right) > 0.9


def test_table_project_learns_a_number_over_three_rounds(project):
    tasks = rows(150)
    owner = project(f'<View>{TABLE_TAG}<Number name="topic" toName="text" min="0"/></View>', tasks)
    with serving(owner) as served:
        assert served.trained_on(0)["project"]["fields"]["row.size"] == "number"
        for done in (6, 12, 18):
            order = [one["task"] for one in owner.queue()[:6]]
            answered = owner.label(6, lambda data: result("number", 10 * data["row"]["size"]))
            assert [task["id"] for task in answered] == order
            served.trained_on(done)
    errors = [one[0]["value"]["number"] - 10 * data["row"]["size"] for one, data in prelabels(owner, tasks)]
    assert np.abs(errors).mean() < 2


def test_text_by_url_needs_leave_for_a_private_address(project, website):
    tasks = texts(60)
    for at, task in enumerate(tasks):
        website.pages[f"/{at}"], task["text"] = task["text"].encode(), f"{website.url}/{at}"
    config = TEXT_CONFIG.replace('"$text"', '"$text" valueType="url"')
    owner = project(config, labelled(tasks[:30]) + tasks[30:])
    with serving(owner) as served:
        status = served.when(lambda status: status["tasks"]["unusable"] == 60)
    assert "--allow-private-urls" in status["problems"][0]["reason"] and not website.requests
    with serving(owner, allow_private_urls=True) as served:
        served.trained_on(30)
    assert np.mean([prelabel == topic(data) for prelabel, data in prelabels(owner, tasks)]) > 0.9
    assert len(website.requests) == 60
    assert not any("Authorization" in headers for _, headers in website.requests)


def test_ground_truth_is_the_validation_set_only_on_request(project):
    tasks = labelled(texts(12)) + labelled(texts(9, seed=1), ground_truth=True) + texts(60, seed=2)
    owner = project(TEXT_CONFIG, tasks)
    with serving(owner) as served:
        assert served.trained_on(21)["rounds"][-1]["validated_on"] == 0
    with serving(owner, validate_on_ground_truth=True) as served:
        status = served.trained_on(12)
        assert status["rounds"][-1]["validated_on"] == 9 and status["last_error"] is None


def test_a_model_that_needs_more_labels_still_gets_a_queue_and_says_why(project, own_models):
    owner = project(TEXT_CONFIG, labelled(texts(4)) + texts(80, seed=1))
    with serving(owner, import_from=own_models, model="own_models:neighbours") as served:
        assert "n_neighbors" in served.trained_on(0)["last_error"]["message"]
        owner.label(6, topic)
        served.trained_on(10)
