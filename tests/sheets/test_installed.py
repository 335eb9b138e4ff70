"""The whole loop through the command of an installed wheel."""

import subprocess

import pytest

from tests.sheets.annotator import WORDS, fill, load, save, tickets


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_annotator_labels_a_file_through_batches(suffix, tmp_path, wheel_bin):
    def run(*words):
        done = subprocess.run([wheel_bin / "influsub", *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()[-1]

    truth, file, asked = tickets(300), tmp_path / f"tickets{suffix}", []
    save(file, [{"text": text} for text in truth])
    before = file.read_bytes()
    for options in (
        ["--classes", ",".join(WORDS), "--text-encoder", "tfidf", "--size", "25", "--seed", "0"],
        [],
    ):
        batch = tmp_path / run("next", file.name, *options)
        assert batch.suffix == suffix
        asked += fill(batch, truth)
    run("export", file.name, "--out", f"labels{suffix}", "--save-model", "model.joblib")

    rows = load(tmp_path / f"labels{suffix}")
    assert [row["text"] for row in rows] == list(truth)
    assert len(asked) == 50
    assert sorted(row["text"] for row in rows if row["source"] == "human") == sorted(asked)
    assert sum(row["label"] == truth[row["text"]] for row in rows) > 280
    assert (tmp_path / "model.joblib").stat().st_size
    assert file.read_bytes() == before
