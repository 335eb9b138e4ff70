"""State folders that a `Labeller` of release 0.3.0 left behind open, and their work goes on."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from influsub_al import Labeller
from tests.labelling.samples import NAMES, label_until

STORED = Path(__file__).parent / "0.3.0"


@pytest.mark.parametrize("name", ["checking", "finished"])
def test_a_stored_labeller_keeps_its_labels_and_its_check(name, tmp_path):
    rows = pd.read_csv(STORED / name / "rows.csv")
    shutil.copy(STORED / name / "state.sqlite3", tmp_path)
    labeller = Labeller(rows[list("xyz")].to_numpy(), NAMES, state=tmp_path)
    results, settled = labeller.results(), rows.source != "guess"
    assert labeller.status()["finish"]["phase"] == name and list(results.source) == list(rows.source)
    assert list(results.label[settled]) == list(rows.label[settled])
    label_until(labeller, rows.truth)
    assert labeller.standing.accepted_count and labeller.state.get("checks made") == 1
