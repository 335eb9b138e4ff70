import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from typer.testing import CliRunner

from influsub_al.cli import app
from influsub_al.errors import InputError

SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
}
LOADERS = {
    "csv": lambda path: pd.read_csv(path, sep=";", decimal=","),
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t"),
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "xlsx": pd.read_excel,
    "json": pd.read_json,
    "parquet": pd.read_parquet,
}


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, groups = make_blobs([100] * 2 + [20] * 6, n_features=4, random_state=0)
    frame = pd.DataFrame(X.round(2), columns=list("abcd")).assign(
        id=range(320), Kind=[f"k{g}" for g in groups]
    )
    frame.loc[::40, "Kind"] = None
    frame.to_csv("clean.csv", index=False)
    return frame


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def test_simulate_gives_the_same_json_in_another_process_from_a_messy_file(frame, tmp_path):
    messy = frame[frame.columns[::-1]].to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "messy.csv").write_text("\ufeffExport\n\n" + messy, encoding="utf-8")
    options = "--label kind --ignore id --rounds 6 --seeds 3 --precision none --json"
    program = [sys.executable, "-c", "from influsub_al.cli import main; main()"]
    other = subprocess.run(
        [*program, "simulate", "messy.csv", *options.split()], capture_output=True, text=True
    )
    assert run(f"simulate clean.csv {options}").stdout == other.stdout
    assert other.stderr.splitlines() == [
        "Skipped 1 row above the header, which is on line 3.",
        "Left out 'id', as asked.",
        "Read 'a', 'b', 'c', 'd' as numbers, with a decimal comma.",
        "Left out 8 of 320 rows: they have no label.",
        "Wrote messy-simulation.png",
    ]
    result = json.loads(other.stdout)
    assert (result["rows"], result["classes"], list(result["times_fewer_labels"])) == (
        312,
        8,
        ["random", "margin"],
    )
    assert (tmp_path / "clean-simulation.png").read_bytes().startswith(b"\x89PNG")


def test_subsample_writes_the_same_rows_in_every_format(frame):
    chosen = []
    for suffix, save in SAVERS.items():
        save(frame, f"in.{suffix}")
        result = run(f"subsample in.{suffix} --label kind --ignore id --size 24 --out out.{suffix} --json")
        written = LOADERS[suffix](f"out.{suffix}")
        pd.testing.assert_frame_equal(written, frame.loc[written["id"]].reset_index(drop=True))
        chosen.append(written["id"].tolist())
    assert len(set(chosen[0])) == 24
    assert all(ids == chosen[0] for ids in chosen)
    assert written["Kind"].notna().all()
    scores = json.loads(result.stdout)["scores"]
    assert scores["chosen"] > scores["random"] < scores["all"]


def test_subsample_of_numbers_reports_three_scores(frame):
    frame.assign(Kind=np.round(10 * frame["a"] + frame["b"])).to_csv("numbers.csv", index=False)
    result = run("subsample numbers.csv --label Kind --size 30 --out out.csv")
    assert "Taking the labels as numbers" in result.stderr
    for words in ("Wrote 30 of 320 rows", "R² on 64 held-out rows", "random rows", "all 256 other rows"):
        assert words in result.stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("subsample clean.csv --label kind --size 5 --out clean.csv", "is the input file"),
        ("subsample clean.csv --label kind --size 400 --out kept.csv", "Cannot choose 400 of 312"),
        ("subsample clean.csv --label sort --size 5 --out kept.csv", "no column 'sort'"),
        ("subsample clean.csv --label kind --size 5 --out kept.csv --task numbers", "holds text"),
        ("simulate clean.csv --label kind --plot kept.csv", "must end in .png"),
        ("simulate absent.csv --label kind", "No such file"),
    ],
)
def test_a_refusal_changes_no_file(command, message, frame, tmp_path):
    (tmp_path / "kept.csv").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        run(command)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_with_no_header(frame):
    frame.dropna().to_csv("bare.csv", index=False, header=False)
    with pytest.raises(InputError, match="--no-header"):
        run("subsample bare.csv --label column6 --size 24 --out out.csv")
    result = run("subsample bare.csv --label column6 --size 24 --out out.csv --no-header")
    assert "Left out 'column 5': row numbers." in result.stderr
    assert pd.read_csv("out.csv", header=None).shape == (24, 6)


def test_sets_of_labels_are_refused_unless_each_is_a_class(frame):
    frame.assign(Kind=["a|b", "b|a", "a", "b"] * 80).to_csv("sets.csv", index=False)
    with pytest.raises(InputError, match="'Kind' holds several labels a row"):
        run("subsample sets.csv --label kind --size 24 --out out.csv")
    assert "Wrote 24" in run("subsample sets.csv --label kind --size 24 --out out.csv --task classes").stdout


def test_simulate_takes_a_model_and_a_precision(frame, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sklearn.linear_model import LogisticRegression\nmodel = LogisticRegression()"
    )
    options = "--label kind --rounds 6 --seeds 3 --finish-rows 100 --precision 0.8"
    assert "80%" in run(f"simulate clean.csv {options} --model mine:model").stdout
    with pytest.raises(InputError, match="absent"):
        run(f"simulate clean.csv {options} --model mine:absent")
