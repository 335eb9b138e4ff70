"""Weighs another model's guess for a row against our own model's output, by the labels so far.

A row's `Advice` is two numbers: its guess's code, which is 0 for none, and the guess's sureness.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import lsq_linear, minimize
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from influsub_al.estimators.outputs import probabilities
from influsub_al.estimators.unwrap import Estimator
from influsub_al.influence.greedy import Array
from influsub_al.rows.containers import Rows

CHANCE_FLOOR = 1e-4
USUAL_ODDS = 3.0  # that a guess is right, before any label
OWN_SAY, OWN_SAY_HALVED = 0.7, 40  # our model's expected weight, and the labels at which it has half of that
SURENESS_SAY, LEAST_SAY = 0.7, 0.1
SPREADS = np.array([0.2, 0.7, 0.3, 1.0])  # how far labels may move each of the four weights
USELESS_SURPRISE = 3.0  # in log evidence, that the guesses tell nothing
MIX_UP_SPREAD, UNKNOWN_SPREAD = 0.5, 2.5  # the same for what a guess says of other classes
MOST_MIX_UPS, MOST_CELLS = 20_000, 1_000_000
GUESSES_WORTH = 2.0  # labels, that a guessed number is right as it stands


class Advice(NamedTuple):
    codes: NDArray[np.intp]
    sureness: Array  # about standard normal, and 0 where it is not known

    def beside(self, features: Rows) -> Rows:
        """One matrix, for a query, which takes rows apart and puts them together again."""
        columns = np.column_stack(self).astype(np.float32)
        return (
            sp.hstack([features, columns], "csr") if sp.issparse(features) else np.hstack([features, columns])
        )

    def take(self, rows: Any) -> "Advice":
        return Advice(self.codes[rows], self.sureness[rows])


@dataclass(eq=False, repr=False)
class _Advised(BaseEstimator):  # type: ignore[misc]
    """Takes a pair of our model's inputs and the `Advice`, or the matrix that `Advice.beside` makes."""

    own: Estimator | None  # None where there is nothing but the guesses to go by

    @property
    def leading_member(self) -> Estimator:
        """A query measures distances in our model's features."""
        return Pipeline([("part", FunctionTransformer(lambda X: X[:, :-2])), ("model", self.own)])

    def _apart(self, X: Any) -> tuple[Rows, Advice]:
        if isinstance(X, tuple):
            return X
        codes, sureness = (X[:, -2:].toarray() if sp.issparse(X) else X[:, -2:]).T
        return X[:, :-2], Advice(codes.astype(np.intp), sureness)


@dataclass(eq=False, repr=False)
class AdvisedClassifier(_Advised):
    """A logistic model of our own log-odds, the guess, the guess times its sureness, and usual mix-ups."""

    classes_: NDArray[Any]
    columns: NDArray[np.intp]  # for each class of our own model, its place among these
    said: sp.csr_matrix  # (codes, classes): 1 where a guess names a class. An unknown word names none.
    several: bool

    def own_logits(self, estimator: Estimator | None, X: Rows, count: int) -> Array:
        if estimator is None:
            return np.zeros((count, len(self.classes_)), np.float32)
        return self.as_logits(probabilities(estimator, X))

    def as_logits(self, own_chances: Array) -> Array:
        chances = np.zeros((len(own_chances), len(self.classes_)), np.float32)
        chances[:, self.columns] = own_chances
        return np.asarray(np.log((chances + CHANCE_FLOOR) / (1 - self.several * chances + CHANCE_FLOOR)))

    def fit(self, logits: Array, advice: Advice, targets: Array) -> Self:
        """`logits` come from models that did not see the row. `targets` is 0 or 1, (rows, classes).

        It is fitted from two starts, that the guesses are good and that they are useless. The likelier wins.
        """
        classes = len(self.classes_)
        rows = np.flatnonzero(advice.codes)[: MOST_CELLS // classes]
        logits, advice, targets = logits[rows].astype(float), advice.take(rows), targets[rows]
        own_say = OWN_SAY * (len(rows) + 1) / (len(rows) + OWN_SAY_HALVED)
        lead = np.log(USUAL_ODDS * (classes * USUAL_ODDS if self.several else max(classes - 1, 1)))
        usual = np.array([own_say, lead, SURENESS_SAY, self.several * (np.log(USUAL_ODDS) - lead)])

        counts = np.bincount(advice.codes, minlength=self.said.shape[0])
        watched = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_MIX_UPS // classes)]
        self._watched = sp.identity(len(counts), np.float32, "csc")[:, watched].tocsr()
        is_known = self.said[watched].getnnz(axis=1) > 0
        spreads = np.r_[SPREADS, np.repeat(np.where(is_known, MIX_UP_SPREAD, UNKNOWN_SPREAD), classes)]
        spreads[1] *= max(1.0, lead / 3)
        usual = np.pad(usual, (0, len(watched) * classes))
        said, by_code = self.said[advice.codes].toarray(), self._watched[advice.codes].T

        def loss(steps: Array, expected: Array) -> tuple[float, Array]:
            self._weights = expected + spreads * steps
            blended = self._blend(logits, advice)
            if self.several:
                fit, residual = log_expit(blended * (2 * targets - 1)), expit(blended) - targets
            else:
                logs = log_softmax(blended, axis=1)
                fit, residual = logs * targets, np.exp(logs) - targets
            on_said = (residual * said).sum(axis=1)
            slopes = [(residual * logits).sum(), on_said.sum(), on_said @ advice.sureness, residual.sum()]
            slope = np.r_[slopes, (by_code @ residual).ravel()]
            return steps @ steps / 2 - fit.sum(), steps + spreads * slope

        fits = []
        for expected, surprise in ((usual, 0.0), (np.eye(1, len(usual))[0], USELESS_SURPRISE)):
            # With nothing to learn from, a left-out label shows in our model's output with the wrong sign.
            bounds = [(-expected[0] / spreads[0], None), *[(None, None)] * (len(usual) - 1)]
            best = minimize(loss, 0 * usual, (expected,), jac=True, bounds=bounds, options={"maxiter": 60})
            fits.append((best.fun + surprise, expected + spreads * best.x))
        self._weights = min(fits, key=lambda fit: fit[0])[1]
        self.trust = float(np.clip(self._weights[1] / lead, 0, 1))
        return self

    def _blend(self, logits: Array, advice: Advice, least: float = -np.inf) -> Array:
        own, guess, sureness, level = self._weights[:4].tolist()
        said = self.said[advice.codes].tocoo()
        mix_ups = self._weights[4:].reshape(-1, len(self.classes_)).astype(logits.dtype)
        blended = own * logits + level + self._watched[advice.codes] @ mix_ups
        blended[said.row, said.col] += np.maximum(guess + sureness * advice.sureness[said.row], least)
        blended[advice.codes == 0] = logits[advice.codes == 0]
        return np.asarray(blended)

    def predict_proba(self, X: Any) -> Array:
        inputs, advice = self._apart(X)
        least = min(LEAST_SAY, self._weights[1])  # being unsure does not turn a guess against itself
        blended = self._blend(self.own_logits(self.own, inputs, len(advice.codes)), advice, least).astype(
            float
        )
        return np.asarray(expit(blended) if self.several else softmax(blended, axis=1))

    def predict(self, X: Any) -> NDArray[Any]:
        chances = self.predict_proba(X)
        return (chances > 0.5).astype(int) if self.several else self.classes_[chances.argmax(axis=1)]


@dataclass(eq=False, repr=False)
class AdvisedRegressor(_Advised):
    """A line through our own number and the guessed one, which may be off by a constant or a factor."""

    said: Array  # for each code

    def fit(self, own: Array, advice: Advice, y: Array) -> Self:
        rows = advice.codes > 0
        guessed, own, y = self.said[advice.codes[rows]], own[rows], y[rows]
        self._middle, unit = float(self.said[1:].mean()), float(self.said[1:].std()) or 1.0
        self._own_middle = float(own.mean()) if len(own) else 0.0
        design = np.column_stack([own - self._own_middle, guessed - self._middle, np.full(len(y), unit)])
        pull = GUESSES_WORTH**0.5 * np.diag([float(y.std()) if len(y) > 1 else unit, unit, unit / 4])
        weights = lsq_linear(
            np.vstack([design, pull]) / unit,
            np.r_[y - guessed, 0, 0, 0] / unit,
            ([0, -np.inf, -np.inf], np.inf),
        ).x
        self._weights, self.trust = weights * [1, 1, unit], float(np.clip(1 + weights[1], 0, 1))
        return self

    def predict(self, X: Any) -> Array:
        inputs, advice = self._apart(X)
        guessed = self.said[advice.codes]
        own = (
            np.full(len(guessed), self._own_middle)
            if self.own is None
            else np.ravel(self.own.predict(inputs))
        )
        design = np.column_stack([own - self._own_middle, guessed - self._middle, np.ones(len(own))])
        unguessed = self._middle + self._weights[2] if self.own is None else own
        return np.asarray(np.where(advice.codes > 0, guessed + design @ self._weights, unguessed))
