"""The audit: people answer a random sample, which certifies a frozen model's labels for the other tasks."""

import secrets
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from influsub_al.errors import InputError
from influsub_al.label_studio import bounds
from influsub_al.label_studio.labels import Control, Label, from_json
from influsub_al.label_studio.mirror import Mirror
from influsub_al.label_studio.model import Guess
from influsub_al.label_studio.project import Project
from influsub_al.label_studio.state import State

MAX_SAMPLE = 5_000


@dataclass(frozen=True)
class Terms:
    precision: float = 0.95
    size: int | None = None
    tolerance: float = 0.0  # a number counts as right when it is at most this far off

    def __post_init__(self) -> None:
        if not 0.5 <= self.precision <= 0.997:
            raise InputError(f"The precision must be between 0.5 and 0.997, not {self.precision}.")
        if self.size is not None and not 10 <= self.size <= MAX_SAMPLE:
            raise InputError(f"The sample's size must be between 10 and {MAX_SAMPLE}, not {self.size}.")
        if not 0 <= self.tolerance < np.inf:
            raise InputError(f"The tolerance must be 0 or more, not {self.tolerance}.")


@dataclass(frozen=True)
class Verdict:
    report: dict[str, Any]
    waiting: list[int]  # the sample's unanswered tasks
    accepted: dict[int, Guess]


@dataclass(frozen=True)
class Audit:
    name: str
    terms: Terms
    control: str
    trained_on: int
    sample: list[int]
    frozen: dict[int, tuple[str, Label, float | None]]  # each task's digest, label and confidence

    @classmethod
    def start(cls, project: Project, terms: Terms, excluded: Collection[int]) -> "Audit":
        """Freezes the model's labels and draws the sample. `excluded` tasks may be open with a pre-label."""
        project.train()
        if not project.model:
            raise InputError("There is no model to audit yet: label until at least two answers differ.")
        if not (keys := project.candidates(excluded)):
            raise InputError("There is nothing to audit: no unlabelled task is left.")
        frozen = {
            key: (project.mirror.tasks[key].digest, *guess) for key, guess in project.guess(keys).items()
        }
        size = terms.size or bounds.default_sample_size(terms.precision)
        sample = np.random.default_rng().permutation(keys)[:size].tolist()
        control = project.config.control.name
        audit = cls(secrets.token_hex(8), terms, control, len(project.trained_on), sample, frozen)
        project.state.put("audit", vars(audit) | {"terms": asdict(terms)})
        project.state.put("audit_name", audit.name)  # cheap to poll
        return audit

    @classmethod
    def load(cls, state: State, control: Control) -> "Audit | None":
        stored = state.get("audit")
        if not stored or stored["control"] != control.name:
            return None
        frozen = {
            int(key): (digest, from_json(label), confidence)
            for key, (digest, label, confidence) in stored["frozen"].items()
        }
        return cls(**stored | {"terms": Terms(**stored["terms"]), "frozen": frozen})

    @staticmethod
    def cancel(state: State) -> None:
        state.put("audit", None)
        state.put("audit_name", None)

    def judge(self, mirror: Mirror) -> Verdict:
        """The result comes only with the whole sample: stopping at a good moment would void the bound."""
        control = mirror.config.control
        valid = {
            key: (label, confidence)
            for key, (digest, label, confidence) in self.frozen.items()
            if (task := mirror.tasks.get(key)) and task.digest == digest and _allowed(label, control)
        }
        sample = [key for key in self.sample if key in valid]
        waiting = mirror.untouched(sample)
        report = asdict(self.terms) | {
            "size": len(sample),
            "answered": len(sample) - len(waiting),
            "finished": not waiting,
            "trained_on": self.trained_on,
            "level": bounds.LEVEL,
        }
        if waiting:
            return Verdict(report, waiting, {})
        pairs = {key: (valid[key][0], mirror.answers[key].label) for key in sample if key in mirror.answers}
        right = {key for key, pair in pairs.items() if _agree(*pair, self.terms.tolerance)}
        position = {key: at for at, key in enumerate(valid)}
        threshold = bounds.certified_threshold(
            np.array([confidence or 0.0 for _, confidence in valid.values()]),
            np.array([position[key] for key in sample], dtype=np.intp),
            np.array([key not in right for key in sample], dtype=bool),  # a skip cannot vouch for the model
            self.terms.precision,
        )
        passed = [
            key for key, guess in valid.items() if threshold is not None and (guess[1] or 0) >= threshold
        ]
        accepted = {key: valid[key] for key in mirror.untouched(passed)}
        errors = [
            abs(said - true)
            for said, true in pairs.values()
            if isinstance(said, float) and isinstance(true, float)
        ]
        report |= {
            "skipped": len(sample) - len(pairs),
            "accuracy": bounds.share_interval(len(right), len(pairs)) if pairs else None,
            "error": bounds.mean_interval(errors) if len(errors) > 1 else None,
            "classes": _per_class(list(pairs.values()), control),
            "threshold": threshold,
            "accepted": len(accepted),
            "left_for_people": len(mirror.untouched(mirror.tasks)) - len(accepted),
        }
        return Verdict(report, [], accepted)


def _allowed(label: Label, control: Control) -> bool:
    if isinstance(label, tuple):
        return all(name in control.options for name in label)
    return control.numeric


def _agree(said: Label, true: Label, tolerance: float) -> bool:
    if isinstance(said, tuple) or isinstance(true, tuple):
        return said == true
    return abs(said - true) <= tolerance + 1e-9


def _per_class(pairs: Sequence[tuple[Label, Label]], control: Control) -> list[dict[str, Any]]:
    predicted, actual, both = Counter[str](), Counter[str](), Counter[str]()
    for said, true in pairs:
        if isinstance(said, tuple) and isinstance(true, tuple):
            predicted.update(said)
            actual.update(true)
            both.update(set(said) & set(true))
    return [
        {
            "label": control.show((name,)),
            "in_sample": actual[name],
            "precision": both[name] / predicted[name] if predicted[name] else None,
            "recall": both[name] / actual[name] if actual[name] else None,
        }
        for name in control.options
        if predicted[name] or actual[name]
    ]
