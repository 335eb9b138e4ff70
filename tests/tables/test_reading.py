import csv
import gzip
import io
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from influsub_al.errors import InputError
from influsub_al.tables import delimited, labelled_examples, read_table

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
    "two files joined": CLEAN.replace("third", "\ufeff" + HEADER + "third"),
    "header repeated in capitals": CLEAN + HEADER.upper(),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
}


def workbook(sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("variant", SAVED_AS)
def test_files_as_people_save_them(variant, read):
    pd.testing.assert_frame_equal(read(SAVED_AS[variant]).frame, EXPECTED)


def test_every_format_gives_the_same_frame(read):
    lines = EXPECTED.to_json(orient="records", lines=True)
    for content, name in [
        (gzip.compress(CLEAN.encode()), "data.CSV.GZ"),
        (EXPECTED.to_csv(sep="\t", index=False), "data.tsv"),
        ("\ufeff" + lines.replace("\n", "\r\n\r\n"), "data.jsonl"),
        (EXPECTED.to_json(orient="records", indent=2), "data.json"),
        (
            workbook(
                {
                    "notes": [["Read me"]],
                    "pets": [["Pets"], [], list(EXPECTED), *EXPECTED.to_numpy().tolist()],
                }
            ),
            "data.xlsx",
        ),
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
        ("a,b\n49.67kg,x\n0,y\n110kg,y\n", [49.67, 0, 110]),
        ("a,b\n-3.5°C,x\n21°C,y\n", [-3.5, 21]),
        ("a,b\n1 day,x\n12 days,y\n", [1, 12]),
        ("a,b\n<0.5,x\n80.7,y\n>= 200,y\n", [0.5, 80.7, 200]),
        ('a,b\n"1,234",x\n1500,y\n', [1234, 1500]),
        ("a,b\n1/13/20,x\n2/3/99,y\n", list(pd.to_datetime(["2020-01-13", "1999-02-03"]))),
        ("a,b\n13.1.24,x\nn/a,x\n3.2.24,y\n", list(pd.to_datetime(["2024-01-13", None, "2024-02-03"]))),
        (
            'a,b\n"Jan 3, 2024 2:30 PM",x\n4-Feb-24,y\n',
            [pd.Timestamp("2024-01-03 14:30"), pd.Timestamp("2024-02-04")],
        ),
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
        ("a;b\n1.234;x\n950;y\n", "a.csv", "Line 2, column 'a' has '1.234', but .* could"),
        ('{"a": 1}\n{"a": \n', "a.jsonl", "Line 2 is not JSON"),
        ('[{"a": 1}, 2]', "a.json", "Item 2 is not a JSON object"),
        ('[\n{"a": 1},\n{"a" 2}]', "a.json", "Line 3 is not JSON"),
        ('{"a": {"b": 1}, "a.b": 2}', "a.jsonl", "both be the column 'a.b'"),
        (CLEAN, "a.xlsx", "not a readable .xlsx file"),
        ("a,b\n950,x\n1.2 K,y\n12 K,x\n950,y\n", "a.csv", "Line 3, column 'a' has '1.2 K', but .* one unit"),
        ("a,b\n$3M,x\n$250k,y\n$3M,x\n$250k,y\n", "a.csv", "column 'a' .* one unit"),
        ("a,b\n50%,x\n0.25,y\n75%,x\n", "a.csv", "Line 3, column 'a' .* one unit"),
        ('a,b\n1.931,"3,7"\n3.281,"9,2"\n', "a.csv", "Line 2, column 'a' has '1.931'"),
        ("a\tb\n1.931\t3,7\n3.281\t9,2\n", "a.tsv", "Line 2, column 'a' has '1.931'"),
        ("a;b\n1.5;x\n2,5;y\n3,25;x\n", "a.csv", "Line 2, .* some a decimal comma"),
        ("a,b\n31/1/24,x\n30/1/24,y\n1/29/24,x\n", "a.csv", "Line 4, .* some month-first"),
        ("a,b\n2024-01-31,x\nsoon,y\n2024-02-01,x\n", "a.csv", "Line 3, column 'a' has 'soon'"),
        ("a,b\nx,y\nb,a\nz,w\n", "a.csv", "Line 3 names the columns again, in another order"),
        ('{"label": 1}\n{"Label": 2}\n', "a.jsonl", "'label' and others 'Label'"),
        ("[" * 100_000, "a.jsonl", "Line 1 is not JSON"),
        (CLEAN, "a.parquet", "not a readable Parquet file"),
        (CLEAN, "a.ods", "Save it as CSV"),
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


@pytest.mark.parametrize("seed", range(24))
def test_both_splitters_read_a_file_alike(tmp_path, monkeypatch, seed):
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
        return table.frame.to_json(), table.parsed.excerpt(range(len(table.frame))[::-1])

    fast = outcome()
    monkeypatch.setattr(delimited, "_regular_cells", lambda *_: None)
    assert fast == outcome()


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("swallowed", [0, 2, 600])
@pytest.mark.parametrize("label_first", [False, True])
def test_two_stray_quotation_marks_swallow_no_rows(separator, swallowed, label_first, read):
    texts = ["fine", "good", '"I waited', *["never again"] * swallowed, 'it is 15"', "bad", "worse"]
    rows = [("text", "label"), *((text, ["neg", "pos"][at % 2]) for at, text in enumerate(texts))]
    with pytest.raises(InputError, match="Line 4 opens a quotation mark"):
        read("".join(separator.join(row[::-1] if label_first else row) + "\n" for row in rows))


def test_a_text_of_several_lines_is_one_cell(read):
    table = read('id,text,label\n1,"Hi Al,\nthanks, Bo",pos\n2,thanks,neg\n3,no,neg\n')
    assert table.frame["text"].tolist() == ["Hi Al,\nthanks, Bo", "thanks", "no"]
    assert table.notes == ["Read 1 row with line breaks inside quotation marks."]


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_commas_in_prose_do_not_beat_tabs(name, read):
    frame = read("text\tlabel\n" + "well, I think, it is\tno\n" * 5, name).frame
    assert frame.to_numpy().tolist() == [["well, I think, it is", "no"]] * 5


def test_a_csv_of_one_column_is_not_split_at_semicolons(read):
    texts = ["a; b", "c; d; e", "f; g", "h; i; j; k"]
    assert read("\n".join(["text", *texts])).frame["text"].tolist() == texts


def test_a_first_sentence_is_no_header(read):
    with pytest.raises(InputError, match="--no-header"):
        read("my card has not come yet\nwhere is my refund\n", "texts.txt")


def test_a_tsv_of_one_column_is_not_split_at_commas(read):
    assert read("text\nwell, yes\nno, never\n", "a.tsv").frame["text"].tolist() == ["well, yes", "no, never"]


@pytest.mark.parametrize(
    "content",
    [
        "101,river floods town,1\n102,team wins cup,0\n103,shop opens,0\n",
        "a fine film,pos\na dull film,neg\nthe best film,pos\n",
        "5.1,3.5,setosa\n7.0,3.2,versicolor\n6.3,3.3,virginica\n",
        "2024-01-01,ham\n2024-01-02,spam\n2024-01-03,spam\n",
    ],
)
def test_a_first_row_of_data_is_refused_until_the_user_says_what_it_is(content, read):
    with pytest.raises(InputError, match="--no-header"):
        read(content)
    frame = read(content, header=False).frame
    assert (len(frame), list(frame)[:2]) == (3, ["column 1", "column 2"])
    assert len(read(content, header=True).frame) == 2


@pytest.mark.parametrize(
    "content", ["land,2019,2020\nPeru,3,4\nChad,5,6\n", "text,spam\nbuy it now,spam\nsee you,ham\n"]
)
def test_a_header_may_share_something_with_its_column(content, read):
    assert len(read(content).frame) == 2


def test_what_is_skipped_is_said(read):
    table = read("Pets,,,\n" + CLEAN + HEADER + "fifth,1\n", ignore=["zip"])
    assert table.notes == [
        "Skipped 1 row above the header, which is on line 2.",
        "Took the missing cells of 1 short row as empty.",
        "Skipped 1 repeat of the header.",
        "Left out 'zip', as asked.",
    ]
    assert table.parsed.place(4) == "Line 8"


def test_a_sheet_names_its_rows_and_the_other_sheets(read):
    rows = [[], ["x", "label"], [1.5, "a"], [2.5, "b"], [3.5, "a"]]
    assert read(workbook({"a": [["hi"]], "b": rows}), "a.xlsx").notes == [
        "Read the sheet 'b' and left out 'a'."
    ]
    with pytest.raises(InputError, match="Row 6, column 'x' has 'lots'"):
        read(workbook({"b": [*rows, ["lots", "b"]]}), "a.xlsx")
