import gzip
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from influsub_al.errors import InputError
from influsub_al.tables import read_table, write_rows
from influsub_al.tables.writing import RECORD_SUFFIXES, write_records

HEAD = "\ufeffPets;;\r\nText ;price;label\r\n"
ROWS = ['"two\nlines";1.234,50;cat\r\n', " café ;007,5;Dog\r\n", '"=1+1";;cat']


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_bytes((HEAD + ROWS[0] + "\r\n" + ROWS[1] + ROWS[2]).encode())
    return read_table(tmp_path / "in.csv")


def test_rows_are_written_byte_for_byte_in_the_order_given(table, tmp_path):
    expected = (HEAD + ROWS[2] + "\r\n" + ROWS[0] + ROWS[1]).encode()
    write_rows(table, [2, 0, 1], tmp_path / "out.csv")
    write_rows(table, [2, 0, 1], tmp_path / "out.csv.gz")
    assert (tmp_path / "out.csv").read_bytes() == expected
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == expected


def test_the_encoding_is_kept(tmp_path):
    (tmp_path / "in.tsv").write_bytes("a\tb\né\t1\nü\t2\n".encode("cp1252"))
    write_rows(read_table(tmp_path / "in.tsv", encoding="cp1252"), [1], tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_bytes() == b"a\tb\n\xfc\t2\n"


def test_json_lines_keep_their_spelling(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(b'{"a":1.50, "b":"\\u00e9"}\n\n{"b": "x", "a": 1e3}')
    write_rows(read_table(tmp_path / "in.jsonl"), [1, 0], tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_bytes() == b'{"b": "x", "a": 1e3}\n{"a":1.50, "b":"\\u00e9"}\n'


def test_parquet_keeps_its_schema_and_ignored_columns(tmp_path):
    columns = {"id": pa.array([2**60 + 1, None, 3]), "tags": [["a"], [], None], "raw": [b"\xff", b"", b"x"]}
    source = pa.table(columns, metadata={"origin": "test"})
    pq.write_table(source, tmp_path / "in.parquet")
    write_rows(read_table(tmp_path / "in.parquet", ignore=["raw"]), [2, 0], tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.equals(source.take([2, 0]))
    assert written.schema.metadata[b"origin"] == b"test"


def test_the_input_is_never_overwritten(table, tmp_path):
    before = table.path.read_bytes()
    (tmp_path / "soft.csv").symlink_to(table.path)
    (tmp_path / "hard.csv").hardlink_to(table.path)
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(InputError, match="is the input file"):
            write_rows(table, [0], tmp_path / name)
    assert table.path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.parquet", "must end in .csv"), ("no/out.csv", "no folder"), (".", "not a plain file")],
)
def test_an_unusable_destination_is_named(name, message, table, tmp_path):
    with pytest.raises(InputError, match=message):
        write_rows(table, [0], tmp_path / name)


def test_a_full_disk_leaves_the_existing_file(table, tmp_path, monkeypatch):
    def write_half(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("precious")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(InputError, match="No space left"):
        write_rows(table, [0], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_a_private_file_stays_private(table, tmp_path):
    (tmp_path / "out.csv").touch(mode=0o600)
    write_rows(table, [0], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


RECORDS = [
    {"text": "=1+1", "label": "+", "n": -2.5, "tags": ["a", "b"]},
    {"text": "@all, é", "label": "-", "n": float("nan"), "tags": []},
]


@pytest.mark.parametrize("suffix", RECORD_SUFFIXES)
def test_records_come_back_and_never_as_formulas(suffix, tmp_path):
    write_records(RECORDS, path := tmp_path / f"out{suffix}")
    frame, guard = read_table(path).frame, "'" * (suffix in (".csv", ".tsv"))
    assert frame["text"].tolist() == [f"{guard}=1+1", f"{guard}@all, é"]
    assert frame[["label", "tags"]].to_numpy().tolist() == [["+", '["a", "b"]'], ["-", "[]"]]
    assert frame["n"].fillna(0).tolist() == [-2.5, 0]
    if suffix == ".xlsx":
        assert openpyxl.load_workbook(path).active["A2"].data_type == "s"


def test_a_text_too_long_for_a_sheet_is_not_cut(tmp_path):
    with pytest.raises(InputError, match="Row 2, column 'text' has 40,000 characters"):
        write_records([{"text": "x" * 40_000}], tmp_path / "out.xlsx")
