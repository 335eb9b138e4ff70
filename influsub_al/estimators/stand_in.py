"""The smooth problem in which influence is taken: a kernel, and the loss's curvature and residual per row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from influsub_al.estimators.costs import row_weights
from influsub_al.estimators.geometry import comparable, decorrelated, untrained_features
from influsub_al.estimators.outputs import LOGITS_PER_MARGIN, Outputs
from influsub_al.estimators.smooth import SmoothModel
from influsub_al.estimators.unwrap import Estimator, innermost
from influsub_al.influence.contest import Contest, curvature_at
from influsub_al.influence.covariance import Sites
from influsub_al.influence.greedy import Array
from influsub_al.influence.kernels import Blend, BlendKernel, Indices, LinearKernel
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Rows, count_rows, stack_rows, take_rows

LOGIT_VARIANCE = 20.0  # the prior; results hardly move between 6 and 60
# What a linear model learns from a row reaches further.
FLEXIBLE, LINEAR, LINEAR_REGRESSION = Blend(0.3, 0.85), Blend(0.3, 1.4), Blend(0.7, 1.4)
NOISE_CLASSLESS = 0.03  # one label is enough to know of a class
NOISE_SHARE = 0.15  # regression: the label noise over the prior variance
FREE_VARIANCE = 1e7  # stands for no penalty, in units of what one row can tell


@dataclass(frozen=True)
class Part:
    """Some rows as the final model sees them, with their labels if they have any."""

    features: Rows
    y: Labels | None
    contest: Contest

    @classmethod
    def of(cls, outputs: Outputs, features: Rows, y: Labels | None = None) -> "Part":
        if outputs.classes:
            return cls(features, y, outputs.contest(features, y))
        return cls(features, y, Contest.single_output(count_rows(features)))

    def take(self, rows: Indices) -> "Part":
        return Part(
            take_rows(self.features, rows), None if self.y is None else self.y[rows], self.contest.take(rows)
        )


@dataclass(frozen=True)
class StandIn:
    """Arrays cover the rows of all parts, in order."""

    sites: Sites
    residual: Array  # (rows, outputs): −∂loss/∂output, zero without a label
    unit: float = 1.0  # the user's loss per unit of the stand-in's
    residual_scale: float = 1.0  # `residual` over `residuals(...)`


def residuals(outputs: Outputs, part: Part, smooth: SmoothModel | None) -> Array:
    """(rows, outputs): −∂loss/∂output of labelled rows, in the model's own units."""
    assert part.y is not None
    if outputs.classes:
        return part.contest.residual[:, None]
    if smooth is None:
        predicted = np.asarray(outputs.estimator.predict(part.features))
        return np.asarray(part.y.reshape(len(part.y), -1) - predicted.reshape(len(part.y), -1))
    gradient = smooth.loss.gradient(smooth.outputs(_matrix(part.features)), smooth.targets(part.y))
    return -gradient[:, : smooth.n_predictions]


def cold_kernel(estimator: Estimator, rows: Rows, typical: Indices) -> BlendKernel:
    features = comparable(untrained_features(estimator, rows), typical, innermost(estimator).model)
    return BlendKernel(features, typical, 0.5, LINEAR)


def classless_sites(kernel: BlendKernel, count: int) -> Sites:
    """One output, equally uncertain everywhere: the picks then spread over typical rows."""
    return Sites(
        kernel, Contest.single_output(count), np.full(count, 0.5 / (NOISE_CLASSLESS * kernel.variance))
    )


def blend_stand_in(
    outputs: Outputs, parts: Sequence[Part], typical: Indices, by_class: Array | None
) -> StandIn:
    inner = innermost(outputs.estimator)
    features = comparable(
        stack_rows([inner.transform(part.features) for part in parts]), typical, inner.model
    )
    contest = Contest.joined([part.contest for part in parts])
    is_linear = hasattr(inner.model, "coef_")
    if outputs.classes:
        # A gap is the difference of two logits, except where each output has only one.
        variance = LOGIT_VARIANCE / (2 if outputs.n_classes == 2 * len(outputs.live) else 1)
        return _logistic(
            BlendKernel(features, typical, variance, LINEAR if is_linear else FLEXIBLE), contest, by_class
        )
    labels = [part.y for part in parts if part.y is not None]
    spread = (float(np.concatenate(labels).var(axis=0).mean()) if labels else 0.0) or 1.0
    width = labels[0].size // len(labels[0]) if labels else 1
    errors = [
        np.zeros((len(part.contest.gap), width)) if part.y is None else residuals(outputs, part, None)
        for part in parts
    ]
    kernel = (
        BlendKernel(decorrelated(features, typical), typical, 0.5, LINEAR_REGRESSION)
        if is_linear
        else BlendKernel(features, typical, 0.5, FLEXIBLE)
    )
    sites = Sites(kernel, contest, np.full(len(contest.gap), 1 / NOISE_SHARE))
    scale = 1 / (NOISE_SHARE * spread**0.5)
    return StandIn(sites, scale * np.concatenate(errors), 2 * NOISE_SHARE * spread, scale)


def own_stand_in(
    outputs: Outputs, smooth: SmoothModel, parts: Sequence[Part], by_class: Array | None
) -> StandIn:
    """A linear model's own loss and penalty."""
    blocks = [_matrix(part.features) for part in parts]
    features, contest = stack_rows(blocks).astype(np.float64), Contest.joined([p.contest for p in parts])
    if isinstance(outputs.estimator, LogisticRegression):
        kernel = _own_kernel(smooth, features, 0.25, 1 if outputs.n_classes > 2 else 0.5)
        return _logistic(kernel, contest, by_class)
    if outputs.classes:  # a row with no label, or one that the model has not seen, gets the predicted one
        labels = outputs.classes[0][np.where(contest.first_won == 0, contest.second, contest.first)]
    else:
        labels = np.concatenate(
            [outputs.estimator.predict(p.features) if p.y is None else p.y for p in parts]
        )
    targets, raw = smooth.targets(labels), smooth.outputs(features)
    curvature, residual = smooth.loss.curvature(raw, targets).diagonal, -smooth.loss.gradient(raw, targets)
    if not outputs.classes:
        curvature = np.maximum(curvature[:, 0], 1e-12)
        kernel = _own_kernel(smooth, features, float(curvature.mean()), 0.5)
        residual = residual[:, : smooth.n_predictions]
        # The information term assumes noise of the size that the curvature implies; measure the real size.
        labelled = np.concatenate([np.full(len(p.contest.gap), p.y is not None) for p in parts])
        noise = float(np.square(residual[labelled]).mean() / curvature[labelled].mean()) or 1.0
        return StandIn(Sites(kernel, contest, curvature), residual / np.sqrt(noise), noise, noise**-0.5)
    # Squared losses on ±1, restated for the gap, which is in logits.
    index, weights = np.arange(len(raw)), row_weights(contest, by_class)
    if raw.shape[1] == 1:
        curvature, residual, share = curvature[:, 0], residual[:, 0] * (contest.first - contest.second), 0.5
    else:
        curvature = (curvature[index, contest.first] + curvature[index, contest.second]) / 4
        residual, share = (residual[index, contest.first] - residual[index, contest.second]) / 2, 1
    kernel = _own_kernel(smooth, features, 2, share * LOGITS_PER_MARGIN**2)
    sites = Sites(kernel, contest, np.maximum(weights * curvature / LOGITS_PER_MARGIN**2, 1e-12))
    return StandIn(sites, (weights * residual / LOGITS_PER_MARGIN)[:, None])


def _matrix(features: Rows) -> Rows:
    return (
        features if sp.issparse(features) or isinstance(features, np.ndarray) else np.asarray(features, float)
    )


def _logistic(kernel: BlendKernel | LinearKernel, contest: Contest, by_class: Array | None) -> StandIn:
    weights = row_weights(contest, by_class)
    return StandIn(
        Sites(kernel, contest, weights * curvature_at(contest.gap)), (weights * contest.residual)[:, None]
    )


def _own_kernel(smooth: SmoothModel, features: Rows, curvature: float, factor: float) -> LinearKernel:
    """`factor` is ½ for one output, because a pair's overlap with itself is 2."""
    penalty, is_sparse = smooth.penalty[:, 0], sp.issparse(features)
    if not is_sparse and not penalty[-1]:  # a free intercept absorbs the shift, which saves precision
        features = features - features.mean(axis=0)
    ones = np.ones((features.shape[0], 1))
    design: Rows = sp.hstack([features, ones], format="csr") if is_sparse else np.hstack([features, ones])
    squares = np.asarray((design.power(2) if is_sparse else design**2).mean(axis=0)).ravel()
    floor = curvature * np.where(squares > 0, squares, 1) / FREE_VARIANCE
    scale = np.sqrt(factor / np.maximum(penalty, floor))
    return LinearKernel(design @ sp.diags(scale) if is_sparse else design * scale)
