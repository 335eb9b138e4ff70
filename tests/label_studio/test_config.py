import itertools
from pathlib import Path

import pytest

from influsub_al.errors import InputError
from influsub_al.features import Featurizer
from influsub_al.features.markup import visible_text
from influsub_al.features.pool import Pool
from influsub_al.label_studio import controls
from influsub_al.label_studio.questions import read_config
from influsub_al.labelling.answers import Answer
from influsub_al.server.options import Options
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, choices, result

EXAMPLES = sorted((Path(__file__).parents[2] / "integrations" / "label_studio" / "configs").glob("*.xml"))
YES_NO = choices(["yes", "no"])


def config(tags, **options):
    return read_config(f"<View>{tags}</View>", **options)


@pytest.mark.parametrize(
    ("tags", "options", "message"),
    [
        (TEXT_TAG + '<Labels name="ner" toName="text"><Label value="X"/></Labels>', {}, "<Labels.*Supported"),
        (TEXT_TAG + choices(["a"], 'perRegion="true"'), {}, "perRegion"),
        (TEXT_TAG + '<Choices name="c" toName="text" value="$options"/>', {}, "not listed"),
        (TEXT_TAG + choices(["$a", "b"]), {}, r'<Choice value="\$a"> differs from task to task'),
        (TEXT_TAG + choices(["Is it $meta.kind?"]), {}, "differs from task to task"),
        (
            TEXT_TAG
            + '<Taxonomy name="t" toName="text"><Choice value="a"><Choice value="$b"/></Choice></Taxonomy>',
            {},
            "<Taxonomy.*differs from task to task",
        ),
        (f'<Repeater on="$rows">{TEXT_TAG}{choices("ab", name="c_{{idx}}")}</Repeater>', {}, "<Repeater>"),
        (
            f'{TEXT_TAG}<Repeater on="$a"><View><Rating name="r" toName="text"/></View></Repeater>',
            {},
            "<Repeater>",
        ),
        ('<Audio name="text" value="$audio"/>' + YES_NO, {}, "<Audio.*Supported.*--embedding"),
        ('<Image name="text" valueList="$pages"/>' + YES_NO, {}, "<Image.*single Image"),
        (TEXT_TAG + YES_NO + '<Rating name="stars" toName="text"/>', {}, "--control: topic, stars"),
        (TEXT_TAG + YES_NO, {"control": "nope"}, "no control called 'nope'.*topic"),
        (TEXT_TAG + YES_NO, {"only": ["nope"]}, "no field called 'nope'"),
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
    assert config(tags, only=["chat"]).row(data) == {"chat": "hi\nho"}


def test_an_odd_embedding_spoils_only_its_own_task():
    parsed = config(TEXT_TAG + YES_NO, embedding="v")
    rows = [parsed.row({"v": value}) for value in ([1, 2], "[3, 4]", [5], ["x", 1], None, [1, float("inf")])]
    pool = Pool(Featurizer("tfidf"), fields=parsed.fields, raw=True)
    pool.update(dict(enumerate(rows)))
    pool.encode_all()
    pool.assemble()
    assert pool.inputs(pool.ready).tolist() == [[1, 2], [3, 4]]
    assert sorted(pool.problems) == [2, 3, 4, 5] and all("v" in cause for cause in pool.problems.values())


def test_a_price_is_an_option_and_a_control_that_is_added_later_is_not_taken_up():
    assert config(TEXT_TAG + choices(["$5", "$10"])).control.kind.classes == ("$5", "$10")
    both = TEXT_TAG + choices("ab", name="added") + YES_NO
    assert config(both, learnt_before="topic").control.name == "topic"
    assert config(both, learnt_before="topic", control="added").control.name == "added"


def test_html_gives_its_visible_text():
    page = "<style>p{}</style><p>Fish &amp; <b>ch</b>ips</p><p>now</p><![if x]><script>run()</script>"
    assert visible_text(page) == "Fish & chips now"


def test_the_example_configs_are_served_and_valid(project):
    assert len(EXAMPLES) >= 4
    for example in EXAMPLES:
        assert read_config(project(example.read_text(), []).settings()["label_config"]).fields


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
    control = read_config(TEXT_CONFIG).control
    for order in itertools.permutations(annotations(*votes)):
        assert control.settle(order).label == (label and (label,))


def test_numbers_take_the_median_and_prelabels_fit_the_control():
    control = config(TEXT_TAG + '<Number name="topic" toName="text" min="1" max="9" step="0.5"/>').control
    votes = [(who, result("number", value)) for who, value in enumerate([2, 3, 9])]
    assert control.settle(annotations(*votes)).label == 3
    assert [control.kind.nearest(value) for value in (-4, 2.3, 99)] == [1, 2.5, 9]


GATE = choices(["yes", "no"], name="gate")
YES, NO = (result("choices", [one], name="gate") for one in ("yes", "no"))
IF_YES = 'visibleWhen="choice-selected" whenTagName="gate" whenChoiceValue="yes"'
SEVERAL = choices(["a", "b"], 'choice="multiple"')


@pytest.mark.parametrize(
    ("tags", "given", "answer"),
    [
        (SEVERAL, [], Answer(())),
        (SEVERAL, result("choices", []), Answer(())),
        (SEVERAL, result("choices", ["b"]) + result("choices", ["a"]), Answer(("a", "b"))),
        (choices(["flag"]), [], Answer(())),
        (choices("ab"), [], controls.EMPTY),
        (choices("ab"), result("choices", "a"), Answer(("a",))),
        (choices("ab"), result("choices", [" A"]), Answer(("a",), controls.RESPELLED)),
        (choices(["Aa", "AA"]), result("choices", ["aa"]), Answer(None, controls.UNREADABLE, "aa")),
        (choices("ab"), result("choices", ["a", "b"]), Answer(None, controls.UNREADABLE, ["a", "b"])),
        (
            choices("ab"),
            result("choices", ["a"]) + result("choices", ["b"]),
            Answer(None, controls.UNREADABLE, ["a", "b"]),
        ),
        (choices("ab"), result("choices", ["a"], name="gone"), Answer(None, controls.ORPHANED, ["a"])),
        (choices("ab", IF_YES), NO, Answer(())),
        (choices("ab", IF_YES), YES, controls.EMPTY),
        (choices("ab", IF_YES.replace("-selected", "-unselected")), YES, Answer(())),
        (choices("ab", IF_YES.replace("-selected", "-unselected")), NO, controls.EMPTY),
        (choices("ab", 'visibleWhen="no-region-selected"'), YES, controls.EMPTY),
        (f'<View {IF_YES}><Rating name="topic" toName="text"/></View>', NO, Answer(())),
        ('<Rating name="topic" toName="text"/>', result("rating", 0), controls.EMPTY),
        ('<Number name="topic" toName="text"/>', result("number", 0), Answer(0.0)),
        (
            '<Number name="topic" toName="text"/>',
            result("number", "1,5"),
            Answer(None, controls.UNREADABLE, "1,5"),
        ),
    ],
)
def test_an_answer_is_read_or_kept_as_it_is_with_its_cause(tags, given, answer):
    assert config(TEXT_TAG + GATE + tags, control="topic").control.read(given) == answer


def test_hints_describe_the_classes():
    options = (
        '<Choice value="Pets" alias="p" hint="Animals at home"><Choice value="Cat" hint="Purrs"/></Choice>'
    )
    xml = f'<View><Text name="t" value="$t"/><Taxonomy name="c" toName="t">{options}</Taxonomy></View>'
    control = read_config(xml).control
    for kind in (control.kind, control.kind_for([("p", "p > Cat")])):
        assert kind.descriptions == {"p": "Animals at home", "p > Cat": "Purrs"}
