"""A file's column of guesses, in `next` and `simulate`."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from influsub_al.cli import app


def influsub(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"label": rng.choice(["cat", "dog"], 200), "p": rng.random(200), "x": rng.random(200)}
    )


@pytest.mark.parametrize("columns", [["label", "p", "x"], ["label", "p"]], ids=len)
def test_a_batch_shows_a_guess_only_as_a_suggestion_and_never_takes_it_for_a_label(frame, columns, tmp_path):
    frame[columns].to_csv(file := tmp_path / "pets.csv", index=False)
    result = influsub("next", file, "--guess", "label", "--guess-confidence", "p", "--seed", 0)
    assert "The 200 guesses are trusted" in result.stderr
    batch = pd.read_csv(path := result.stdout.splitlines()[-1])
    assert batch.label.isna().all() and not {"p", "data.label"} & set(batch)
    assert 0 < batch.suggestion.isna().sum() < 20
    batch.assign(label=batch.suggestion).to_csv(path, index=False)
    influsub("export", file, "--out", out := tmp_path / "out.csv")
    exported = pd.read_csv(out)
    assert exported.label.equals(frame.label) and sum(exported.source == "human") == batch.suggestion.count()


def test_a_simulation_takes_the_column_as_guesses(frame, tmp_path):
    frame.assign(llm=frame.label.str.title()).to_csv(file := tmp_path / "pets.csv", index=False)
    options = ["--seeds", 3, "--rounds", 6, "--precision", "none", "--plot", tmp_path / "plot.png", "--json"]
    result = influsub("simulate", file, "--label", "label", "--guess", "llm", *options)
    assert "llm" not in result.stderr and min(json.loads(result.stdout)["scores"]["influence"]) > 0.95
