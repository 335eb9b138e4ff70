"""Models that earlier releases saved still open. Each folder was written by its release, and never again."""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC

from influsub_al.errors import InputError
from influsub_al.labelling.kinds import Choice
from influsub_al.saved import migration

STORED = Path(__file__).parent
MODELS = sorted(STORED.glob("*/*.joblib"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_stored_model_predicts_as_it_did(path, saved_again):
    if path.stem in ("dinov2", "two-views"):
        pytest.importorskip("transformers", reason="needs the encoders extra")
    case = json.loads(path.with_name("predictions.json").read_text())[path.stem]
    model = pickle.loads(pickle.dumps(joblib.load(path))) if saved_again else joblib.load(path)
    predictions = model.predict_with_confidence(case["inputs"])
    for (label, confidence), expected in zip(predictions, case["predictions"], strict=True):
        assert label == (pytest.approx(expected[0], abs=1e-3) if isinstance(label, float) else expected[0])
        assert confidence == pytest.approx(expected[1], abs=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_old_model_also_refuses_a_missing_column():
    model = joblib.load(STORED / "0.2.0" / "table.joblib")
    with pytest.raises(InputError, match=r"lacks 'row\.shop'"):
        model.predict(pd.DataFrame({"size": [1.0], "day": "2024-01-16", "floor": 0}))


def test_an_old_category_of_whole_numbers_is_known_as_floats_too():
    counts = migration._levels(["1", "2.0", "x"], set()).count([["1.0"], ["2"], ["x"], ["3"]])
    np.testing.assert_array_equal(counts.toarray(), np.eye(4, 3))


def test_an_old_classifier_without_probabilities_keeps_its_confidences():
    svm, kind = LinearSVC().fit([[-1], [1]], ["a", "b"]), Choice(("a", "b"))
    expected = 1 / (1 + np.exp(-2 * svm.decision_function([[0.5]])[0]))
    assert kind.guess(migration._estimator(svm, kind), [[0.5]]) == [(("b",), pytest.approx(expected))]
