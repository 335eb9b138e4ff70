"""Texts as vectors, by a pretrained sentence encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError, needs_extra
from influsub_al.features import devices

DEFAULT_TEXT_ENCODER = "english"
TFIDF = "tfidf"
MODELS = {
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "english": "Xenova/all-MiniLM-L6-v2",  # alone, it also brings e5 where torch is installed
    "e5": "intfloat/e5-small-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# The lengths that the makers state. Their tokenizers' own files allow 512, which the models never saw.
TOKEN_LIMITS = {
    MODELS["minilm"]: 256,
    MODELS["e5"]: 256,  # it takes 512, at more than twice the cost
    "sentence-transformers/all-MiniLM-L6-v2": 256,
    MODELS["multilingual"]: 128,
}
ENCODER_CHARACTERS = 2_000


@dataclass(frozen=True)
class TextEncoder:
    """A fastembed model, loaded at first use. Equal encoders give equal vectors."""

    name: str
    tokens: int | None = None  # None leaves the limit to the model's tokenizer

    def load(self, *, half_the_cores: bool = False) -> None:
        _load(self, half_the_cores)

    def encode(self, texts: Sequence[str], *, half_the_cores: bool = False) -> NDArray[np.float32]:
        """One unit vector per text, from its first ENCODER_CHARACTERS characters."""
        # The tokenizer refuses half an emoji, which a text cut in UTF-16 can end with.
        clipped = [text[:ENCODER_CHARACTERS].encode(errors="replace").decode() for text in texts]
        vectors = self._embed(clipped, half_the_cores).astype(np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def encode_names(self, names: Sequence[str], *, half_the_cores: bool = False) -> NDArray[np.float32]:
        """Each name as it is and in a sentence, averaged, which is steadier than either."""
        texts = [*names, *(f"This is about {name}." for name in names)]
        vectors = self.encode(texts, half_the_cores=half_the_cores).reshape(2, len(names), -1)
        return np.asarray(vectors.mean(axis=0))

    def _embed(self, texts: list[str], half_the_cores: bool) -> NDArray[Any]:
        # A batch is padded to its longest text, so like lengths go together.
        order = np.argsort([len(text) for text in texts], kind="stable")
        vectors = _load(self, half_the_cores).embed([texts[at] for at in order], batch_size=16)
        return np.array(list(vectors))[np.argsort(order)]


class TorchTextEncoder(TextEncoder):
    """Any text encoder from Hugging Face or a folder, with the pooling that its makers state."""

    def load(self, *, half_the_cores: bool = False) -> None:
        _load_with_torch(self)
        if half_the_cores:
            devices.leave_half_the_cores()

    def _embed(self, texts: list[str], half_the_cores: bool) -> NDArray[Any]:
        # The e5 models saw no text without a prefix, which their files do not say.
        prompt = "query: " if "e5" in self.name.rpartition("/")[2].split("-") else None
        return np.asarray(_load_with_torch(self).encode(texts, prompt=prompt, show_progress_bar=False))


def text_encoders(names: str) -> tuple[TextEncoder, ...]:
    """From names with commas between them. Each gives a view of the text; words need none."""
    if names == TFIDF:
        return ()
    if names == DEFAULT_TEXT_ENCODER:
        names = "minilm,e5" if devices.has_torch() else "minilm"
    full = (MODELS.get(name, name) for name in map(str.strip, names.split(",")))
    return tuple(
        (TorchTextEncoder if _runs_on_torch(name) else TextEncoder)(name, TOKEN_LIMITS.get(name))
        for name in dict.fromkeys(full)
    )


def _runs_on_torch(name: str) -> bool:
    if name == MODELS["minilm"] or not devices.has_torch():
        return False
    return name == MODELS["e5"] or name.startswith("sentence-transformers/") or not _is_in_fastembed(name)


def _is_in_fastembed(name: str) -> bool:
    with needs_extra("text"):
        from fastembed import TextEmbedding

    return name.lower() in {model["model"].lower() for model in TextEmbedding.list_supported_models()}


@cache
def _load_with_torch(encoder: TextEncoder) -> Any:
    with needs_extra(devices.EXTRA):
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        model = SentenceTransformer(
            encoder.name, device=str(devices.best_device()), model_kwargs={"use_safetensors": True}
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {encoder.name} could not be loaded ({error}). {TFIDF} needs no download."
        ) from error
    if encoder.tokens:
        model.max_seq_length = encoder.tokens
    return model.float()


@cache
def _load(encoder: TextEncoder, half_the_cores: bool) -> Any:
    with needs_extra("text"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE

    name = encoder.name
    if not _is_in_fastembed(name):
        if name != MODELS["minilm"]:
            raise InputError(
                f"There is no text encoder called {name!r} that runs without torch. Use english, "
                f"multilingual, {TFIDF} or the name of a model that fastembed supports. For any other model "
                f'from Hugging Face, run: pip install ".[{devices.EXTRA}]"'
            )
        TextEmbedding.add_custom_model(
            name,
            pooling=PoolingType.MEAN,
            normalization=True,
            sources=ModelSource(hf=name),
            dim=384,
            additional_files=["tokenizer.json", "tokenizer_config.json"],  # completes a half-filled cache
        )
    threads = devices.half_of_the_cores() if half_the_cores else None
    try:
        model = TextEmbedding(name, HF_HUB_CACHE, threads)  # its own cache would be in the temporary folder
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {name} could not be downloaded ({error}). {TFIDF} needs no download."
        ) from error
    if encoder.tokens:
        model.model.tokenizer.enable_truncation(max_length=encoder.tokens)
    return model
