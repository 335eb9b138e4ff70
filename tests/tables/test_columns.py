from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from influsub_al.tables import labelled_examples
from influsub_al.tables.identity import row_keys
from influsub_al.tables.readings import Reading, infer_readings


def spelled(rows=60):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "price": [f"${price:,}" for price in rng.integers(900, 3000, rows)],
            "weight": [f"{weight:.1f}kg" for weight in rng.uniform(1, 99, rows)],
            "day": [f"{day}/3/24" for day in rng.integers(1, 29, rows)],
            "paid": rng.choice(["TRUE", "False"], rows),
            "shop": rng.choice(["north", "south"], rows),
            "note": [f"a note on order {row}" for row in range(rows)],
        }
    )


def test_a_file_and_the_same_cells_in_tasks_are_read_alike(read):
    cells = spelled()
    typed = read(cells.to_csv(index=False)).frame
    of_tasks, of_file = infer_readings(cells.astype(object)), infer_readings(typed)
    assert [one.kind for one in of_tasks.values()] == [
        "number",
        "number",
        "date",
        "category",
        "category",
        "text",
    ]
    for name, reading in of_tasks.items():
        assert reading.kind == of_file[name].kind
        np.testing.assert_array_equal(reading.read(cells[name]), of_file[name].read(typed[name]))
        np.testing.assert_array_equal(reading.read(cells[name]), reading.read(typed[name]))


@pytest.mark.parametrize("seed", range(5))
def test_a_row_reads_the_same_in_any_later_batch(seed):
    cells = spelled()
    some = np.random.default_rng(seed).choice(len(cells), seed + 1)
    for name, reading in infer_readings(cells).items():
        again = Reading(**asdict(reading)).read(cells[name].iloc[some])
        np.testing.assert_array_equal(again, np.array(reading.read(cells[name]))[some])


def test_a_gap_that_turns_whole_numbers_into_floats_changes_no_category():
    reading = infer_readings(pd.DataFrame({"shop_id": [3, 4] * 5, "x": 1.5}))["shop_id"]
    assert reading.kind == "category"
    assert reading.read(pd.Series([3, None])) == reading.read(pd.Series(["3.0", ""])) == ["3", ""]


def test_odd_cells_are_counted_and_stop_nothing():
    odd = [{"a": 1}, [1, 2], "\ud83d", "soon"]
    for cell in odd:
        frame = pd.DataFrame(
            {"x": [1.5, 2, None, "3.5", "n/a", 4.5, cell], "v": [[1, 2]] * 6 + [[1]]}, dtype=object
        )
        readings = infer_readings(frame)
        np.testing.assert_array_equal(
            readings["x"].read(frame["x"]), [1.5, 2, np.nan, 3.5, np.nan, 4.5, np.nan]
        )
        assert [readings[name].unread(frame[name]).tolist() for name in frame] == [[6], [6]]


def test_a_bare_reading_takes_only_what_programs_write():
    np.testing.assert_array_equal(Reading("number").read(pd.Series(["$5", "1e3"])), [np.nan, 1000])
    np.testing.assert_array_equal(Reading("date").read(pd.Series(["1970-01-03", "3/1/70"])), [2, np.nan])
    assert Reading("category").read(pd.Series([3, None])) == ["3.0", ""]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("id", range(5, 400, 10), "an id"),
        ("ticketId", [f"{n:x}zz" for n in range(40)], "an id"),
        ("Order No.", range(1000, 5000, 100), "an id"),
        ("n", np.random.default_rng(0).permutation(40), "row numbers"),
        ("serial", [f"A-{n}" for n in range(40)], "a different code in each row"),
        ("day", ["1/2/2024", "3/4/2024"] * 20, "the dates could be day-first or month-first"),
        ("site", ["here"] * 40, "the same in every row"),
    ],
)
def test_what_cannot_teach_is_left_out_and_named(name, cells, reason, read):
    frame = pd.DataFrame({name: cells, "lead_time": np.arange(40) % 7, "label": sorted("ab" * 20)})
    examples = labelled_examples(read(frame.to_csv(index=False)), "label")
    assert list(examples.features) == ["lead_time"]
    assert examples.notes[1].startswith(f"Left out {name!r}: {reason}")


def test_the_bookkeeping_of_a_label_studio_export_is_left_out(read):
    rows = [f"{n * 3},1,2024-01-0{n}T10:00:00Z,{n}.5,some text {n},{'ab'[n % 2]}\n" for n in range(1, 9)]
    table = read("annotation_id,annotator,created_at,lead_time,text,label\n" + "".join(rows))
    assert list(labelled_examples(table, "label").features) == ["text"]


def test_a_row_keeps_its_key_however_the_file_is_saved(read):
    def keys(content, **options):
        table = read(content, **options)
        return row_keys(table, table.cells)

    first = keys("n,day,text\n1,2024-01-31,a\n2.50,2024-02-01,b\n2.50,2024-02-01,b\n")
    assert first[2] == first[1] + "-2"
    resaved = "Text;N;day;blank\nb;2,5;01.02.2024;\nc;;02.02.2024;\na ;1,0;31.01.2024;\n"
    assert keys(resaved)[::2] == keys(resaved, ignore=["n"])[::2] == first[1::-1]
    assert first[0] == "r50c64b0b2f8154"  # batches on users' disks hold these
