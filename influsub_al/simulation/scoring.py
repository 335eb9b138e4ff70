"""The scores that simulations and subsamples are reported in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

from influsub_al.estimators.unwrap import Estimator
from influsub_al.rows.checks import Labels, check_choice
from influsub_al.rows.containers import Rows

LOPSIDED = 0.9  # with a class this common, accuracy cannot tell a model from a constant


def accuracy(true: Labels, predicted: Labels) -> float:
    return float(np.mean(true == predicted))


def balanced_accuracy(true: Labels, predicted: Labels) -> float:
    return float(pd.Series(true == predicted).groupby(true).mean().mean())


METRICS: dict[str, Any] = {"accuracy": accuracy, "balanced-accuracy": balanced_accuracy, "r2": r2_score}
TITLES = {"accuracy": "accuracy", "balanced-accuracy": "balanced accuracy", "r2": "R²"}


def choose_metric(name: str | None, y: Labels, *, classes: bool) -> str:
    if name is not None:
        check_choice("metric", name, ["accuracy", "balanced-accuracy"] if classes else ["r2"])
        return name
    if not classes:
        return "r2"
    return "balanced-accuracy" if pd.Series(y).value_counts(normalize=True).max() > LOPSIDED else "accuracy"


def fit_and_predict(estimator: Estimator, X: Rows, y: Labels, X_test: Rows) -> tuple[Estimator, Labels]:
    """A fitted copy and its predictions. With one class, that class is predicted and the copy is unfitted."""
    model = clone(estimator)
    is_one_class = is_classifier(model) and (y == y[0]).all()
    with expecting_few_labels():
        return model, (DummyClassifier() if is_one_class else model).fit(X, y).predict(X_test)


@contextmanager
def expecting_few_labels() -> Iterator[None]:
    """Silences two warnings that a few labels bring on, and that would be repeated for every fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        yield
