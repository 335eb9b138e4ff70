"""A model that also heeds each row's guess."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.base import clone

from influsub_al.estimators.outputs import probabilities
from influsub_al.features.pool import Pool
from influsub_al.influence.greedy import Array
from influsub_al.labelling.guesses import Guesses
from influsub_al.labelling.kinds import NOTHING, Choices, Guess, Label, Number
from influsub_al.labelling.model import Model, learnable
from influsub_al.labelling.priors import head_classes, said_classes
from influsub_al.models.advice import AdvisedClassifier, AdvisedRegressor
from influsub_al.rows.containers import Positions, take_rows

FOLDS = 3


@dataclass(frozen=True, kw_only=True)
class AdvisedModel(Model):
    guesses: Guesses
    own: Model | None

    def inputs(self, pool: Pool, keys: Sequence[int]) -> Any:
        return pool.inputs(keys) if self.own else None, self.guesses.advice(keys)

    def matrix(self, pool: Pool, keys: Sequence[int]) -> Any:
        return self.guesses.advice(keys).beside(pool.features(keys))

    def guess(self, X: Any) -> list[Guess]:
        guesses = self.kind.guess(self.estimator, X)
        return self.own.gated(guesses, X[0]) if self.own else guesses

    def knows(self, keys: Sequence[int]) -> list[int]:
        if self.own:
            return list(keys)
        return [
            key for key, label in zip(keys, self.guesses.labels_of(keys), strict=True) if label is not None
        ]


def advise(
    own: Model | None, guesses: Guesses, pool: Pool, keys: Sequence[int], labels: Sequence[Label]
) -> Model | None:
    """Our own model, or none, weighed against the guesses by these labels."""
    kind = guesses.kind
    if not any(label is not None for label in guesses.labels) and not own:
        return None
    keys, labels = learnable(kind, keys, labels)
    tested, outputs = _held_out(own, pool, keys, labels)
    advice, labels = guesses.advice(np.array(keys, np.int64)[tested]), [labels[at] for at in tested]
    estimator: Any = own and own.estimator
    if isinstance(kind, Number):
        if len(guesses.labels) < 2:
            return own
        estimator = AdvisedRegressor(estimator, np.array([0, *guesses.labels[1:]], float))
        estimator.fit(outputs if own else np.zeros(len(labels)), advice, kind.targets(labels))
    else:
        estimator = _classifier(own, guesses, labels)
        if len(estimator.classes_) < 2:
            return own
        if isinstance(kind, Choices) and own and NOTHING not in guesses.labels:
            kind = replace(kind, least=own.kind.least)  # type: ignore[attr-defined]
        y = kind.targets(labels)
        targets = (
            y
            if isinstance(kind, Choices)
            else np.equal.outer(y.astype(estimator.classes_.dtype), estimator.classes_)
        )
        logits = estimator.as_logits(outputs) if own else estimator.own_logits(None, None, len(labels))
        estimator.fit(logits, advice, targets.astype(np.float32))
    return AdvisedModel(kind, pool.fitted, estimator, guesses=guesses, own=own)


def _classifier(own: Model | None, guesses: Guesses, labels: Sequence[Label]) -> AdvisedClassifier:
    kind, said = guesses.kind, said_classes(guesses)
    several = isinstance(kind, Choices)
    known = [] if not own else own.kind.classes if several else own.estimator.classes_.tolist()
    if several and len(kind.classes) == 1:  # as in the targets, a second column says that it does not apply
        said = sp.hstack([said, _says_nothing(guesses)], "csr", np.float32)
        return AdvisedClassifier(own and own.estimator, np.arange(2), np.arange(2), said, several)
    if not several and (NOTHING in (*labels, *guesses.labels) or "" in known):
        said, labels = sp.hstack([said, _says_nothing(guesses)], "csr", np.float32), [NOTHING]
    place = {str(name): at for at, name in enumerate([*kind.classes, ""])}
    place |= {name: at for at, name in enumerate(kind.classes)}
    columns = np.array([place[name] for name in known], np.intp)
    return AdvisedClassifier(own and own.estimator, head_classes(kind, labels), columns, said, several)


def _says_nothing(guesses: Guesses) -> sp.csr_matrix:
    return sp.csr_matrix([[label == NOTHING] for label in guesses.labels])


def _held_out(own: Model | None, pool: Pool, keys: list[int], labels: list[Label]) -> tuple[Positions, Array]:
    """Some labelled rows in random order, with the number or the chances of a model that did not see them."""
    order = np.random.default_rng(0).permutation(len(keys))
    if not own:
        return order, np.zeros(0)
    is_number, several = isinstance(own.kind, Number), isinstance(own.kind, Choices)
    if found := getattr(own.estimator, "held_out_", None):  # the default model has them in closed form
        outputs = found.outputs
        return found.positions, outputs if is_number else expit(outputs) if several else softmax(
            outputs, axis=1
        )
    X, y = pool.inputs(keys), own.kind.targets(labels)
    width = () if is_number else (y.shape[1] if several else len(own.estimator.classes_),)
    outputs, tested = np.zeros((len(keys), *width)), np.zeros(len(keys), bool)
    for fold in np.array_split(order, FOLDS):
        with suppress(ValueError):  # too few labels are left for this estimator
            rest = np.setdiff1d(order, fold)
            fitted, rows = clone(own.estimator).fit(take_rows(X, rest), y[rest]), take_rows(X, fold)
            if is_number or several:
                outputs[fold] = np.ravel(fitted.predict(rows)) if is_number else probabilities(fitted, rows)
            else:
                outputs[np.ix_(fold, np.isin(own.estimator.classes_, fitted.classes_))] = probabilities(
                    fitted, rows
                )
            tested[fold] = True
    return order[tested[order]], outputs[order[tested[order]]]
