"""The user's choices for one project. `serve` stores them, so `audit` and `export` use the same model."""

import importlib
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from influsub_al.errors import InputError


@dataclass(frozen=True)
class Options:
    batch_size: int = 20
    epsilon: float = 0.1
    prelabels: bool = True
    control: str | None = None
    fields: list[str] = field(default_factory=list)
    embedding: str | None = None
    text_encoder: str = "english"
    image_encoder: str = "dinov2"
    model: str | None = None
    pipeline: str | None = None
    import_from: str = field(default_factory=lambda: str(Path.cwd()))
    validate_on_ground_truth: bool = False
    allow_private_urls: bool = False
    allow_files: str | None = None
    poll: float = 2.0
    seed: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.batch_size <= 1000:
            raise InputError(f"--batch-size must be between 1 and 1000, not {self.batch_size}.")
        if not 0 <= self.epsilon <= 1:
            raise InputError(f"--epsilon must be between 0 and 1, not {self.epsilon}.")
        if not 0.1 <= self.poll <= 3600:
            raise InputError(f"--poll must be between 0.1 and 3600 seconds, not {self.poll}.")
        if self.model and self.pipeline:
            raise InputError("Give --model (which sees our features) or --pipeline (raw fields), not both.")

    def own_estimator(self) -> Any:
        """The estimator that `--model` or `--pipeline` names as `module:name`, or None."""
        reference = self.model or self.pipeline
        if not reference:
            return None
        module, _, name = reference.partition(":")
        if self.import_from not in sys.path:
            sys.path.append(self.import_from)
        try:
            found = getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise InputError(f"Cannot load {reference!r}, which should be module:name. {error}") from error
        estimator = found() if callable(found) else found
        if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
            raise InputError(f"{reference} is not a scikit-learn estimator or a function that returns one.")
        return estimator
