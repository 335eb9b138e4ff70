"""Texts as vectors, by a pretrained sentence encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from influsub_al.errors import InputError, needs_extra

DEFAULT_TEXT_ENCODER = "english"
TFIDF = "tfidf"
MODELS = {
    "english": "Xenova/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# The lengths that the makers state. Their tokenizers' own files allow 512, which the models never saw.
TOKEN_LIMITS = {
    MODELS["english"]: 256,
    "sentence-transformers/all-MiniLM-L6-v2": 256,
    MODELS["multilingual"]: 128,
}
ENCODER_CHARACTERS = 2_000


@dataclass(frozen=True)
class TextEncoder:
    """A fastembed model, loaded at first use. Equal encoders give equal vectors."""

    name: str
    tokens: int | None = None  # None leaves the limit to the model's tokenizer

    @classmethod
    def named(cls, name: str) -> Self:
        name = MODELS.get(name, name)
        return cls(name, TOKEN_LIMITS.get(name))

    def load(self, *, half_the_cores: bool = False) -> None:
        _load(self, half_the_cores)

    def encode(self, texts: Sequence[str], *, half_the_cores: bool = False) -> NDArray[np.float32]:
        """One unit vector per text, from its first ENCODER_CHARACTERS characters."""
        # A batch is padded to its longest text, so like lengths go together.
        order = np.argsort([len(text) for text in texts], kind="stable")
        # The tokenizer refuses half an emoji, which a text cut in UTF-16 can end with.
        clipped = [
            texts[position][:ENCODER_CHARACTERS].encode(errors="replace").decode() for position in order
        ]
        vectors = np.array(list(_load(self, half_the_cores).embed(clipped, batch_size=16)), dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors[np.argsort(order)]


@cache
def _load(encoder: TextEncoder, half_the_cores: bool) -> Any:
    with needs_extra("text"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE

    name = encoder.name
    known = {model["model"].lower() for model in TextEmbedding.list_supported_models()}
    if name.lower() not in known:
        if name != MODELS["english"]:
            raise InputError(
                f"There is no text encoder called {name!r}. "
                f"Use {', '.join([*MODELS, TFIDF])} or the name of a model that fastembed supports."
            )
        TextEmbedding.add_custom_model(
            name,
            pooling=PoolingType.MEAN,
            normalization=True,
            sources=ModelSource(hf=name),
            dim=384,
            additional_files=["tokenizer.json", "tokenizer_config.json"],  # completes a half-filled cache
        )
    threads = max(cpu_count() // 2, 1) if half_the_cores else None
    try:
        model = TextEmbedding(name, HF_HUB_CACHE, threads)  # its own cache would be in the temporary folder
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {name} could not be downloaded ({error}). {TFIDF} needs no download."
        ) from error
    if encoder.tokens:
        model.model.tokenizer.enable_truncation(max_length=encoder.tokens)
    return model
