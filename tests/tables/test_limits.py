"""Each limit is refused by name, in a process that could not hold what the file unpacks to."""

import gzip
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2_048_000_000,) * 2)
from influsub_al.errors import InputError
from influsub_al.tables import read_table
try:
    print(len(read_table(sys.argv[1]).frame), "rows")
except InputError as error:
    print(error)
"""
NAMES = ",".join(f"c{at}" for at in range(20_000)) + "\n"


def holes(path):
    with path.open("wb") as file:
        file.truncate(2_000_000_001)


def repeated(cell, times):
    column = pa.DictionaryArray.from_arrays(pa.repeat(0, times), [cell])
    return lambda path: pq.write_table(pa.table({"text": column}), path, store_schema=False)


def far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(path)


def text(make):
    return lambda path: path.write_text(make())


def zipped(head, piece, times):
    return lambda path: path.write_bytes(
        gzip.compress(head.encode()) + gzip.compress(piece().encode()) * times
    )


CASES = {
    "small.csv": (text(lambda: "x,label\n1,a\n2,b\n"), "2 rows"),
    "short rows.csv": (text(lambda: "x,label\n" + "1,a\n2,b\n" * 2_500_000), "5000000 rows"),
    "large.csv": (holes, "more than 2 GB"),
    "large.csv.gz": (zipped("x\n", lambda: "some words\n" * 10**6, 190), "more than 2 GB"),
    "wide.csv": (text(lambda: "more," + NAMES + "1\n"), "20,001 columns"),
    "cells.csv": (text(lambda: NAMES + "1\n" * 12_600), "250,000,000 cells"),
    "cells.csv.gz": (zipped("a,b,c,d,e\n", lambda: "1,2,3,4,5\n" * 10**6, 51), "250,000,000 cells"),
    "long cell.tsv": (
        text(lambda: "a\tb\n" + "x\ty\n" * 99 + "x" * 10_000_001 + "\ty\n"),
        "Line 101 has a cell past",
    ),
    "long line.csv": (text(lambda: "," * 30_000_001), "Line 1 is past the limit"),
    "nested.jsonl": (text(lambda: json.dumps({"a": dict.fromkeys(range(20_001), 1)})), "20,001 columns"),
    "sparse.json": (text(lambda: json.dumps([{"a": {at: 1}} for at in range(19_000)])), "250,000,000 cells"),
    "dictionary.parquet": (repeated("x" * 100_000, 30_000), "more than 2 GB"),
    "corner.xlsx": (far_corner, "reaches to XFD1048576"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize("name", CASES)
def test_under_a_memory_cap(name, tmp_path):
    make, message = CASES[name]
    make(path := tmp_path / name)
    done = subprocess.run([sys.executable, "-c", PROGRAM, path], capture_output=True, text=True)
    assert message in done.stdout, done.stderr
