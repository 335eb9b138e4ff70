"""Models that earlier releases saved still open. Each folder was written by its release, and never again."""

import json
from pathlib import Path

import joblib
import pytest

STORED = Path(__file__).parent
MODELS = sorted(STORED.glob("*/*.joblib"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_predicts_as_it_did(path):
    if path.stem == "dinov2":
        pytest.importorskip("transformers", reason="needs the images extra")
    case = json.loads(path.with_name("predictions.json").read_text())[path.stem]
    predictions = joblib.load(path).predict_with_confidence(case["inputs"])
    for (label, confidence), expected in zip(predictions, case["predictions"], strict=True):
        assert label == (pytest.approx(expected[0], abs=1e-3) if isinstance(label, float) else expected[0])
        assert confidence == pytest.approx(expected[1], abs=1e-3)
