import itertools
from pathlib import Path

import pytest

from influsub_al.errors import InputError
from influsub_al.label_studio.config import read_config
from influsub_al.label_studio.encoding import RowEncoder, visible_text
from influsub_al.label_studio.labels import settle
from influsub_al.server.options import Options
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, choices, result

EXAMPLES = sorted((Path(__file__).parents[2] / "integrations" / "label_studio" / "configs").glob("*.xml"))
YES_NO = choices(["yes", "no"])


def config(tags, **options):
    return read_config(f"<View>{tags}</View>", Options(**options))


@pytest.mark.parametrize(
    ("tags", "options", "message"),
    [
        (TEXT_TAG + '<Labels name="ner" toName="text"><Label value="X"/></Labels>', {}, "<Labels.*Supported"),
        (TEXT_TAG + choices(["a"], 'perRegion="true"'), {}, "perRegion"),
        (TEXT_TAG + '<Choices name="c" toName="text" value="$options"/>', {}, "not listed"),
        ('<Audio name="text" value="$audio"/>' + YES_NO, {}, "<Audio.*Supported.*--embedding"),
        ('<Image name="text" valueList="$pages"/>' + YES_NO, {}, "<Image.*single Image"),
        (TEXT_TAG + YES_NO + '<Rating name="stars" toName="text"/>', {}, "--control: topic, stars"),
        (TEXT_TAG + YES_NO, {"control": "nope"}, "no control called 'nope'.*topic"),
        (TEXT_TAG + YES_NO, {"fields": ["nope"]}, "no field called 'nope'"),
        ("", {}, "no label yet"),
        ("<Text", {}, "cannot be read"),
    ],
)
def test_what_cannot_be_learned_is_refused_by_name(tags, options, message):
    with pytest.raises(InputError, match=message):
        config(tags, **options)


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 0}, {"epsilon": float("nan")}, {"poll": 0}, {"model": "json"}, {"model": "math:pi"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        Options(**options).own_estimator()


def test_every_shown_field_is_read_and_nothing_else():
    tags = (
        '<Header value="From $meta.names[1]."/><Table name="t" value="$row"/>'
        '<Paragraphs name="text" value="$chat"/>'
        f'<TextArea name="comment" toName="text" value="$draft"/>{YES_NO}'
    )
    data = {
        "meta": {"names": ["a", "b"]},
        "row": '{"x": 1, "in": {"y": "z"}}',
        "chat": [{"author": "A", "text": "hi"}, {"author": "B", "text": "ho"}],
        "draft": "no",
    }
    assert config(tags).row(data) == {"meta.names[1]": "b", "row.x": 1, "row.in.y": "z", "chat": "hi\nho"}
    assert config(tags, fields=["chat"]).row(data) == {"chat": "hi\nho"}


def test_an_odd_embedding_spoils_only_its_own_task():
    parsed = config(TEXT_TAG + YES_NO, embedding="v")
    rows = [parsed.row({"v": value}) for value in ([1, 2], "[3, 4]", [5], ["x", 1], None, [1, float("inf")])]
    outcomes = RowEncoder(parsed, Options(), rows).encode(rows, None, None)
    assert [list(outcome["v"]) for outcome in outcomes[:2]] == [[1, 2], [3, 4]]
    assert (
        outcomes[2:]
        == ["v: it has 1 numbers where the others have 2"] + ["v: it is not a list of numbers"] * 3
    )


def test_html_gives_its_visible_text():
    page = "<style>p{}</style><p>Fish &amp; <b>ch</b>ips</p><p>now</p><![if x]><script>run()</script>"
    assert visible_text(page) == "Fish & chips now"


def test_the_example_configs_are_served_and_valid(project):
    assert len(EXAMPLES) >= 4
    for example in EXAMPLES:
        assert read_config(project(example.read_text(), []).settings()["label_config"], Options()).fields


def annotations(*votes):
    """Each vote is (who, result, flags...), oldest first."""
    return [
        {"id": at, "updated_at": f"2025-01-0{at + 1}", "completed_by": who, "result": answer}
        | {flag: flag in flags for flag in ("was_cancelled", "ground_truth")}
        for at, (who, answer, *flags) in enumerate(votes)
    ]


FOOD, SPORT = result("choices", ["food"]), result("choices", ["sport"])


@pytest.mark.parametrize(
    ("votes", "label"),
    [
        ([(1, FOOD), (2, FOOD), (3, SPORT)], "food"),
        ([(1, FOOD), (2, SPORT)], "sport"),
        ([(1, FOOD), (1, FOOD), (2, SPORT)], "sport"),
        ([(1, FOOD, "ground_truth"), (2, SPORT), (3, SPORT)], "food"),
        ([(1, FOOD, "ground_truth"), (1, FOOD, "ground_truth"), (1, SPORT, "ground_truth")], "food"),
        ([(1, FOOD), (2, SPORT, "was_cancelled"), (3, [])], "food"),
        (
            [(1, FOOD, "was_cancelled"), (2, []), (3, result("choices", [])), (4, result("choices", ["x"]))],
            None,
        ),
    ],
)
def test_one_label_per_task_whatever_the_order(votes, label):
    control = read_config(TEXT_CONFIG, Options()).control
    for order in itertools.permutations(annotations(*votes)):
        answer = settle(order, control)
        assert (answer and answer.label[0]) == label


def test_numbers_take_the_median_and_prelabels_fit_the_control():
    control = config(TEXT_TAG + '<Number name="topic" toName="text" min="1" max="9" step="0.5"/>').control
    votes = [(who, result("number", value)) for who, value in enumerate([2, 3, 9])]
    assert settle(annotations(*votes), control).label == 3
    assert [control.nearest(value) for value in (-4, 2.3, 99)] == [1, 2.5, 9]
