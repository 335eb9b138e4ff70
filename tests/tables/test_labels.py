import json

import numpy as np
import pytest

from influsub_al.errors import InputError
from influsub_al.tables import labelled_examples


def labels_file(labels):
    return "x,label\n" + "".join(f'{i},"{label}"\n' for i, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "expected", "positions"),
    [
        (["cat", "", "Cat.", "NA", "dog", "cat"], ["cat", "cat", "dog", "cat"], [0, 2, 4, 5]),
        (["EU", "NA", "SA"], ["EU", "NA", "SA"], [0, 1, 2]),
        (["a", "A", "none"], ["a", "A", "none"], [0, 1, 2]),
        (["1.0", "", "0", "1"], [1, 0, 1], [0, 2, 3]),
    ],
)
def test_labels_have_one_spelling_and_empty_ones_are_left_out(labels, expected, positions, read):
    examples = labelled_examples(read(labels_file(labels)), "LABEL")
    assert (examples.labels.tolist(), examples.positions.tolist()) == (expected, positions)
    assert examples.features["x"].tolist() == positions


@pytest.mark.parametrize(
    ("labels", "target"),
    [
        (np.arange(300) % 3, "class"),
        (np.arange(300) % 50, "class"),
        (np.arange(300) % 3 / 2, "number"),
        (np.random.default_rng(0).poisson(30, 300), "number"),
    ],
)
def test_numeric_labels_are_classes_or_numbers(labels, target, read):
    table = read(labels_file(labels))
    assert labelled_examples(table, "label").target == target
    assert labelled_examples(table, "label", "number").labels.dtype == float


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (labels_file(["a", "a", ""]), "At least 2 are needed"),
        (labels_file(f"text {i} here" for i in range(50)), "too many to be classes"),
        ("x,label\n1,a\n1,b\n", "nothing to learn from"),
    ],
)
def test_useless_labels_are_refused(content, message, read):
    with pytest.raises(InputError, match=message):
        labelled_examples(read(content), "label")


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["CO", "Co", "Fe"],
        ["AAA", "Aaa", "BBB"],
        ["none", "1", "2"],
        ["unknown", "?", "0", "1"],
        ["1.1", "1.10", "1.2"],
        ["01", "1", "2"],
        ["<5", "5", ">5"],
        ["+", "-", "0"],
        ["Food, drink", "Travel", "Home|Garden"],
    ],
)
@pytest.mark.parametrize("options", [{}, {"label": "label"}])
def test_labels_that_differ_stay_apart(labels, options, read):
    examples = labelled_examples(read(labels_file(labels * 4), **options), "label")
    assert (examples.target, examples.labels.tolist()) == ("class", labels * 4)


def test_every_merge_and_drop_is_counted(read):
    labels = ["yes", "yes", "yes", "Yes", "Yes", "no", "NULL", ""]
    assert labelled_examples(read(labels_file(labels)), "label").notes == [
        "Read 'x' as numbers.",
        "Took 'Yes' as 'yes' in 2 rows.",
        "Took 'NULL' as no label in 1 row.",
        "Left out 2 of 8 rows: they have no label.",
    ]
    notes = labelled_examples(read(labels_file(["1.5", "n/a", "2.5"])), "label").notes
    assert "Took 'n/a' as no label in 1 row." in notes


SETS = [["a", "b"], ["b", "a"], ["a"], ["c"], []]


@pytest.mark.parametrize(
    "spell",
    [
        list,
        json.dumps,
        repr,
        lambda names: str(np.array(names)),
        lambda names: {"choices": names},
        lambda names: json.dumps({"choices": names}) if len(names) != 1 else names[0],
        "|".join,
        ", ".join,
    ],
)
def test_a_set_of_labels_in_any_order_and_spelling(spell, read):
    rows = [{"x": at, "label": spell(names)} for at, names in enumerate(SETS)]
    examples = labelled_examples(read(json.dumps(rows), "a.json"), "label")
    expected = [("a", "b"), ("a", "b"), ("a",), ("c",), ()]
    assert (examples.target, examples.labels.tolist()) == ("set", expected[: 5 if spell([]) != "" else 4])


def test_lists_of_one_are_classes(read):
    assert labelled_examples(read(labels_file(["['a']", "['b']"])), "label").labels.tolist() == ["a", "b"]


def annotation(*choices, **more):
    result = {"from_name": "topic", "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}
    return {"result": [result] * bool(choices), "lead_time": 3.5} | more


def exported(*annotations):
    tasks = [
        {"id": at, "data": {"text": f"note {at} here"}, "annotations": some, "predictions": [annotation("z")]}
        for at, some in enumerate(annotations)
    ]
    return json.dumps(tasks)


@pytest.mark.parametrize("name", ["topic", "label"])
def test_the_annotations_of_a_label_studio_export_are_its_labels(name, read):
    a, b = annotation("a"), annotation("b")
    tasks = exported(
        [a], [], [a, b, b], [a, b], [annotation(was_cancelled=True), b], [b, b, a | {"ground_truth": True}]
    )
    examples = labelled_examples(read(tasks, "export.json", label=name), name)
    assert (examples.labels.tolist(), examples.positions.tolist()) == (["a", "b", "b", "a"], [0, 2, 4, 5])
    assert list(examples.features) == ["text"]
    assert "commonest answer for 1 task, and no label for 1 tie" in examples.notes[1]


def test_nothing_ticked_is_an_answer_where_several_may_be(read):
    tasks = exported([annotation("b", "a")], [annotation()], [])
    assert labelled_examples(read(tasks, "export.json"), "topic").labels.tolist() == [("a", "b"), ()]


def test_other_questions_are_no_features_and_spans_are_no_classes(read):
    span = {"from_name": "who", "type": "labels", "value": {"start": 0, "end": 4, "labels": ["PER"]}}
    why = {"from_name": "why", "type": "textarea", "value": {"text": ["it says so"]}}
    table = read(exported([{"result": [*annotation("a")["result"], span, why]}], [annotation("b")]), "a.json")
    assert list(labelled_examples(table, "topic").features) == ["text"]
    with pytest.raises(InputError, match="'who' holds spans"):
        labelled_examples(table, "who")
