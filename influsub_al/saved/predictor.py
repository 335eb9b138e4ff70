"""What `joblib.load` gives for a saved model."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from influsub_al.errors import InputError
from influsub_al.features.fields import Field, Row, look_up, row_of
from influsub_al.features.fitted import Fitted
from influsub_al.labelling.model import Model
from influsub_al.rows.containers import Rows
from influsub_al.saved import restore_model
from influsub_al.tables.writing import replace_file

WHOLE_URL = re.compile(r"(?i)https?://|data:")


class Predictor:
    """Predicts from raw inputs, with no Label Studio."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, inputs: Any) -> list[Any]:
        """A label for each input: a dict like a task's data, a DataFrame's row, or the only field's value.

        An image may be a public URL, a `pathlib.Path` or bytes.
        """
        return [label for label, _ in self.predict_with_confidence(inputs)]

    def predict_with_confidence(self, inputs: Any) -> list[tuple[Any, float | None]]:
        """Each label with the model's confidence from 0 to 1, which is None for a number."""
        if isinstance(inputs, str | bytes | Path | Mapping):
            raise InputError("predict takes a list of inputs. Wrap a single one in [ ].")
        fitted: Fitted = self.model.features
        X = _task_inputs(fitted, inputs) if fitted.fields else fitted.transform(inputs, fetch=_download)
        guesses = self.model.guess(X) if X.shape[0] else []
        return [(self.model.kind.plain(label), confidence) for label, confidence in guesses]

    def save(self, path: Path | str) -> None:
        joblib.dump(self, content := io.BytesIO())
        replace_file(Path(path), content.getvalue())

    def __reduce__(self) -> tuple[Any, ...]:
        from influsub_al.saved.format import to_stored

        return restore_model, (to_stored(self.model),)


def _download(locations: list[str]) -> Sequence[bytes | InputError]:
    from influsub_al.saved.downloads import Fetcher

    return Fetcher()(locations)


def _task_inputs(fitted: Fitted, inputs: Any) -> Rows:
    is_frame = isinstance(inputs, pd.DataFrame)
    datas = inputs.rename(columns=str).to_dict("records") if is_frame else inputs
    rows = [_row(fitted.fields, data) for data in datas]
    # A task may leave out what other tasks left out, but a DataFrame has a column for its gaps too.
    needed = [column.name for column in fitted.columns if is_frame or not column.has_gaps]
    for position, row in enumerate(rows):
        if missing := [repr(name) for name in needed if name not in row]:
            raise InputError(f"Input {position} lacks {', '.join(missing[:10])}, which the model needs.")
    X, problems = fitted.transform_rows(rows, None, _download)
    if problems:
        raise InputError(f"Input {min(problems)} is unusable. {problems[min(problems)]}")
    return X


def _row(fields: Sequence[Field], data: Any) -> Row:
    """Holds no column for a field that `data` does not mention."""
    if not isinstance(data, Mapping):
        if len(fields) > 1:
            raise InputError(f"Each input must be a dict with {', '.join(field.name for field in fields)}.")
        data = {fields[0].name: data}
    tables = [field.name for field in fields if field.form == "table"]
    if len(tables) == 1 and not _mentions(data, tables[0]):  # its cells stand beside the other fields
        data = {**data, tables[0]: dict(data)}
    given = [
        replace(field, template=None)
        if field.template and _is_whole_url(look_up(data, field.name))
        else field
        for field in fields
        if _mentions(data, field.name)
    ]
    return row_of(given, {name: None if pd.isna(value) is True else value for name, value in data.items()})


def _mentions(data: Mapping[str, Any], name: str) -> bool:
    return name in data or re.split(r"\W", name)[0] in data


def _is_whole_url(value: Any) -> bool:
    return isinstance(value, str) and WHOLE_URL.match(value) is not None
