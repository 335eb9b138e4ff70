"""Raw text, images, tables and ready embeddings as arrays that a linear model can learn from."""

from collections.abc import Callable

import pandas as pd

from influsub_al.features.assembly import Assembler, Features
from influsub_al.features.columns import as_text, infer_kinds
from influsub_al.features.text import DEFAULT_TEXT_ENCODER, TFIDF, SentenceEncoder

__all__ = ["DEFAULT_TEXT_ENCODER", "Features", "featurize"]

TEXTS_PER_STEP = 256


def featurize(
    frame: pd.DataFrame,
    *,
    text_encoder: str = DEFAULT_TEXT_ENCODER,
    progress: Callable[[int, int], None] | None = None,
) -> Features:
    """The features that the Label Studio backend would use for these rows, as float32 (dense or CSR).

    Columns may hold numbers, dates, categories, free text or lists of numbers, with gaps.
    `text_encoder` is "english", "multilingual", "tfidf" (no download) or a fastembed model's name.
    `progress(done, total)` counts the distinct texts encoded.
    """
    frame = frame.set_axis([str(position) for position in range(frame.shape[1])], axis=1)
    kinds = infer_kinds(frame)
    texts = {name: as_text(frame[name]) for name, kind in kinds.items() if kind == "text"}
    if texts and text_encoder != TFIDF:
        encoder = SentenceEncoder(text_encoder)
        distinct = sorted({text for column in texts.values() for text in column if text}, key=_by_length)
        vectors: dict[str, object] = {}
        for start in range(0, len(distinct), TEXTS_PER_STEP):
            step = distinct[start : start + TEXTS_PER_STEP]
            vectors.update(zip(step, encoder.encode(step), strict=True))
            if progress:
                progress(len(vectors), len(distinct))
        for name, column in texts.items():
            frame[name] = pd.Series([vectors.get(text) for text in column], index=frame.index, dtype=object)
            kinds[name] = "vector"
    return Assembler(kinds).fit_transform(frame)


def _by_length(text: str) -> tuple[int, str]:
    return len(text), text
