"""Learns from the answers so far, and picks the rows whose labels would teach it the most."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from influsub_al.errors import InputError
from influsub_al.features.near_copies import near_copies
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answers
from influsub_al.labelling.kinds import Doubts, Guess, Kind, Label, Number
from influsub_al.labelling.model import Model, fit_model, learnable
from influsub_al.query.selection import choose_batch

ROWS_PER_GUESS = 20_000
SCALE_ROWS = 200
WATCHED_ROWS = 1_000


@dataclass(frozen=True)
class Pick:
    key: int
    reason: str  # "influence", "random", "correction", "check", "audit", or "leftover" for an unreadable row
    guess: Guess | None = None
    expected_drop: float | None = None
    settles: list[int] = field(default_factory=list)
    doubted: tuple[Label, float] | None = None  # the label at stake, and its scaled margin

    @property
    def is_test(self) -> bool:
        """Its answer measures the model, so the person must see no suggestion."""
        return self.reason in ("random", "check", "audit")

    @property
    def suggestion(self) -> Guess | None:
        return None if self.is_test else self.guess


def check_estimator(estimator: Any, kind: Kind) -> None:
    is_wrong, needed = (
        (is_classifier, "regressor") if isinstance(kind, Number) else (is_regressor, "classifier")
    )
    if estimator is not None and is_wrong(estimator):
        raise InputError(f"The answers need a {needed}, which your model is not.")


class Learner:
    def __init__(self, pool: Pool, answers: Answers, estimator: Any, epsilon: float) -> None:
        self.pool, self.answers, self.estimator, self.epsilon = pool, answers, estimator, epsilon
        self.model: Model | None = None
        self.trained_on: list[int] = []
        self._watched: dict[int, Label] = {}

    def labelled(self) -> tuple[list[int], list[int]]:
        """The encoded, labelled rows to train on, and those to validate on."""
        usable = np.intersect1d(list(self.answers.labels), self.pool.ready).astype(int).tolist()
        validation = [key for key in usable if self.answers.all[key].held_out]
        return sorted(set(usable).difference(validation)), validation

    def labels(self, keys: Sequence[int]) -> list[Label]:
        return [self.answers.labels[key] for key in keys]

    def train(self, kind: Kind) -> None:
        """If the fit raises, there is no model, and `choose` gives a spread of the pool."""
        model, (training, validation) = None, self.labelled()
        try:
            if len(self.pool.ready):
                self.pool.assemble()
                known = kind.seen_in(self.labels(training + validation))
                model = fit_model(known, self.pool, self.estimator, training, self.labels(training))
        finally:
            self.model, self.trained_on = model, training if model else []

    def guess(self, keys: Sequence[int]) -> dict[int, Guess]:
        """What the model says of these rows; nothing while there is no model."""
        guesses: dict[int, Guess] = {}
        for start in range(0, len(keys), ROWS_PER_GUESS):
            if self.model:
                some = keys[start : start + ROWS_PER_GUESS]
                guesses.update(zip(some, self.model.guess(self.pool.inputs(some)), strict=True))
        return guesses

    def share_changed(self) -> float | None:
        """How far the model's labels for a sample of unlabelled rows have moved since the last call."""
        ready, before = self.pool.ready, self._watched
        watched = self.answers.unanswered(ready[:: len(ready) // WATCHED_ROWS + 1].tolist())
        now = self._watched = {key: label for key, (label, _) in self.guess(watched).items()}
        if not self.model or not (kept := now.keys() & before.keys()):
            return None
        kind, unit = self.model.kind, 1.0
        if isinstance(kind, Number):
            unit = float(
                kind.targets(learnable(kind, self.trained_on, self.labels(self.trained_on))[1]).std()
            )
        return float(np.mean([min(kind.error(before[key], now[key]) / unit, 1) for key in kept]))

    def assess(
        self, model: Model, keys: Sequence[int], labels: Sequence[Label] | None, tolerance: float
    ) -> Doubts:
        parts = []
        for start in range(0, len(keys), ROWS_PER_GUESS):
            some = slice(start, start + ROWS_PER_GUESS)
            X = self.pool.inputs(keys[some])
            parts.append(model.kind.assess(model.estimator, X, labels and labels[some], tolerance))
        said, margins, rivals, missed = zip(*parts, strict=True)
        return Doubts(
            [*chain(*said)], np.concatenate(margins), np.concatenate(rivals), np.sum(missed, axis=0)
        )

    def choose(self, kind: Kind, candidates: list[int], size: int, rng: np.random.Generator) -> list[Pick]:
        """The next rows in order, by the model of the last `train`."""
        if not candidates or not size:
            return []
        model, (training, validation) = self.model, self.labelled()
        kind = model.kind if model else kind
        inputs = self.pool.inputs if model else self.pool.features

        def examples(keys: list[int]) -> tuple[Any, Any]:
            keys, labels = learnable(kind, keys, self.labels(keys))
            return (inputs(keys), kind.targets(labels)) if keys else (None, None)

        X_val, y_val = examples(validation if model else [])
        batch = choose_batch(
            model.estimator if model else self.pool.default_model(kind.name),
            *examples(training),
            inputs(candidates),
            min(size, len(candidates)),
            X_val=X_val,
            y_val=y_val,
            epsilon=self.epsilon,
            random_state=rng,
        )
        chosen = [candidates[at] for at in batch.positions]
        guesses = self.guess(chosen)
        picks = [
            Pick(key, "random", guesses.get(key))
            if np.isnan(drop)
            else Pick(
                key, "influence", guesses.get(key), float(drop), [candidates[at] for at in near if at >= 0]
            )
            for key, drop, near in zip(chosen, batch.drops, batch.settles, strict=True)
        ]
        return self._near_copies_last(picks, candidates[:: len(candidates) // SCALE_ROWS + 1])

    def _near_copies_last(self, picks: list[Pick], sample: list[int]) -> list[Pick]:
        """A large cluster of like texts can earn several picks, but to a person it is one question."""
        ranked = [pick for pick in picks if pick.reason == "influence"]
        if not ranked or not self.pool.is_text:
            return picks
        copies = near_copies(self.pool.features([pick.key for pick in ranked]), self.pool.features(sample))
        reordered = (ranked[at] for at in np.argsort(copies, kind="stable"))
        return [next(reordered) if pick.reason == "influence" else pick for pick in picks]
