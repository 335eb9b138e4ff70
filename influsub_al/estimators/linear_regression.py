"""A least-squares regressor as its own normal equations, beside a flexible belief about the truth."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from influsub_al.estimators.geometry import decorrelated, on_one_scale, with_short_tails
from influsub_al.estimators.smooth import NoHessianError, SmoothModel, smooth_model
from influsub_al.estimators.stand_in import Part
from influsub_al.estimators.unwrap import Estimator
from influsub_al.influence.batching import Roles
from influsub_al.influence.greedy import Array
from influsub_al.influence.kernels import Indices, TrendKernel
from influsub_al.influence.least_squares import LeastSquaresProblem, Process
from influsub_al.influence.losses import SquaredError
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import stack_rows

MAX_FEATURES = 128
CANDIDATE_CELLS = 80_000  # what each pick reads, so wider rows make fewer candidates
LEAST_PENALTY = 1e-4  # stands for none, per unit of a column's variance
LINEAR_VARIANCE, LEVEL_VARIANCE = 4.0, 25.0  # the prior, over that of what a line misses
NOISE = 0.12  # in the same unit
GROWTH = 0.65  # what it misses grows by this power of a row's squared distance from the centre
WHITENING = 0.7
RELEVANCE = 3.5  # how far a column that the model leans on is stretched
PREDICTION_SHARE = 0.3  # of the features' variance: what a line misses often follows its own output
LENGTH = 1.2
FURTHEST = 1000.0  # in typical distances; more would only cost precision


def least_squares_model(model: Estimator, y: Labels | None) -> SmoothModel | None:
    """The model's description, if it minimises squared error over few enough features."""
    with suppress(NoHessianError):
        smooth = smooth_model(model, y)
        is_regression = smooth.classes is None and isinstance(smooth.loss, SquaredError)
        if is_regression and len(smooth.parameters) <= MAX_FEATURES + 1:
            return smooth
    return None


def least_squares_problem(
    smooth: SmoothModel, parts: Sequence[Part], roles: Roles, *, typical: Indices, size: int
) -> LeastSquaresProblem:
    stacked = stack_rows([part.features for part in parts])
    features = np.asarray(stacked.toarray() if sp.issparse(stacked) else stacked, np.float64)
    predicted = smooth.outputs(features)
    is_labelled = np.concatenate([np.full(len(part.contest.gap), part.y is not None) for part in parts])
    labels = np.vstack([smooth.targets(part.y) for part in parts if part.y is not None])
    kernel = _kernel(features, predicted, smooth.parameters[:-1], typical)
    truth = Process(kernel, kernel.diagonal() + NOISE * kernel.amplitude, np.flatnonzero(is_labelled), labels)

    penalty = smooth.penalty.mean(axis=1) / 2  # the loss is the whole square
    if np.isfinite(penalty[-1]):
        design = np.column_stack([features - features[typical].mean(axis=0), np.ones(len(features))])
    else:
        design, penalty = features, penalty[:-1]
    units = np.sqrt(np.square(design).mean(axis=0))
    units[units == 0] = 1
    candidates = roles.candidates[: size + CANDIDATE_CELLS // len(units)]
    roles = replace(roles, candidates=candidates, weights=roles.weights / roles.weights.sum())
    penalty = np.maximum(penalty / units**2, LEAST_PENALTY)
    return LeastSquaresProblem(design / units, penalty, predicted, truth, roles)


def _kernel(features: Array, predicted: Array, coefficients: Array, typical: Indices) -> TrendKernel:
    scaled = on_one_scale(features, typical, always=False)
    local = decorrelated(with_short_tails(scaled, typical), typical, WHITENING)
    leaning = np.square(coefficients).sum(axis=1) * features[typical].var(axis=0)
    local = _unit_spread(local * np.sqrt(1 + RELEVANCE * leaning / (leaning.mean() or 1)), typical)
    output = PREDICTION_SHARE**0.5 * _unit_spread(predicted, typical).clip(-3, 3)
    local = _unit_spread(np.hstack([local, output]), typical) / LENGTH

    trend = scaled - scaled[typical].mean(axis=0, dtype=np.float64)
    squares = np.square(trend).sum(axis=1)
    usual = float(np.median(squares[typical]) or squares.mean() or 1)
    trend, squares = (trend / usual**0.5).clip(-FURTHEST, FURTHEST), np.minimum(squares / usual, FURTHEST**2)
    return TrendKernel(
        np.column_stack([LINEAR_VARIANCE**0.5 * trend, np.full(len(trend), LEVEL_VARIANCE**0.5)]),
        local.astype(np.float32),
        ((1 + squares) / 2) ** (GROWTH / 2),
    )


def _unit_spread(features: Array, typical: Indices) -> Array:
    sample = features[typical]
    return np.asarray((features - sample.mean(axis=0)) / (np.sqrt(sample.var(axis=0).sum()) or 1))
