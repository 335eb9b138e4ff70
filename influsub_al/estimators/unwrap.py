"""Look through Pipelines, searches and other wrappers to the model and the features that it sees."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline

from influsub_al.rows.containers import Rows

Estimator: TypeAlias = Any

_ONE_PER_OUTPUT = (
    OneVsRestClassifier,
    OneVsOneClassifier,
    OutputCodeClassifier,
    MultiOutputClassifier,
    MultiOutputRegressor,
)
_BLENDS = (VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor)


@dataclass(frozen=True)
class Unwrapped:
    steps: tuple[Estimator, ...]
    model: Estimator

    def transform(self, rows: Rows) -> Rows:
        for step in self.steps:
            rows = step.transform(rows)
        return rows


def unwrap(estimator: Estimator) -> Unwrapped:
    """The transformers and the final model, which together predict exactly as the estimator does."""
    if isinstance(estimator, Pipeline):
        # Not every step transforms: there are "passthrough", None and resamplers.
        steps = tuple(step for _, step in estimator.steps[:-1] if hasattr(step, "transform"))
        last = unwrap(estimator.steps[-1][1])
        return Unwrapped(steps + last.steps, last.model)
    if isinstance(estimator, BaseSearchCV):
        return unwrap(getattr(estimator, "best_estimator_", estimator.estimator))
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    return Unwrapped((), estimator)


def innermost(estimator: Estimator) -> Unwrapped:
    """Like `unwrap`, but also inside wrappers that combine several models, where one speaks for all."""
    outer = unwrap(estimator)
    member = _first_member(outer.model)
    if member is None:
        return outer
    inner = innermost(member)
    return Unwrapped(outer.steps + inner.steps, inner.model)


def picks_columns(estimator: Estimator) -> bool:
    """Whether it has transformers, which may take some columns by name and leave the rest."""
    return bool(innermost(estimator).steps)


def weight_keyword(estimator: Estimator) -> str:
    """The argument of `fit` that reaches the final model as its `sample_weight`."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_keyword(last)}"
    return weight_keyword(estimator.estimator) if isinstance(estimator, BaseSearchCV) else "sample_weight"


def fit_transformers(estimator: Estimator, X: Rows, y: Any) -> tuple[Unwrapped, Rows]:
    """Copies of a Pipeline's steps fitted to all rows, with an unfitted last one, and what that would see."""
    parts = unwrap(estimator)
    steps = tuple(clone(step) for step in parts.steps)
    for step in steps:
        X = step.fit_transform(X, y) if hasattr(step, "fit_transform") else step.fit(X, y).transform(X)
    return Unwrapped(steps, clone(parts.model)), X


def seeded_copy(estimator: Estimator, seed: int) -> Estimator:
    """An unfitted copy in which every `random_state` left open is set."""
    settings = estimator.get_params()
    unseeded = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def _first_member(model: Estimator) -> Estimator | None:
    if isinstance(model, CalibratedClassifierCV):
        return getattr(model, "calibrated_classifiers_", [model])[0].estimator
    if isinstance(model, TransformedTargetRegressor):
        return getattr(model, "regressor_", model.regressor)
    if isinstance(model, _ONE_PER_OUTPUT):
        # A label that is constant so far gets a placeholder in place of a model.
        real = (m for m in getattr(model, "estimators_", ()) if isinstance(m, type(model.estimator)))
        return next(real, model.estimator)
    if isinstance(model, _BLENDS):
        return getattr(model, "estimators_", [model.estimators[0][1]])[0]
    return getattr(model, "leading_member", None)
