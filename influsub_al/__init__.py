"""Active learning and subsampling by influence on validation loss."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from influsub_al.halving import InfluenceHalvingSearchCV
    from influsub_al.query import influence_query
    from influsub_al.scores import influence_scores
    from influsub_al.simulation import simulate
    from influsub_al.subset import select_subset
    from influsub_al.suspects import suspect_labels

__version__ = "0.2.0"
__all__ = [
    "InfluenceHalvingSearchCV",
    "influence_query",
    "influence_scores",
    "select_subset",
    "simulate",
    "suspect_labels",
]

# Loaded on first use: the command line imports this package, and scikit-learn takes a second.
_MODULES = dict(zip(__all__, ("halving", "query", "scores", "subset", "simulation", "suspects"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
