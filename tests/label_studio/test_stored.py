"""What users saved with earlier releases still opens. The files in stored/ are never written again."""

from pathlib import Path

import joblib
import pytest

STORED = Path(__file__).with_name("stored")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_saved_by_0_1_0_predicts_as_it_did():
    model = joblib.load(STORED / "model-0.1.0.joblib")
    guesses = model.predict_with_confidence([{"point": point} for point in ([0, 0], [1, 0.5], [-2, 1])])
    assert [label for label, _ in guesses] == ["in", "in", "out"]
    assert [confidence for _, confidence in guesses] == pytest.approx([0.9976, 0.7153, 0.9993], abs=1e-3)
