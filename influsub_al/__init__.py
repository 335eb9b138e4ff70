"""Active learning and subsampling by influence on validation loss."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from influsub_al.saved import OldModules

if TYPE_CHECKING:
    from influsub_al.features.featurizer import Featurizer
    from influsub_al.labelling.labeller import Labeller
    from influsub_al.models import KernelClassifier, KernelRegressor
    from influsub_al.query.modal import influence_query
    from influsub_al.simulation import simulate
    from influsub_al.subset.choosing import select_subset
    from influsub_al.subset.halving import InfluenceHalvingSearchCV
    from influsub_al.subset.scores import influence_scores
    from influsub_al.subset.suspects import suspect_labels

__version__ = "0.3.0"
__all__ = [
    "Featurizer",
    "InfluenceHalvingSearchCV",
    "KernelClassifier",
    "KernelRegressor",
    "Labeller",
    "influence_query",
    "influence_scores",
    "select_subset",
    "simulate",
    "suspect_labels",
]

# Loaded on first use: the command line imports this package, and scikit-learn takes a second.
_MODULES = {
    "Featurizer": "features.featurizer",
    "InfluenceHalvingSearchCV": "subset.halving",
    "KernelClassifier": "models",
    "KernelRegressor": "models",
    "Labeller": "labelling.labeller",
    "influence_query": "query.modal",
    "influence_scores": "subset.scores",
    "select_subset": "subset.choosing",
    "simulate": "simulation",
    "suspect_labels": "subset.suspects",
}

sys.meta_path.append(OldModules())


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
