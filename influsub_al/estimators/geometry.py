"""The features that a model sees, as numbers on a scale where distances between rows mean something."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from influsub_al.estimators.unwrap import Estimator, innermost
from influsub_al.influence.kernels import Indices
from influsub_al.rows.containers import Rows

UNEQUAL_UNITS = 20  # columns further apart than this were never put on one scale
WHITENING_FLOOR = 0.3  # of the mean variance; directions far below it are mostly noise
MAX_WHITENED = 256
FURTHEST = 1e9  # in typical units; the squares of a row must sum within single precision
_UNIT_SAMPLE = 256


def untrained_features(estimator: Estimator, rows: Rows) -> Rows:
    """The rows through the estimator's own transformers, fitted on them without labels."""
    for step in innermost(estimator).steps:
        with suppress(TypeError, ValueError):  # a step that needs labels is left out
            rows = clone(step).fit_transform(rows)
    return rows


def comparable(features: Rows, typical: Indices, model: Estimator) -> Any:
    """Finite float32 features, dense or CSR. The rows `typical` set each column's scale."""
    always = _ignores_scale(model)
    if sp.issparse(features):
        return _comparable_sparse(features, always)
    if isinstance(features, np.ndarray) and features.dtype.kind in "biuf":
        return _comparable_dense(features.reshape(len(features), -1), typical, always)
    numbers, words = _split_columns(features)
    if not words:
        return _comparable_dense(numbers, typical, always)
    # A category is a text of one word, so one vectoriser serves both.
    vectoriser = TfidfVectorizer(token_pattern=r"\w+|^\W*$", dtype=np.float32)
    blocks = [vectoriser.fit_transform(column) for column in words]
    if numbers.size:
        blocks.append(sp.csr_matrix(_comparable_dense(numbers, typical, always=True)))
    return sp.hstack(blocks, format="csr")


def decorrelated(features: Any, typical: Indices, power: float = 1.0) -> Any:
    """Whitened in part: a linear regression must pin down its weak directions as well as its strong ones."""
    if sp.issparse(features) or features.shape[1] > MAX_WHITENED:
        return features
    sample = features[typical] - features[typical].mean(axis=0)
    variances, axes = np.linalg.eigh(sample.T @ sample)
    scales = (variances + WHITENING_FLOOR * variances.mean() + 1e-12) ** (-power / 2)
    return features @ ((axes * scales) @ axes.T)


def _ignores_scale(model: Estimator) -> bool:
    return type(model).__module__.startswith(
        (
            "sklearn.tree",
            "sklearn.ensemble",
            "sklearn.naive_bayes",
            "sklearn.discriminant",
            "xgboost",
            "lightgbm",
        )
    )


def _split_columns(features: Rows) -> tuple[Any, list[list[str]]]:
    if not isinstance(features, pd.DataFrame):
        features = [np.ravel(row) if isinstance(row, np.ndarray | list) else row for row in features]
    numbers, words = [], []
    for _, column in pd.DataFrame(features).infer_objects().items():
        if column.dtype.kind in "mM":
            column = (column - column.min()).dt.total_seconds()
        if pd.api.types.is_numeric_dtype(column):
            numbers.append(column.to_numpy(float, na_value=np.nan))
        else:
            words.append(list(map(str, column)))
    return np.array(numbers).T, words


def _comparable_dense(features: Any, typical: Indices, always: bool) -> Any:
    return with_short_tails(on_one_scale(features, typical, always), typical)


def on_one_scale(features: Any, typical: Indices, always: bool) -> Any:
    """Centred on the median and near 1. Columns share a unit, unless `always` or theirs are far apart."""
    features = features.astype(np.result_type(features, np.float32), copy=False)
    if not np.isfinite(features).all():
        frame = pd.DataFrame(np.where(np.isfinite(features), features, np.nan))
        features = frame.fillna(frame.median()).fillna(0).to_numpy()
    sample = np.sort(features[typical[:_UNIT_SAMPLE]].T)
    middle = sample[:, sample.shape[1] // 2]
    features = features - middle
    features /= _divisors(_units(np.abs(sample - middle[:, None]), features), always)
    return features.clip(-FURTHEST, FURTHEST, out=features).astype(np.float32, copy=False)


def with_short_tails(centred: Any, typical: Indices) -> Any:
    """Beyond about one standard deviation, values grow only as their root."""
    sample = centred[typical[:_UNIT_SAMPLE]]
    tail = np.sqrt(np.square(sample).sum() / (len(sample) * max(int(centred.any(axis=0).sum()), 1)))
    if not tail:
        return centred
    damping = np.square(centred * np.float32(1 / tail))
    damping += 1
    return np.divide(centred, np.sqrt(np.sqrt(damping, out=damping), out=damping), out=damping)


def _units(deviations: Any, features: Any) -> Any:
    """Each column's median distance from its median, among the rows that differ.

    That is one step for an indicator however rare it is, and no outlier moves it.
    """
    deviations.sort()
    count = deviations.shape[1]
    differing = np.count_nonzero(deviations, axis=1)
    units = deviations[np.arange(len(deviations)), count - 1 - differing // 2]
    units[differing == 0] = np.abs(features[:, differing == 0]).max(axis=0)
    return units


def _comparable_sparse(features: Any, always: bool) -> Any:
    features = sp.csr_matrix(features)
    # Dropping unused columns makes the cost independent of the vocabulary's size.
    columns, used = pd.factorize(features.indices)
    values = np.nan_to_num(features.data.astype(np.float64), posinf=0, neginf=0)
    count = np.bincount(columns, minlength=1)
    mean = np.bincount(columns, values, 1) / features.shape[0]
    filled = count == features.shape[0]  # such a column can be centred for free
    values -= np.where(filled, mean, 0)[columns]
    units = np.sqrt(np.bincount(columns, values**2, 1) / np.maximum(count, 1))
    values = (values / _divisors(units, always)[columns]).clip(-FURTHEST, FURTHEST)
    shape = features.shape[0], max(len(used), 1)
    return sp.csr_matrix((values.astype(np.float32), columns, features.indptr.copy()), shape)


def _divisors(units: Any, always: bool) -> Any:
    varied = units[units > 0]
    if not len(varied):
        return np.ones_like(units)
    is_unequal = varied.max() > UNEQUAL_UNITS * np.quantile(varied, 0.1, method="lower")
    return np.where(units > 0, units, 1) if always or is_unequal else np.full_like(units, varied.max())
