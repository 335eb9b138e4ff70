import csv
import gzip
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from influsub_al.errors import InputError
from influsub_al.tables import delimited, labelled_examples, read_table
from influsub_al.tables import table as limits

HEADER = "text,price,zip,label\n"
ROWS = '"one, two",1234.5,01234,cat\ncafé,-0.25,90210,dog\nthird,7.5,10001,cat\nfourth,,10001,dog\n'
CLEAN = HEADER + ROWS
SEMICOLONS = """text;price;zip;label
one, two;1234,5;01234;cat
café;-0,25;90210;dog
third;7,5;10001;cat
fourth;;10001;dog
"""
EXPECTED = pd.DataFrame(
    {
        "text": ["one, two", "café", "third", "fourth"],
        "price": [1234.5, -0.25, 7.5, np.nan],
        "zip": ["01234", "90210", "10001", "10001"],
        "label": ["cat", "dog", "cat", "dog"],
    }
)
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("dog\n", "dog\n\n  \n,,,\n"),
    "title": "Pets 2024,,,\n,,,\n" + CLEAN,
    "export details": "Report\nExported:,2024-01-01\n\n" + CLEAN,
    "Markdown fence": f"```csv\n{CLEAN}```\n\n",
    "comment": "# pets, prices, zips, labels\n" + CLEAN,
    "group names": "Item,,Where,What\n" + CLEAN,
    "spaces": CLEAN.replace(",", ", ").replace(",  ", ", ").replace("cat", "cat\u00a0"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "pandas index": "," + HEADER + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.splitlines())),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "gap spelled out": CLEAN.replace(",,", ",#DIV/0!,"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "money": CLEAN.replace("1234.5", "$1234.50").replace("-0.25", "($0.25)").replace("7.5", "$7.50"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\u00a0234,5").replace("-", "−"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("variant", SAVED_AS)
def test_files_as_people_save_them(variant, read):
    pd.testing.assert_frame_equal(read(SAVED_AS[variant]).frame, EXPECTED)


def test_every_format_gives_the_same_frame(read):
    lines = EXPECTED.to_json(orient="records", lines=True)
    for content, name in [
        (gzip.compress(CLEAN.encode()), "data.CSV.GZ"),
        (EXPECTED.to_csv(sep="\t", index=False), "data.tsv"),
        ("\ufeff" + lines.replace("\n", "\r\n\r\n"), "data.jsonl"),
        (gzip.compress(lines.encode()), "data.ndjson.gz"),
        (EXPECTED.set_axis([9, 3, 5, 1]).to_parquet(), "data.parquet"),
    ]:
        pd.testing.assert_frame_equal(read(content, name).frame, EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_not_guessed(encoding, read):
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        read(CLEAN.encode(encoding))
    pd.testing.assert_frame_equal(read(CLEAN.encode(encoding), encoding=encoding).frame, EXPECTED)


@pytest.mark.parametrize("seed", range(30))
def test_any_text_survives_any_dialect(seed, read):
    rng = np.random.default_rng(seed)
    pieces = [",", ";", "\t", "|", '"', "'", "\n", "\r\n", "\\", " ", "\u2028", "é", "語", "=1+1", "NA", "7"]
    rows = [["x" + "".join(rng.choice(pieces, 4)) + "x" for _ in range(3)] for _ in range(12)]
    text = io.StringIO()
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2]
    csv.writer(text, delimiter=",;\t"[seed % 3], quoting=quoting).writerows([list("abc"), *rows])
    assert read(text.getvalue()).frame.to_numpy().tolist() == rows


def test_quotation_marks_in_plain_tsv_are_text(read):
    frame = read('text\tlabel\n"Hi, she said\ta\nplain\tb\n"So" what\ta\n', "data.tsv").frame
    assert frame["text"].tolist() == ['"Hi, she said', "plain", '"So" what']


@pytest.mark.parametrize("names", [["# of rooms", "label"], ["rooms:", "label:"], ["0", "1"]])
def test_unusual_column_names_are_still_the_header(names, read):
    frame = read(",".join(names) + "\n3,flat\n5,house\n2,flat\n").frame
    assert (list(frame), len(frame)) == (names, 3)


def test_one_column_of_text(read):
    assert read('text\nfirst; and more\n"second, too"\nthird\n').frame["text"].tolist() == [
        "first; and more",
        "second, too",
        "third",
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1.234,x\n950,y\n", [1.234, 950]),
        ('a,b\n"1,234",x\n950,y\n', [1234, 950]),
        ("a;b\n1.234;0,5\n950;2\n", [1234, 950]),
        ("a;b\n1,234;0,5\n950;2\n", [1.234, 950]),
        ("a;b\n1.234;0.5\n950;2\n", [1.234, 950]),
        ("a,b\n5 kg,x\n6.5 kg,y\n", [5, 6.5]),
        ("a,b\n3 days,x\n2 weeks,y\n", ["3 days", "2 weeks"]),
        ("a,b\n12345678901234567891,x\n2,y\n", ["12345678901234567891", "2"]),
        ("a,b\nNone,x\nSome,y\n", ["None", "Some"]),
        ("a,b\nTRUE,x\nFalse,y\n", ["true", "false"]),
        ("a,b\n250.83,x\n401.1,x\n38.5,x\nV57,y\n", ["250.83", "401.1", "38.5", "V57"]),
        ("a,b\n31/01/2024,x\n01/02/2024,y\n", list(pd.to_datetime(["2024-01-31", "2024-02-01"]))),
        ("a,b\n03/01/2024,x\n01/02/2024,y\n", ["03/01/2024", "01/02/2024"]),
    ],
)
def test_cells_are_read_in_the_light_of_their_column_and_file(content, expected, read):
    assert read(content).frame["a"].tolist() == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "It is empty"),
        (HEADER, "a.csv", "no rows of data"),
        (CLEAN + "a,b,1,2,cat\n", "a.csv", "Line 6 has 5 cells, but the header on line 1 has 4"),
        (CLEAN.replace("third", '"third'), "a.csv", "Line 4 has a quotation mark"),
        (CLEAN.replace(",,", ",about 3,"), "a.csv", "Line 5, column 'price' has 'about 3'"),
        (CLEAN + "Total,1241.75,,\n", "a.csv", "Line 6 is a row of totals"),
        (CLEAN.replace("zip", "price"), "a.csv", "2 columns are named 'price'"),
        ("a;b\n1.234;x\n950;y\n", "a.csv", "Line 2, column 'a' has '1.234', which could"),
        ('{"a": 1}\n{"a": \n', "a.jsonl", "Line 2 is not JSON"),
        ('[{"a": 1}]', "a.json", "Line 1 is not a JSON object"),
        ('{"label": 1}\n{"Label": 2}\n', "a.jsonl", "'label' and others 'Label'"),
        ("[" * 100_000, "a.jsonl", "Line 1 is not JSON"),
        (CLEAN, "a.parquet", "not a readable Parquet file"),
        (CLEAN, "a.xlsx", "Save it as CSV"),
        (CLEAN, "a.csv.gz", "Not a gzipped file"),
        (gzip.compress(CLEAN.encode())[:-20], "a.csv.gz", "ended before"),
        ("," * 20_000 + "a\n", "a.csv", "20,001 columns; the limit is 20,000"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_cannot_be_read_is_named(content, name, message, read):
    with pytest.raises(InputError, match=f"Cannot read .*{name}: .*{message}"):
        read(content, name)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)


def test_the_size_limit_counts_unzipped_bytes(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="which is the limit"):
        read(gzip.compress((HEADER + ROWS * 100).encode()), "a.csv.gz")


def test_an_ignored_column_is_not_judged(read):
    assert list(read(CLEAN.replace(",,", ",about 3,"), ignore=["Price"]).frame) == ["text", "zip", "label"]


def test_nested_json(read):
    rows = [
        {"user": {"age": 30}, "vector": [0.5, 1], "tags": ["a"], "mixed": 1, "label": True},
        {"vector": [2, 3], "tags": [], "mixed": "2.5", "label": False},
    ]
    table = read("\n".join(map(json.dumps, rows)), "a.jsonl")
    assert table.frame.loc[0, ["user.age", "tags", "label"]].tolist() == [30, '["a"]', "true"]
    assert table.frame["mixed"].tolist() == [1, 2.5]
    assert np.stack(labelled_examples(table, "label").features["vector"]).tolist() == [[0.5, 1], [2, 3]]
    with pytest.raises(InputError, match="lists of numbers"):
        labelled_examples(table, "vector")


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "code": pa.array(["1", "2"]).dictionary_encode(),
        "price": [Decimal("1.50"), None],
        "when": pd.to_datetime(["2024-01-01T01:00+01:00"] * 2),
        "picture": [b"\xff\xd8", b"\x89"],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    assert read_table(path, ignore=["picture"]).frame.iloc[0].tolist() == [
        "1",
        1.5,
        pd.Timestamp("2024-01-01"),
    ]
    with pytest.raises(InputError, match="'picture' holds binary"):
        read_table(path)


def test_column_names_forgive_case_and_spaces(read):
    table = read("x,X, Class Label \n1,2,3\n")
    assert [table.column(name) for name in ("class label", "X")] == ["Class Label", "X"]
    with pytest.raises(InputError, match=r"no column 'y'\. The columns are 'x', 'X', 'Class Label'"):
        table.column("y")
    with pytest.raises(InputError, match="could be the column 'x' or 'X'"):
        table.column(" x")


def labels_file(labels):
    return "x,label\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels))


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


@pytest.mark.parametrize("seed", range(24))
def test_plain_lines_are_read_like_any_others(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    delimiter, end = rng.choice(list(",;|\t")), rng.choice(["\n", "\r\n", "\r"])
    usual = ["7", " a b ", "", '"x, y; z|"', '"say ""hi"""', '""', "é", "NA", "\\", "'", "\u00a0", "\x00"]
    cells = usual * 40 + [' "spaced"', '"two\nlines"', '5" nail', '"open', delimiter, "\n", "\ufeffz"]
    rows = [delimiter.join(cells[at] for at in rng.integers(len(cells), size=4)) for _ in range(30)]
    path = tmp_path / "rows.csv"
    path.write_text(end.join([delimiter.join("abcd"), *rows]), newline="", encoding="utf-8")

    def outcome():
        try:
            table = read_table(path)
        except InputError as error:
            return str(error)
        return table.frame.to_json(), table.excerpt(range(len(table.frame))[::-1])

    monkeypatch.setattr(delimited, "PLAIN_CELLS_PER_CHUNK", 10)
    fast = outcome()
    monkeypatch.setattr(delimited, "_plain_cells", lambda *_: None)
    assert fast == outcome()
