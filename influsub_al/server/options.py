"""The user's choices for one project. `serve` stores them, so `audit` and `export` use the same model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from influsub_al.errors import InputError
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.models.own import load_estimator


@dataclass(frozen=True)
class Options:
    batch_size: int = 20
    epsilon: float = 0.1
    precision: float | None = 0.95
    tolerance: float | None = None
    prelabels: bool = True
    control: str | None = None
    fields: list[str] = field(default_factory=list)
    embedding: str | None = None
    guess: str | None = None
    guess_confidence: str | None = None
    text_encoder: str = "english"
    image_encoder: str = "dinov2,siglip"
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
        Terms(0.95 if self.precision is None else self.precision, None, self.tolerance or 0.0)
        if self.guess_confidence and not self.guess:
            raise InputError("--guess-confidence needs --guess.")
        if self.model and self.pipeline:
            raise InputError("Give --model (which sees our features) or --pipeline (raw fields), not both.")

    def own_estimator(self) -> Any:
        """The estimator that `--model` or `--pipeline` names as `module:name`, or None."""
        reference = self.model or self.pipeline
        return load_estimator(reference, self.import_from) if reference else None
