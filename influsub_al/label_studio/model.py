"""A fitted estimator that speaks in labels, and the same from raw task data, as `export` saves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from influsub_al.errors import InputError
from influsub_al.features.assembly import Assembler
from influsub_al.features.columns import Kind, as_numbers, as_text
from influsub_al.label_studio.config import Config, Row
from influsub_al.label_studio.encoding import RowEncoder
from influsub_al.label_studio.labels import Control, Label
from influsub_al.label_studio.media import Fetcher

# The confidence is None for a number.
Guess = tuple[Label, float | None]

ROWS_PER_STEP = 256


class Target:
    """How labels become the estimator's `y`, and its outputs become labels."""

    def __init__(self, control: Control, labels: Sequence[Label]) -> None:
        self.control = control
        chosen = [label for label in labels if isinstance(label, tuple)]
        # A taxonomy allows several paths, but most projects only ever choose one.
        several = control.multiple or (control.tag == "taxonomy" and any(len(label) > 1 for label in chosen))
        self.kind: Literal["class", "classes", "number"]
        self.kind = "number" if control.numeric else "classes" if several else "class"
        seen = {name for label in chosen for name in label}
        self.names = sorted(seen if len(seen) > 1 else control.options)

    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        if self.kind == "classes":
            return np.array([[name in label for name in self.names] for label in labels], dtype=int)
        return np.array([label[0] for label in labels] if self.kind == "class" else labels)

    def guess(self, estimator: Any, X: Any) -> list[Guess]:
        if self.kind == "number":
            return [
                (self.control.nearest(number), None) for number in np.ravel(estimator.predict(X)).tolist()
            ]
        chances = self._chances(estimator, X)
        best = chances.argmax(axis=1)
        if self.kind == "class":
            names = [(str(name),) for name in estimator.classes_]
            return list(zip([names[at] for at in best], chances.max(axis=1).tolist(), strict=True))
        chosen = chances > 0.5
        chosen[np.arange(len(best)), best] = True  # an empty answer is never a label
        labels = [tuple(self.names[at] for at in np.flatnonzero(row)) for row in chosen]
        return list(zip(labels, np.where(chosen, chances, 1 - chances).prod(axis=1).tolist(), strict=True))

    def _chances(self, estimator: Any, X: Any) -> NDArray[np.float64]:
        if hasattr(estimator, "predict_proba"):
            chances = estimator.predict_proba(X)
            if isinstance(chances, list):  # forests and neighbours give one table per label
                tables = zip(chances, estimator.classes_, strict=True)
                chances = np.transpose([table[:, classes == 1].sum(axis=1) for table, classes in tables])
        else:
            scores = estimator.decision_function(X)
            scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
            chances = softmax(scores, axis=1) if self.kind == "class" else expit(scores)
        return np.asarray(chances, dtype=float)


def raw_inputs(frame: pd.DataFrame, kinds: Mapping[str, Kind]) -> Any:
    """What `--pipeline` sees: strings for one text field, a matrix for one vector, else a DataFrame."""
    columns: dict[str, Any] = {}
    for name, kind in kinds.items():
        if kind == "vector":
            columns[name] = frame[name]
        else:
            columns[name] = as_numbers(frame[name]) if kind == "number" else as_text(frame[name])
    only = next(iter(kinds))
    if list(kinds.values()) == ["text"]:
        return np.array(columns[only], dtype=object)
    return np.stack(list(columns[only])) if list(kinds.values()) == ["vector"] else pd.DataFrame(columns)


@dataclass(frozen=True)
class Model:
    """Predicts from raw task data. `influsub export --save-model` stores one, for `joblib.load`."""

    config: Config
    encoder: RowEncoder
    assembler: Assembler | None  # None where the estimator takes raw fields
    target: Target
    estimator: Any

    def predict(self, inputs: Any) -> list[Any]:
        """A label for each input: a dict like a task's data, a DataFrame's row, or the only field's value.

        An image may be a public URL, a `pathlib.Path` or bytes.
        """
        return [label for label, _ in self.predict_with_confidence(inputs)]

    def predict_with_confidence(self, inputs: Any) -> list[tuple[Any, float | None]]:
        if isinstance(inputs, str | bytes | Mapping):
            raise InputError("predict takes a list of inputs. Wrap a single one in [ ].")
        rows = [
            self._row(one) for one in (inputs.to_dict("records") if hasattr(inputs, "columns") else inputs)
        ]
        fetch, guesses = Fetcher(), list[Guess]()
        for start in range(0, len(rows), ROWS_PER_STEP):
            encoded: list[Row] = []
            for outcome in self.encoder.encode(rows[start : start + ROWS_PER_STEP], None, fetch):
                if not isinstance(outcome, dict):
                    raise InputError(f"Input {start + len(encoded)} is unusable. {outcome}")
                encoded.append(outcome)
            guesses += self.guess(encoded)
        return [(self.config.control.plain(label), confidence) for label, confidence in guesses]

    def _row(self, data: Any) -> Row:
        first, *others = self.config.fields
        if isinstance(data, Mapping):
            data = {name: value for name, value in data.items() if pd.isna(value) is not True}
            is_bare_table = first.form == "table" and not others and first.name not in data
            return self.config.row({first.name: data} if is_bare_table else data)
        if others:
            raise InputError(
                f"Each input must be a dict with {', '.join(f.name for f in self.config.fields)}."
            )
        return self.config.row({first.name: data})

    def guess(self, encoded: Sequence[Row]) -> list[Guess]:
        if not encoded:
            return []
        frame = self.encoder.frame(encoded)
        X = (
            self.assembler.transform(frame)
            if self.assembler
            else raw_inputs(frame, self.encoder.encoded_kinds)
        )
        return self.target.guess(self.estimator, X)
