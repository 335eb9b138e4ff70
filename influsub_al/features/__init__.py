"""Texts, images, tables and ready embeddings as arrays that a model can learn from."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from influsub_al.features.featurizer import Featurizer

__all__ = ["Featurizer"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that `features.fields` can be imported without scikit-learn."""
    if name != "Featurizer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from influsub_al.features.featurizer import Featurizer

    return Featurizer
