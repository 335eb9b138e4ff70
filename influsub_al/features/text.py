"""Text as vectors: a pretrained sentence encoder, or TF-IDF."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion

from influsub_al.errors import InputError, needs_extra

DEFAULT_TEXT_ENCODER = "english"
TFIDF = "tfidf"
MODELS = {
    "english": "Xenova/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
ENCODER_CHARACTERS = 2_000
TFIDF_CHARACTERS = 20_000
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"


class SentenceEncoder:
    """A fastembed model, loaded at first use. It pickles as its name."""

    def __init__(self, name: str, *, half_the_cores: bool = False) -> None:
        self.name, self.half_the_cores = MODELS.get(name, name), half_the_cores

    def load(self) -> None:
        _load(self.name, self.half_the_cores)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector per text, from its first ENCODER_CHARACTERS characters."""
        # A batch is padded to its longest text, so like lengths go together.
        order = np.argsort([len(text) for text in texts], kind="stable")
        # The tokenizer refuses half an emoji, which a text cut in UTF-16 can end with.
        clipped = [
            texts[position][:ENCODER_CHARACTERS].encode(errors="replace").decode() for position in order
        ]
        vectors = np.array(
            list(_load(self.name, self.half_the_cores).embed(clipped, batch_size=16)), dtype=np.float32
        )
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors[np.argsort(order)]


@cache
def _load(name: str, half_the_cores: bool) -> Any:
    with needs_extra("text"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE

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
        return TextEmbedding(name, HF_HUB_CACHE, threads)  # its own cache would be in the temporary folder
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {name} could not be downloaded ({error}). {TFIDF} needs no download."
        ) from error


def tfidf() -> FeatureUnion:
    """Words and word pairs, beside pieces of words, which survive inflection and typing errors."""
    shared = {"preprocessor": _clip_and_lower, "sublinear_tf": True, "dtype": np.float32}
    # Where a script has no spaces, each character counts as a word. So do signs and emoji.
    word = rf"[^\W{UNSPACED_SCRIPTS}]+|\S"
    return FeatureUnion(
        [
            ("words", TfidfVectorizer(token_pattern=word, ngram_range=(1, 2), max_features=10_000, **shared)),
            (
                "pieces",
                TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), max_features=10_000, **shared),
            ),
        ]
    )


def _clip_and_lower(text: str) -> str:
    return text[:TFIDF_CHARACTERS].lower()
