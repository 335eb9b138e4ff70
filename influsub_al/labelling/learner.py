"""Learns from the answers so far, and picks the rows whose labels would teach it the most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from influsub_al.errors import InputError
from influsub_al.features.near_copies import near_copies
from influsub_al.features.pool import Pool
from influsub_al.labelling.advised import AdvisedModel, advise
from influsub_al.labelling.answers import Answers
from influsub_al.labelling.kinds import Doubts, Guess, Kind, Label, Number
from influsub_al.labelling.model import Model, fit_model, learnable
from influsub_al.labelling.priors import Priors
from influsub_al.query.selection import choose_batch
from influsub_al.rows.containers import stack_rows

ROWS_PER_GUESS = 20_000
SCALE_ROWS = 200
WATCHED_ROWS = 1_000
SEARCH_FROM, SEARCH_SHARE = 2, 0.2  # labels for each class, and the most of a batch


@dataclass(frozen=True)
class Pick:
    key: int
    reason: str  # influence, random, search, correction, check, audit, or leftover for an unreadable row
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
        self.priors = Priors(pool)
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
                model = self.fit(kind, training, self.labels(training), self.labels(validation))
        finally:
            self.model, self.trained_on = model, training if model else []

    def fit(
        self, kind: Kind, keys: list[int], labels: list[Label], aside: Sequence[Label] = ()
    ) -> Model | None:
        """A model of these labels and the priors. It also knows the classes of the labels set `aside`."""
        pool, all_labels = self.pool, [*labels, *aside]
        whole, own = self.priors.read(kind, all_labels), None
        guesses = self.priors.guesses
        if not (guesses and pool.is_blank):
            prior = self.priors.prior(whole, labels) if self.estimator is None else None
            own = fit_model(
                whole if prior else kind.seen_in(all_labels), pool, self.estimator, keys, labels, prior
            )
        return advise(own, guesses, pool, keys, labels) if guesses else own

    @property
    def own(self) -> Model | None:
        """The model without each row's guess: what is saved, and what labels rows outside the pool."""
        return self.model.own if isinstance(self.model, AdvisedModel) else self.model

    def suggest(self, keys: Sequence[int]) -> dict[int, Guess]:
        """`guess`, but for the rows of which the model knows nothing."""
        return self.guess(self.model.knows(keys)) if self.model else {}

    def guess(self, keys: Sequence[int]) -> dict[int, Guess]:
        """What the model says of these rows; nothing while there is no model."""
        guesses: dict[int, Guess] = {}
        for start in range(0, len(keys), ROWS_PER_GUESS):
            if self.model:
                some = keys[start : start + ROWS_PER_GUESS]
                guesses.update(zip(some, self.model.guess(self.model.inputs(self.pool, some)), strict=True))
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
            numbers = learnable(kind, self.trained_on, self.labels(self.trained_on))[1]
            unit = float(kind.targets(numbers).std() or 1) if numbers else 1.0
        return float(np.mean([min(kind.error(before[key], now[key]) / unit, 1) for key in kept]))

    def assess(
        self, model: Model, keys: Sequence[int], labels: Sequence[Label] | None, tolerance: float
    ) -> Doubts:
        parts = []
        for start in range(0, len(keys), ROWS_PER_GUESS):
            some = slice(start, start + ROWS_PER_GUESS)
            X = model.inputs(self.pool, keys[some])
            parts.append(model.kind.assess(model.estimator, X, labels and labels[some], tolerance))
        said, margins, rivals, missed = zip(*parts, strict=True)
        return Doubts(
            [*chain(*said)], np.concatenate(margins), np.concatenate(rivals), np.sum(missed, axis=0)
        )

    def choose(self, kind: Kind, candidates: list[int], size: int, rng: np.random.Generator) -> list[Pick]:
        """The next rows in order, by the model of the last `train`."""
        if not candidates or not size:
            return []
        # A user's own estimator has a query that is made for it, and a pipeline's inputs are no matrix.
        model = self.model if self.estimator is None or not self.own else self.own
        kind, (training, validation) = model.kind if model else kind, self.labelled()

        def inputs(keys: list[int]) -> Any:
            if isinstance(model, AdvisedModel):
                return model.guesses.advice(keys).beside(self.pool.features(keys))
            return self.pool.inputs(keys) if model else self.pool.features(keys)

        def examples(keys: list[int]) -> tuple[Any, Any]:
            keys, labels = learnable(kind, keys, self.labels(keys))
            return (inputs(keys), kind.targets(labels)) if keys else (None, None)

        X_val, y_val = examples(validation if model else [])
        batch = choose_batch(
            model.estimator if model else self.pool.default_model(kind.name),
            *self._with_prototypes(*examples(training)),
            inputs(candidates),
            min(size, len(candidates)),
            X_val=X_val,
            y_val=y_val,
            epsilon=self.epsilon,
            random_state=rng,
        )
        chosen = [candidates[at] for at in batch.positions]
        guesses = self.suggest(chosen)
        picks = [
            Pick(key, "random", guesses.get(key))
            if np.isnan(drop)
            else Pick(
                key, "influence", guesses.get(key), float(drop), [candidates[at] for at in near if at >= 0]
            )
            for key, drop, near in zip(chosen, batch.drops, batch.settles, strict=True)
        ]
        picks = self._near_copies_last(picks, candidates[:: len(candidates) // SCALE_ROWS + 1])
        return self.with_search(picks, candidates)

    def _with_prototypes(self, X: Any, y: Any) -> tuple[Any, Any]:
        """To the query they are labelled rows, so that it looks where no name and no label reaches."""
        head: Any = self.own and self.own.estimator
        if not getattr(head, "trust_", None) or not len(head.prototypes_[0]):
            return X, y
        points, targets = head.prototypes_
        if X is not None:  # classes that it sees only once make it spread its picks, as a first batch should
            points, targets = np.tile(points, (2, 1)), np.tile(targets, (2, 1))
        if isinstance(self.model, AdvisedModel):
            points = np.pad(points, [(0, 0), (0, 2)])  # they have no guess
        labels = targets.astype(int) if head.multilabel_ else head.classes_[targets.argmax(axis=1)]
        return (points, labels) if X is None else (stack_rows([points, X]), np.concatenate([labels, y]))

    def with_search(self, picks: list[Pick], candidates: list[int]) -> list[Pick]:
        """The likeliest rows of classes that still have no label go first, and the last picks give way."""
        own, labels = self.own, self.answers.labels.values()
        if not own or len(labels) < SEARCH_FROM * len(own.kind.classes):
            return picks
        if not getattr(own.estimator, "trust_", {}).get("names"):
            return picks
        used, taken = {name for label in labels for name in own.kind.names(label)}, {one.key for one in picks}
        unused = [at for at, name in enumerate(own.kind.classes) if name not in used]
        found = [key for key in self.priors.likeliest(unused, candidates) if key not in taken]
        slots = [at for at, pick in enumerate(picks) if not pick.is_test]
        found = found[: min(math.ceil(SEARCH_SHARE * len(picks)), len(slots))]
        others = [Pick(key, "search", guess) for key, guess in self.guess(found).items()]
        others += [picks[at] for at in slots]
        replaced = dict(zip(slots, others, strict=False))
        return [replaced.get(at, pick) for at, pick in enumerate(picks)]

    def _near_copies_last(self, picks: list[Pick], sample: list[int]) -> list[Pick]:
        """A large cluster of like texts can earn several picks, but to a person it is one question."""
        ranked = [pick for pick in picks if pick.reason == "influence"]
        if not ranked or not self.pool.is_text:
            return picks
        copies = near_copies(self.pool.features([pick.key for pick in ranked]), self.pool.features(sample))
        reordered = (ranked[at] for at in np.argsort(copies, kind="stable"))
        return [next(reordered) if pick.reason == "influence" else pick for pick in picks]
