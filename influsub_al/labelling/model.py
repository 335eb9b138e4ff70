"""A fitted estimator that speaks in labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from influsub_al.features.pool import Pool
from influsub_al.labelling.kinds import NOTHING, Choices, Guess, Kind, Label, Number
from influsub_al.models.priors import Prior


@dataclass(frozen=True)
class Model:
    kind: Kind  # with the classes that the estimator knows
    features: Any  # the pool's `fitted`, which turns other rows into the estimator's inputs
    estimator: Any
    gate: Any = None  # for a number that is not always asked for: a classifier of whether it is

    def inputs(self, pool: Pool, keys: Sequence[int]) -> Any:
        return pool.inputs(keys)

    def matrix(self, pool: Pool, keys: Sequence[int]) -> Any:
        """The inputs in a form that a query can take rows from."""
        return pool.inputs(keys)

    def guess(self, X: Any) -> list[Guess]:
        return self.gated(self.kind.guess(self.estimator, X), X)

    def knows(self, keys: Sequence[int]) -> list[int]:
        """The rows of which it can say more than chance would."""
        return list(keys)

    def gated(self, guesses: list[Guess], X: Any) -> list[Guess]:
        if self.gate is None:
            return guesses
        applies = self.gate.predict(X)
        return [guess if asked else (NOTHING, None) for guess, asked in zip(guesses, applies, strict=True)]


def learnable(kind: Kind, keys: Sequence[int], labels: Sequence[Label]) -> tuple[list[int], list[Label]]:
    """The rows that the estimator itself learns from. A regressor has no use for "does not apply"."""
    kept = [at for at, label in enumerate(labels) if label != NOTHING or not isinstance(kind, Number)]
    return [keys[at] for at in kept], [labels[at] for at in kept]


def fit_model(
    kind: Kind,
    pool: Pool,
    estimator: Any,
    keys: Sequence[int],
    labels: Sequence[Label],
    prior: Prior | None = None,
) -> Model | None:
    """A copy of `estimator`, or else the default, fitted to these rows.

    The default can start from a `prior`. Without one, there is no model until two labels differ.
    """
    rows, values = learnable(kind, keys, labels)
    if len(set(values)) < 2 and not prior:
        return None
    estimator, gate = clone(pool.default_model(kind.name) if estimator is None else estimator), None
    if prior:
        estimator.set_params(prior=prior)
    with _THREADS.limit(limits=1, user_api="blas"):  # many small products, which more threads only slow down
        estimator.fit(pool.inputs(rows), kind.targets(values))
        if len(rows) < len(keys):
            gate = clone(pool.default_model("choice")).fit(pool.features(keys), np.isin(keys, rows))
    if isinstance(kind, Choices) and (held_out := getattr(estimator, "held_out_", None)):
        kind = kind.tuned(expit(held_out.outputs), [values[at] for at in held_out.positions])
    model = Model(kind, pool.fitted, estimator, gate)
    model.guess(pool.inputs(pool.ready[:1]))  # some estimators only find out here that the labels are too few
    return model


_THREADS = ThreadpoolController()
