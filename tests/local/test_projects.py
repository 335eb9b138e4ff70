"""Data becomes a project's config and tasks, and finds its tasks again."""

import json
from pathlib import Path

import pandas as pd
import pytest

from influsub_al.errors import InputError
from influsub_al.label_studio.questions import read_config
from influsub_al.local.dataset import from_file, from_folder
from influsub_al.local.matching import tasks_of_rows
from influsub_al.local.placement import Placement, new_config, updated_config
from tests.label_studio.samples import stripes, texts

OLD = Path(__file__).parent / "made_by_0.2.0"
TICKETS = pd.read_csv(OLD / "tickets.csv", dtype=str)


@pytest.fixture
def read(tmp_path):
    def read(table, *classes, name="rows.csv", **options):
        table.to_csv(tmp_path / name, index=False, sep="\t" if name.endswith("tsv") else ",")
        return from_file(tmp_path / name, classes, **options)

    return read


@pytest.fixture(params=["0.2.0", "now"])
def match(request, read):
    """Pairs a later reading of the tickets with the tasks that were first made of them."""
    if request.param == "now":
        first = read(TICKETS)
        config, tasks = new_config(first), list(map(Placement.for_new(first).task, first.rows))
    else:
        old = json.loads((OLD / "project.json").read_text())
        config, tasks = old["label_config"], old["tasks"]
    return lambda later: tasks_of_rows(
        later, Placement.of_project(config, tasks, later), dict(enumerate(tasks))
    )


SAME = {row: row for row in range(40)}


@pytest.mark.parametrize("column", list(TICKETS.columns[:-1]))
@pytest.mark.parametrize("cell", [None, "7"])
def test_an_added_row_is_the_only_new_task_whatever_it_does_to_a_columns_type(match, read, column, cell):
    added = (
        TICKETS[5:6]
        .assign(**{"subject": "card lost", "the text": "something quite new"})
        .assign(**{column: cell})
    )
    try:
        later = read(pd.concat([TICKETS, added]))
    except InputError as error:
        assert "Line 42" in str(error)
    else:
        assert match(later) == SAME


@pytest.mark.parametrize("ignored", ["subject", "the text", "price"])
def test_ignoring_a_column_makes_no_new_task(match, read, ignored):
    assert match(read(TICKETS, ignore=[ignored])) == SAME


def test_sorting_other_columns_and_another_format_make_no_new_task(match, read):
    table = TICKETS.iloc[::-1, ::-1].assign(label=None, extra=1.5).rename(columns={"the text": "body"})
    assert match(read(table, name="rows.tsv")) == {39 - row: row for row in range(1, 39)} | {0: 0, 39: 39}


def test_another_copy_and_a_changed_row_are_new(match, read):
    table = pd.concat([TICKETS, TICKETS[:1]], ignore_index=True)
    table.loc[3, "items"] = "9"
    assert match(read(table)) == {row: row for row in range(40) if row != 3}


def test_the_config_shows_the_columns_and_hides_the_label(read):
    table = (
        pd.DataFrame(texts(80))
        .assign(size=[1.5, 2] * 40)
        .rename(columns={"truth": "Label", "text": "a <text>"})
    )
    dataset = read(table, "a&b", "FOOD")
    config = read_config(new_config(dataset))
    assert list(config.row(Placement.for_new(dataset).task(dataset.rows[3])).values()) == [
        table["a <text>"][3],
        2,
    ]
    assert list(config.control.options) == ["a&b", "FOOD", "money", "sport"]
    assert [name for (name,) in dataset.labels.values()] == list(table.Label.replace("food", "FOOD"))
    assert "Took 'food' as 'FOOD'." in dataset.notes


@pytest.mark.parametrize(
    ("cells", "kind"), [([0.5, 1.25, 7.0], "number"), (['["a","b"]', "[]", '["b"]'], "choices")]
)
def test_the_labels_decide_what_is_asked(read, cells, kind):
    rows = pd.DataFrame(texts(30))[["text"]]
    dataset = read(rows.assign(label=cells * 10))
    assert read_config(new_config(dataset)).control.kind.name == kind
    with pytest.raises(InputError, match="not of the kind"):
        updated_config(new_config(read(rows, "x", "y")), dataset)


def test_a_project_of_numbers_stays_one_when_more_labels_look_like_classes(read):
    rows = pd.DataFrame(texts(40))[["text"]]
    first = read(rows.assign(label=pd.Series([1, 2, 3, 5])))
    more = rows.assign(label=[1, 2, 3, 4, 5] * 8)
    assert (first.kind, read(more).kind, read(more, target=first.target).kind) == (
        "number",
        "choice",
        "number",
    )
    assert read(rows, target="number").kind == "number"


def test_subfolders_of_images_name_the_classes(tmp_path):
    for name in ("up/a b.png", "flat/b.PNG", "new.png", ".hidden/c.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(stripes(True, 0))
    dataset = from_folder(tmp_path)
    assert dataset.labels == {0: ("flat",), 2: ("up",)}
    assert len(dataset.rows) == 3 and dataset.rows[-1]["image"].endswith("/up/a%20b.png")
    assert dataset.notes[0].startswith("Left out 1 of 4 files")
