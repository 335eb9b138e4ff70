import random
import shutil
from pathlib import Path

import joblib
import openpyxl
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from influsub_al import Featurizer, Labeller
from influsub_al.cli import app
from influsub_al.errors import InputError
from tests.sheets.annotator import WORDS, fill, load, save, tickets

TRUTH = tickets(120)
START = "--text-encoder tfidf --size 12 --seed 0"
CLASSES = f"--classes {','.join(WORDS)} {START}"


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(path := Path("t.csv"), [{"text": text} for text in TRUTH])
    return path


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def batch(options="", name="t.csv"):
    return Path(run(f"next {name} {options}").stdout.splitlines()[-1])


def human_labels(name="t.csv"):
    run(f"export {name} --out out.jsonl")
    return {row["text"]: row["label"] for row in load(Path("out.jsonl")) if row["source"] == "human"}


def true_labels(texts):
    return {text: TRUTH[text] for text in texts}


@pytest.mark.parametrize("name", ["t.tsv", "t.jsonl", "t.xlsx"])
def test_a_batch_has_the_format_of_the_input(name):
    save(Path(name), [{"text": text, "suggestion": "mine"} for text in TRUTH])
    path = batch(CLASSES, name)
    assert path.suffix == Path(name).suffix
    assert list(load(path)[0]) == ["row_key", "text", "data.suggestion", "label", "suggestion"]
    assert true_labels(fill(path, TRUTH)) == human_labels(name)


@pytest.mark.parametrize("classes", [list(WORDS), [f"a class with a long name {at}" for at in range(30)]])
def test_a_sheet_offers_the_classes_and_runs_no_formula(classes):
    book = openpyxl.Workbook()
    for at in range(21):
        book.active.cell(at + 1, 1, f"=1+{at} or so" if at else "text").data_type = "s"
    book.save("t.xlsx")
    done = CliRunner().invoke(app, ["next", "t.xlsx", "--classes", ",".join(classes), *START.split()])
    book = openpyxl.load_workbook(done.stdout.splitlines()[-1])
    (rule,) = book.active.data_validations.dataValidation
    offered = (
        [row[0] for row in book["classes"].values] if "!" in rule.formula1 else rule.formula1[1:-1].split(",")
    )
    assert (offered, str(rule.sqref)) == (classes, "C2:C13")
    assert (book.active["B2"].value[:3], book.active["B2"].data_type) == ("=1+", "s")


def test_asking_twice_gives_the_same_batch_and_a_half_filled_one_loses_nothing():
    first = batch(CLASSES)
    assert batch() == first
    asked = fill(first, TRUTH, 6)
    second = batch()
    assert not set(asked) & set(later := fill(second, TRUTH))
    rest = fill(first, TRUTH)  # late, and some of its rows are in the second batch too
    assert human_labels() == true_labels([*later, *rest])


SAVED_AS = {
    "re-sorted": lambda path, rows: save(path, rows[::-1]),
    "semicolons and cp1252": lambda path, rows: save(path, rows, "cp1252", delimiter=";"),
    "capitals": lambda path, rows: save(
        path, [{name.upper(): f" {cell.upper()}" for name, cell in row.items()} for row in rows]
    ),
    "as a workbook": lambda path, rows: (save(path.with_name("Anna's.xlsx"), rows), path.unlink()),
    "twice": lambda path, rows: save(path.with_name("Copy of batch.tsv"), rows),
    "texts edited": lambda path, rows: save(path, [row | {"text": "seen", "note": "hm"} for row in rows]),
    "keys deleted": lambda path, rows: save(path, [{"label": r["label"], "text": r["text"]} for r in rows]),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_batch_as_people_save_it(way):
    asked = fill(path := batch(CLASSES), TRUTH)
    SAVED_AS[way](path, load(path))
    path.with_name("~$batch-001.xlsx").write_bytes(b"Excel's lock")
    assert human_labels() == true_labels(asked)


def test_the_batches_own_the_labels():
    asked = fill(first := batch(CLASSES), TRUTH)
    later = fill(second := batch(), TRUTH)
    shutil.rmtree(first.parent / ".state")
    assert human_labels() == true_labels(asked + later)
    fill(first, dict.fromkeys(TRUTH, "account"))
    second.unlink()
    assert human_labels() == dict.fromkeys(asked, "account")


def test_a_label_that_is_no_class_is_named_with_its_line():
    rows = load(path := batch(CLASSES))
    rows[3]["label"], rows[4]["label"] = "biling", "?"
    save(path, rows)
    for command in ("next t.csv", "export t.csv --out out.csv"):
        with pytest.raises(InputError, match=r"batch-001\.csv: Line 5 has the label 'biling'\. The classes"):
            run(command)
    assert "1 without an answer" in run(f"next t.csv --classes biling,{','.join(WORDS)}").stdout
    assert human_labels() == {rows[3]["text"]: "biling"}


def test_two_labels_for_one_row_are_named():
    fill(path := batch(CLASSES), dict.fromkeys(TRUTH, "billing"))
    fill(Path(shutil.copy(path, path.with_name("copy.csv"))), dict.fromkeys(TRUTH, "account"), 1)
    with pytest.raises(InputError, match=r"Line 2 of .*batch-001\.csv and line 2 of .*copy\.csv"):
        batch()


def test_the_input_may_be_sorted_extended_and_given_a_column(file):
    asked, more = fill(batch(CLASSES), TRUTH), tickets(200, seed=1)
    texts = random.Random(0).sample([*TRUTH, *more], 320)
    save(file, [{"text": text} for text in texts])
    assert set(later := fill(batch(), TRUTH | more)) & set(more)
    save(file, [{"team": at % 3, "text": text} for at, text in enumerate(texts) if text != asked[0]])
    assert human_labels() == {text: (TRUTH | more)[text] for text in asked[1:] + later}
    assert "Left out 1 label of t.csv.batches/batch-001.csv, first on line 2" in run("next t.csv").stderr


def test_copies_of_a_row_each_keep_their_label(file):
    save(file, [{"text": text} for text in ["one and the same", "another text"] * 2])
    rows = load(path := batch(CLASSES))
    save(path, [row | {"label": "account" if "-2" in row["row_key"] else "billing"} for row in rows])
    assert "Finished: 4 labelled by people" in run("next t.csv").stdout
    run("export t.csv --out out.csv")
    assert [row["label"] for row in load(Path("out.csv"))] == ["billing", "billing", "account", "account"]


@pytest.mark.parametrize(("column", "options"), [("Label", START), ("team", f"--label team {CLASSES}")])
def test_labels_in_the_file_count(column, options, file):
    known = list(TRUTH)[:40]
    save(file, [{column: TRUTH[text] * (text in known), "text": text} for text in TRUTH])
    rows = load(path := batch(options))
    assert sum(row["suggestion"] == TRUTH[row["text"]] for row in rows) >= 8
    asked = fill(path, TRUTH)
    assert human_labels() == true_labels(known + asked) and len(known + asked) == len(human_labels())


def test_the_batches_are_a_labellers_picks_and_a_random_one_shows_no_suggestion():
    texts, shown = list(TRUTH), set()
    labeller = Labeller(texts, WORDS, featurizer=Featurizer("tfidf"), random_state=0)
    for options in (CLASSES, "", ""):
        rows, positions = load(path := batch(options)), labeller.next(12)
        assert fill(path, TRUTH) == [texts[at] for at in positions]
        shown |= {
            (pick.reason, bool(row["suggestion"])) for pick, row in zip(labeller.picks, rows, strict=False)
        }
        labeller.teach(positions, [TRUTH[texts[at]] for at in positions])
    assert {("random", False), ("influence", True)} <= shown and ("random", True) not in shown
    run("export t.csv --out out.csv --save-model model.joblib")
    assert [row["label"] for row in load(Path("out.csv"))] == labeller.results()["label"].tolist()
    assert list(joblib.load("model.joblib").predict(texts)) == labeller.predict(texts)


def test_numbers_with_a_decimal_comma(file):
    file.write_text("text;size\n" + "".join(f"flat {at};{at},5\n" for at in range(40)))
    path = batch(f"--task numbers --ignore text {START}")
    head, *lines = path.read_text().splitlines()
    sizes = [line.split(";")[2] for line in lines]
    path.write_text(
        "\n".join(
            [head, *(line.replace('"";""', f"{size};") for line, size in zip(lines, sizes, strict=True))]
        )
    )
    assert all(label == int(text.split()[1]) + 0.5 for text, label in human_labels().items())
    assert len(human_labels()) == 12
    path.write_text(path.read_text().replace(f"{sizes[0]};{sizes[0]}", f"{sizes[0]};about 3"))
    with pytest.raises(InputError, match=r"Line 2, column 'label' .*'about 3'"):
        batch()


def test_several_labels_a_row():
    rows = load(path := batch(f"--task sets {CLASSES}"))
    typed = ["delivery|billing", "Billing, delivery", '["account"]', "none", "account"]
    save(path, [row | {"label": label} for row, label in zip(rows, typed, strict=False)])
    expected = [["billing", "delivery"], ["billing", "delivery"], ["account"], [], ["account"]]
    assert human_labels() == {row["text"]: label for row, label in zip(rows, expected, strict=False)}
    assert batch() != path


def test_a_file_is_finished_with_a_part_of_its_labels(file):
    truth = tickets(1500)
    save(file, [{"text": text} for text in truth])
    said = run(f"next t.csv {CLASSES} --size 60 --precision 0.9").stdout
    while "Finished" not in said:
        fill(Path(said.splitlines()[-1]), truth)
        said = run("next t.csv").stdout
    assert said.endswith("influsub export t.csv --out labels.csv\n")
    run("export t.csv --out labels.csv")
    accepted = [
        row["label"] == truth[row["text"]] for row in load(Path("labels.csv")) if row["source"] == "accepted"
    ]
    assert len(accepted) > 750 and sum(accepted) >= 0.9 * len(accepted)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("next t.csv", "Name at least two classes"),
        ("next t.csv --classes a", "Name at least two classes"),
        ("next t.csv --classes a,b --label team", "no column 'team'"),
        ("next t.csv --classes a,b --precision 95", "between 0.5"),
        ("next absent.csv --classes a,b", "No such file"),
        ("export t.csv --out t.csv", "is the input file"),
        ("export t.csv --out out.doc", "must end in"),
    ],
)
def test_a_refusal_writes_nothing(command, message, file):
    with pytest.raises(InputError, match=message):
        run(command)
    assert list(Path().iterdir()) == [file]


def test_nothing_else_writes_among_the_batches():
    path = batch(CLASSES)
    with pytest.raises(InputError, match="among the batches"):
        run(f"export t.csv --out {path}")
    with (
        FileLock(path.parent / ".state" / "lock"),
        pytest.raises(InputError, match="Another influsub command"),
    ):
        batch()


def test_batches_of_format_1_still_find_their_rows_by_key():
    shutil.copytree(Path(__file__).with_name("stored"), ".", dirs_exist_ok=True)
    rows = load(path := Path("t.csv.batches/batch-001.csv"))
    save(path, [{"row_key": row["row_key"], "label": row["label"]} for row in rows])
    assert list(human_labels().values()) == ["billing", "delivery"] * 3
