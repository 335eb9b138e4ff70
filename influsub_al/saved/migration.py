"""Opens the models of 0.1.0 and 0.2.0, which are pickles of classes that no longer exist.

Each old object is unpickled as a bare record of its attributes. The outermost then builds today's model,
with the old way of reading cells and of encoding them, so that it predicts what it did.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, softmax

from influsub_al.features.blocks import Levels, Scale, Vectors, Vocabulary
from influsub_al.features.fields import Field
from influsub_al.features.fitted import Fitted, as_raw
from influsub_al.features.image_encoder import ImageEncoder
from influsub_al.features.layout import Column
from influsub_al.features.matrix import Assembly, Block
from influsub_al.features.text_encoder import TextEncoder
from influsub_al.features.words import Words
from influsub_al.labelling.kinds import Choice, Choices, Kind, Number
from influsub_al.labelling.model import Model
from influsub_al.models import KernelClassifier, KernelRegressor
from influsub_al.saved.predictor import Predictor
from influsub_al.tables.readings import Reading

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], dtype=np.float32)


class OldImageEncoder(ImageEncoder):
    """Every network got ImageNet's size and colour scale, and deep greys were cut to 8 bits."""

    def open(self, content: bytes) -> "Image":
        from influsub_al.features.image_files import open_image

        return open_image(content, _cut_to_eight_bits)

    def prepare(self, images: Sequence["Image"]) -> Any:
        batch = np.divide([np.asarray(image.resize((224, 224))) for image in images], 255, dtype=np.float32)
        return ((batch - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2)


def _cut_to_eight_bits(image: "Image") -> "Image":
    from PIL.Image import fromarray

    return fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode.startswith("I;16") else image


@dataclass(frozen=True)
class OldMargins:
    """The confidences that a classifier without probabilities had."""

    estimator: Any
    several: bool

    @property
    def classes_(self) -> Any:
        return self.estimator.classes_

    def predict_proba(self, X: Any) -> Any:
        scores = self.estimator.decision_function(X)
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        return expit(scores) if self.several else softmax(scores, axis=1)


class _Record:
    pass


class _OldHead(_Record):
    pass


class _OldModel(Predictor):
    def __setstate__(self, old: dict[str, Any]) -> None:
        kind = _kind(old["target"])
        self.model = Model(
            kind, _fitted(old["encoder"], old["assembler"]), _estimator(old["estimator"], kind)
        )


OLD_NAMES: dict[str, type] = {
    "Model": _OldModel,
    **dict.fromkeys(["KernelClassifier", "KernelRegressor"], _OldHead),
    **dict.fromkeys(["PoolGeometry", "Config", "Field", "Control", "Target", "RowEncoder"], _Record),
    **dict.fromkeys(["Assembler", "_Table", "_Scale", "_Words", "_Vectors"], _Record),
    **dict.fromkeys(["SentenceEncoder", "ImageEncoder", "as_days", "as_numbers", "_clip_and_lower"], _Record),
}


def _kind(target: Any) -> Kind:
    control = target.control
    if target.kind == "number":
        return Number(low=control.low, high=control.high, step=control.step, whole=control.tag == "rating")
    if target.kind == "class":
        return Choice(tuple(target.names))
    return Choices(tuple(target.names), optional=False, mostly_one=not control.multiple)


def _estimator(old: Any, kind: Kind) -> Any:
    if isinstance(old, _OldHead):
        learnt = {name: value for name, value in vars(old).items() if name.endswith("_")}
        head, pool = KernelRegressor() if isinstance(kind, Number) else KernelClassifier(), vars(old)["pool"]
        head.__dict__.update(learnt, centre_=pool.centre, emphasis_=pool.emphasis)
        return head
    if isinstance(kind, Number) or hasattr(old, "predict_proba"):
        return old
    return OldMargins(old, isinstance(kind, Choices))


def _fitted(encoder: Any, assembler: Any) -> Fitted:
    fields = [Field(**vars(field)) for field in encoder.fields.values()]
    if assembler is None:
        return Fitted(fields, [as_raw(_column(encoder, name, has_gaps=True)) for name in encoder.kinds])
    groups = [list(_blocks(old)) for old in assembler._blocks]
    blocks = [block for group in groups for block in group]
    weights = [weight for weight, group in zip(assembler._weights, groups, strict=True) for _ in group]
    gapless = {block.column for block in blocks if isinstance(block, Scale) and not block.has_gaps}
    gapless |= {one.column for one in blocks if isinstance(one, Levels) and "" not in one.vocabulary.places}
    columns = [_column(encoder, name, has_gaps=name not in gapless) for name in encoder.kinds]
    return Fitted(fields, columns, Assembly(blocks, weights, assembler._dense))


def _column(encoder: Any, name: str, *, has_gaps: bool) -> Column:
    kind, field = encoder.kinds[name], encoder.fields.get(name, Field(name, "value"))
    if kind == "image":
        return Column(name, Reading(None), OldImageEncoder(encoder.image.name))
    text = TextEncoder(encoder.text.name) if kind == "text" and encoder.text else None
    reading = Reading(kind, width=encoder.widths.get(name, 0))
    return Column(name, reading, text, field.by_url, field.form == "html", has_gaps)


def _blocks(old: Any) -> Iterator[Block]:
    if hasattr(old, "width"):
        yield Vectors(old.name, old.width)
    elif hasattr(old, "vectorizer"):
        for unit, vectorizer in old.vectorizer.transformer_list:
            places = {term: int(place) for term, place in vectorizer.vocabulary_.items()}
            yield Words(old.name, unit, Vocabulary(places, 0), vectorizer.idf_.astype(np.float32))
    else:
        for name, scale in old.scales.items():
            yield Scale(name, **vars(scale))
        for at, name in enumerate(old.categories):
            rare = old.one_hot.infrequent_categories_[at]
            yield Levels(name, _levels(old.one_hot.categories_[at], set(() if rare is None else rare)))


def _levels(levels: Sequence[str], rare: set[str]) -> Vocabulary:
    places = {level: place for place, level in enumerate(level for level in levels if level not in rare)}
    places |= dict.fromkeys(sorted(rare), len(places))
    # One gap makes pandas write 3 as 3.0, so each whole number is known in both spellings.
    whole = {
        level.removesuffix(".0"): at for level, at in places.items() if re.fullmatch(r"-?\d+(\.0)?", level)
    }
    return Vocabulary(whole | {f"{level}.0": place for level, place in whole.items()} | places, 0)
