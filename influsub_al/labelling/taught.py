"""The labels that a `Labeller` is taught directly: checked, stored, and tied to their rows."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from influsub_al.errors import InputError
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.guesses import LISTS
from influsub_al.labelling.kinds import KINDS, Kind
from influsub_al.labelling.learner import check_estimator
from influsub_al.labelling.state import State
from influsub_al.rows.checks import check_choice

SKIPPED = Answer(None, "were skipped")


class Taught:
    def __init__(
        self,
        state: State,
        pool: Pool,
        classes: Iterable[Any] | None,
        kind: str | None,
        model: Any,
        guessed: list[Any],
    ) -> None:
        self._state, self._pool, self._classes = state, pool, _check_classes(classes)
        self._descriptions = _check_descriptions(classes)
        self._telling_guess = next((one for one in guessed if isinstance(one, tuple | float)), None)
        if kind is not None:
            check_choice("kind", kind, KINDS)
            if kind == "number" and self._classes:
                raise InputError('classes were given, but kind="number" has none')
        self._model, self._named = model, kind
        self._stored = state.read("labels")
        self._check_rows()
        self.kind = self._kind_for([record["label"] for record in self._stored.values()])

    def _check_rows(self) -> None:
        positions = list(self._stored)
        if positions and positions[-1] >= len(self._pool.keys):
            raise InputError(
                f"{self._state.file} has a label for row {positions[-1]:,}, but there are only "
                f"{len(self._pool.keys):,} rows. Give the same rows as before, or another folder."
            )
        for position, digest in zip(positions, self._pool.digests(positions), strict=True):
            if digest != self._stored[position]["digest"]:
                raise InputError(
                    f"Row {position:,} is not the row that {self._state.file} has a label for. Give the same "
                    "rows in the same order, with any new ones at the end, or give another folder."
                )

    def _kind_for(self, labels: list[Any]) -> Kind:
        """Unless it is named or follows from the arguments, the first label or guess shows the kind."""
        first, name = next((label for label in labels if label is not None), self._telling_guess), self._named
        if name is None and not self._classes and self._model is not None and is_regressor(self._model):
            name = "number"
        elif name is None and not self._classes and isinstance(first, LISTS):
            name = "choices"
        elif (
            name is None
            and not self._classes
            and not (self._model is not None and is_classifier(self._model))
        ):
            name = "number" if isinstance(first, float | np.floating) else None
        return KINDS[name or "choice"](self._classes, descriptions=self._descriptions)

    def answers(self) -> dict[int, Answer]:
        return _read(self.kind, {position: record["label"] for position, record in self._stored.items()})

    def add(self, positions: Any, labels: Any) -> dict[int, Answer]:
        """All or nothing: they are on disk when this returns."""
        if isinstance(positions, Real):
            positions, labels = [positions], [labels]
        keys = _check_positions(positions, len(self._pool.keys))
        if isinstance(labels, str | Mapping | pd.DataFrame) or not isinstance(labels, Iterable):
            raise InputError(
                f"labels must be a list with one label for each position, not {type(labels).__name__}"
            )
        if len(given := list(labels)) != len(keys):
            raise InputError(f"There are {len(keys):,} positions but {len(given):,} labels")
        kind = self._kind_for([*(record["label"] for record in self._stored.values()), *given])
        check_estimator(self._model, kind)
        answers = _read(kind, dict(zip(keys, given, strict=True)))
        records = {
            key: {"label": None if answer.label is None else kind.plain(answer.label), "digest": digest}
            for (key, answer), digest in zip(answers.items(), self._pool.digests(list(answers)), strict=True)
        }
        self._state.restore_if_wiped()
        self._state.write("labels", records)
        self._stored |= records
        self.kind = kind
        return answers


def _read(kind: Kind, labels: Mapping[int, Any]) -> dict[int, Answer]:
    answers = {}
    for position, label in labels.items():
        try:
            answers[position] = SKIPPED if label is None else Answer(kind.read(label))
        except InputError as error:
            raise InputError(f"The label for row {position:,} is unusable: {error}.") from None
    return answers


def _check_positions(positions: Any, rows: int) -> list[int]:
    array = np.asarray(positions if hasattr(positions, "__array__") else list(positions))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError("positions must be a list of whole numbers, as `next` returns them")
    if len(outside := array[(array < 0) | (array >= rows)]):
        raise InputError(f"There is no row {outside[0]}: positions run from 0 to {rows - 1:,}")
    return [int(position) for position in array]


def _check_descriptions(classes: Iterable[Any] | None) -> dict[Any, str]:
    given = classes if isinstance(classes, Mapping) else {}
    described = {
        name: ", ".join(map(str, one)) if isinstance(one, LISTS) else one for name, one in given.items()
    }
    for name, text in described.items():
        if text is not None and not isinstance(text, str):
            raise InputError(f"The description of {name!r} must be a text, not {type(text).__name__}")
    return {name: text for name, text in described.items() if text}


def _check_classes(classes: Iterable[Any] | None) -> tuple[Any, ...]:
    if classes is None:
        return ()
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list of names, not {classes!r}")
    names = [KINDS["choice"]().plain(KINDS["choice"]().read(name)) for name in classes]
    if len(set(names)) < len(names):
        raise InputError(f"The class {next(one for one in names if names.count(one) > 1)!r} is named twice")
    return tuple(names)
