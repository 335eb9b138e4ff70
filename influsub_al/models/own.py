"""A user's own estimator, named on the command line."""

import importlib
import sys
from typing import Any

from influsub_al.errors import InputError


def load_estimator(reference: str, folder: str) -> Any:
    """From `module:name`, an estimator or a function that returns one. `folder` is searched too."""
    module, _, name = reference.partition(":")
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot load {reference!r}, which should be module:name. {error}") from error
    estimator = found() if callable(found) else found
    if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
        raise InputError(f"{reference} is not a scikit-learn estimator or a function that returns one.")
    return estimator
