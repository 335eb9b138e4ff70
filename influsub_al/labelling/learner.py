"""Learns from the answers so far, and picks the rows whose labels would teach it the most."""

import math
from collections import Counter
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

ROWS_PER_GUESS = 20_000
SCALE_ROWS = 200
WATCHED_ROWS = 1_000
FIRST_CHOICE = 2  # rows to choose from, for each place in a first batch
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
        if isinstance(self.model, AdvisedModel) and self.pool.is_blank:
            return self._least_sure(self.model, candidates, size, rng)
        if self.model and not (self.trained_on and self.own):
            return self._first_picks(self.model.kind, candidates, size, rng)
        # A user's own estimator has a query that is made for it, and a pipeline's inputs are no matrix.
        model = self.model if self.estimator is None else self.own
        picks = self._query(model, model.kind if model else kind, candidates, size, rng)
        return self._with_search(picks, candidates)

    def _least_sure(
        self, model: AdvisedModel, candidates: list[int], size: int, rng: np.random.Generator
    ) -> list[Pick]:
        """Where the rows hold nothing to learn from, a label is best spent on a guess that may be wrong."""
        guesses = self.suggest(candidates)
        sure = np.array([(guesses[key][1] or 1.0) if key in guesses else 0.0 for key in candidates])
        order = np.lexsort((rng.random(len(sure)), model.guesses.advice(candidates).sureness, sure))
        is_random = rng.random(min(size, len(candidates))) < self.epsilon
        drawn = rng.choice(candidates, int(is_random.sum()), replace=False).tolist()
        taken, random = set(drawn), iter(drawn)
        ranked = (candidates[at] for at in order if candidates[at] not in taken)
        keys = [next(random if turn else ranked) for turn in is_random]
        return [Pick(key, "random" if key in taken else "correction", guesses.get(key)) for key in keys]

    def _first_picks(
        self, kind: Kind, candidates: list[int], size: int, rng: np.random.Generator
    ) -> list[Pick]:
        """Typical rows, of as many classes as may be. Contested ones could not show that a prior is wrong."""
        picks, seen = self._query(None, kind, candidates, FIRST_CHOICE * size, rng), Counter[Any]()

        def turn(pick: Pick) -> int:
            label = pick.guess and pick.guess[0]
            seen[label] += 1
            return seen[label]

        ranked = iter(sorted((pick for pick in picks if not pick.is_test), key=turn))
        return [pick if pick.is_test else next(ranked) for pick in picks[:size]]

    def _query(
        self, model: Model | None, kind: Kind, candidates: list[int], size: int, rng: np.random.Generator
    ) -> list[Pick]:
        training, validation = self.labelled()

        def inputs(keys: list[int]) -> Any:
            return model.matrix(self.pool, keys) if model else self.pool.features(keys)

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
        return self._near_copies_last(picks, candidates[:: len(candidates) // SCALE_ROWS + 1])

    @property
    def trust(self) -> dict[str, float]:
        """How far the default model follows the prototypes of the "names" and of the "guesses"."""
        return getattr(self.own and self.own.estimator, "trust_", {})

    def _with_prototypes(self, X: Any, y: Any) -> tuple[Any, Any]:
        """To the query they are labelled rows. Each counts twice, or it would look for unseen classes."""
        if X is None or not self.own or max(self.trust.values(), default=0) < 0.5:
            return X, y
        head = self.own.estimator
        points, targets = (np.tile(part, (2, 1)) for part in head.prototypes_)
        points = np.pad(points, [(0, 0), (0, X.shape[1] - points.shape[1])])  # they have no guess
        labels = targets.astype(int) if head.multilabel_ else head.classes_[targets.argmax(axis=1)]
        return np.vstack([points, X]), np.concatenate([labels, y])

    def _with_search(self, picks: list[Pick], candidates: list[int]) -> list[Pick]:
        """The likeliest rows of classes that still have no label go first, and the last picks give way."""
        own, labels = self.own, self.answers.labels.values()
        if not own or len(labels) < SEARCH_FROM * len(own.kind.classes):
            return picks
        if not self.trust.get("names"):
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
