"""A model as plain data: dicts, lists, strings, numbers and arrays, which name none of our classes.

Each part is {"type": a name below, "parts": its fields}. A class can therefore move or be renamed, and can
gain a field with a default. Any other change to a field needs a new FORMAT and a step in `migration`.
A user's own estimator stays as it is, and so becomes their pickle.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from influsub_al import __version__
from influsub_al.errors import InputError
from influsub_al.features.blocks import Levels, Likeness, Scale, Vectors, Vocabulary
from influsub_al.features.fields import Field
from influsub_al.features.fitted import Fitted
from influsub_al.features.image_encoder import ImageEncoder
from influsub_al.features.layout import Column
from influsub_al.features.matrix import Assembly
from influsub_al.features.text_encoder import TextEncoder, TorchTextEncoder
from influsub_al.features.words import Words
from influsub_al.labelling.kinds import KINDS
from influsub_al.labelling.model import Model
from influsub_al.models import KernelClassifier, KernelRegressor
from influsub_al.saved.migration import OldImageEncoder, OldMargins
from influsub_al.tables.readings import Reading

FORMAT = 1
HEADS: dict[str, type] = {"classifier": KernelClassifier, "regressor": KernelRegressor}
TYPES: dict[str, type] = {
    "model": Model,
    "features": Fitted,
    "field": Field,
    "column": Column,
    "reading": Reading,
    "text encoder": TextEncoder,
    "torch text encoder": TorchTextEncoder,
    "image encoder": ImageEncoder,
    "assembly": Assembly,
    "scale": Scale,
    "levels": Levels,
    "terms": Words,
    "vocabulary": Vocabulary,
    "vectors": Vectors,
    "likeness": Likeness,
    "0.2.0 image encoder": OldImageEncoder,
    "0.2.0 margins": OldMargins,
    **HEADS,
    **KINDS,
}
_NAMES = {kind: name for name, kind in TYPES.items()}
# The unlabelled rows, what speaks of them, and what only a labeller has a use for.
_PRIVATE = ("pool", "note", "unread", "prior", "held_out_", "prototypes_")


def to_stored(model: Model) -> dict[str, Any]:
    return {"format": FORMAT, "saved_by": __version__, "model": _plain(model)}


def from_stored(stored: dict[str, Any]) -> Model:
    if stored["format"] > FORMAT:
        raise InputError(
            f"This model was saved in format {stored['format']} by influsub-al {stored['saved_by']}, and "
            f"{__version__} reads formats up to {FORMAT}. Upgrade influsub-al to open it."
        )
    model: Model = _built(stored["model"])
    return model


def _plain(value: Any) -> Any:
    if type(value) in _NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else vars(value)
        parts = {name: _plain(getattr(value, name)) for name in names if name not in _PRIVATE}
        return {"type": _NAMES[type(value)], "parts": parts}
    if sparse.issparse(value):
        rows = value.tocsr()
        return {"type": "sparse", "parts": [rows.data, rows.indices, rows.indptr, rows.shape]}
    if isinstance(value, dict):
        return {"type": "dict", "parts": dict(value)}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _built(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_built, value))
    if not isinstance(value, dict):
        return value
    name, parts = value["type"], value["parts"]
    if name == "dict":
        return parts
    if name == "sparse":
        return sparse.csr_matrix(tuple(parts[:3]), shape=parts[3])
    parts = {key: _built(part) for key, part in parts.items()}
    if name not in HEADS:
        return TYPES[name](**parts)
    vars(head := HEADS[name]()).update(parts)
    return head
