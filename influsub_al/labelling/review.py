"""Looks for labels that are likely wrong."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from influsub_al.labelling.answers import Answers
from influsub_al.labelling.kinds import Choice, Label, from_json
from influsub_al.labelling.learner import Learner
from influsub_al.labelling.model import Model, learnable
from influsub_al.labelling.state import State
from influsub_al.rows.containers import take_rows
from influsub_al.subset.suspects import suspect_labels

MIN_LABELS = 30
MIN_EXAMPLES = 5  # the few examples of a new class always surprise the model
SHOWN = 10


class Suspect(NamedTuple):
    position: int  # the row's key
    label: Label
    instead: Label  # what a model says that has seen none of the suspects


class Review:
    def __init__(self, state: State) -> None:
        self._state = state
        self._dismissed = {key: from_json(label) for key, label in state.get("dismissed", [])}
        self._suspects: list[Suspect] = []
        self.checked = 0  # how many labels the last search covered

    def open_suspects(self, answers: Answers) -> list[Suspect]:
        return [
            one
            for one in self._suspects
            if answers.labels.get(one.position) == one.label != self._dismissed.get(one.position)
        ]

    def dismiss(self, key: int) -> None:
        """A person has looked again, and the label stands."""
        self._dismissed = self._dismissed | {
            one.position: one.label for one in self._suspects if one.position == key
        }
        self._state.put("dismissed", list(self._dismissed.items()))

    def prepare(self, learner: Learner) -> Callable[[], None]:
        """The search, with its own copy of the data, so that any thread can run it."""
        model, keys = learner.own, learner.labelled()[0]
        if (
            not model
            or len(keys) < MIN_LABELS
            or model.features is not learner.pool.fitted
            or not learner.pool.has_features(keys)
        ):
            return lambda: None
        keys, labels = learnable(model.kind, keys, learner.labels(keys))
        X = learner.pool.inputs(keys)
        return lambda: self._search(model, keys, X, labels)

    def _search(self, model: Model, keys: list[int], X: Any, labels: list[Label]) -> None:
        y, counts, is_class = model.kind.targets(labels), Counter(labels), isinstance(model.kind, Choice)
        losses = suspect_labels(model.estimator, X, y)
        # A class: less likely than a fraction of blind chance. Otherwise: far beyond the usual loss.
        limit = math.log(max(10, 2 * len(counts))) if is_class else max(8 * losses.mean(), 1e-9)
        worst = [
            at
            for at in np.argsort(-losses)
            if losses[at] > limit
            and (not is_class or counts[labels[at]] >= MIN_EXAMPLES)
            and self._dismissed.get(keys[at]) != labels[at]
        ][:SHOWN]
        guesses = []
        if worst:
            others = np.delete(np.arange(len(keys)), worst)
            unbiased = clone(model.estimator).fit(take_rows(X, others), y[others])
            guesses = model.kind.guess(unbiased, take_rows(X, np.array(worst)))
        self._suspects = [
            Suspect(keys[at], labels[at], instead)
            for at, (instead, _) in zip(worst, guesses, strict=True)
            if instead != labels[at]
        ]
        self.checked = len(keys)
