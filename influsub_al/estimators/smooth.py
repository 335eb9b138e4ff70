"""A fitted scikit-learn linear model as the problem that it solved:

    minimise  Σ rows weight · loss(features @ coefficients + intercepts, target)  +  ½ Σ penalty · parameter²

`smooth_model` undoes each estimator's own scaling of the loss, the penalty, the intercept and the classes.
"""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import linear_model as linear
from sklearn.base import is_classifier
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from influsub_al.errors import InputError
from influsub_al.influence import losses
from influsub_al.influence.hessian import Hessian, Matrix, linear_outputs, parameter_gradient, row_blocks
from influsub_al.influence.losses import Floats, Loss

RIDGES = (linear.Ridge, linear.RidgeCV, linear.RidgeClassifier, linear.RidgeClassifierCV)
GENERALISED = (linear.PoissonRegressor, linear.GammaRegressor, linear.TweedieRegressor)
SMOOTH = (
    *RIDGES,
    *GENERALISED,
    linear.LinearRegression,
    linear.HuberRegressor,
    linear.LogisticRegression,
    LinearSVC,
)


class NoHessianError(InputError):
    """The estimator does not minimise a smooth loss of linear outputs."""


@dataclass(frozen=True)
class SmoothModel:
    """Outputs and targets are (rows, outputs); a binary classifier has one output."""

    loss: Loss
    parameters: Floats  # (features + 1, outputs), the intercepts last
    penalty: Floats  # shaped like parameters; infinite where one is not fitted
    penalty_share: Floats  # the gradient that each row adds, where the penalty is on the mean loss
    classes: pd.Index | None  # None in regression
    class_weights: Floats | None  # (classes, 1), or (classes, outputs) where they differ by output
    n_predictions: int  # the outputs that users see: all but Huber's scale
    sample_weight: Floats | None  # of the training rows

    def outputs(self, features: Matrix) -> Floats:
        return linear_outputs(features, self.parameters)

    def targets(self, y: Any) -> Floats:
        """Numbers as they are; classes as +1 for the output of the row's class and −1 for the others."""
        if self.classes is None:
            return self._numbers(y)
        signs: Floats = 2 * np.eye(len(self.classes)) - 1
        return np.take(signs[-self.n_predictions :], self.class_positions(y), axis=1).T

    def class_weights_of(self, targets: Floats) -> Floats:
        """Each row's class weight, to multiply arrays of (rows, outputs)."""
        if self.class_weights is None:
            return np.ones((len(targets), 1))
        is_binary = targets.shape[1] == 1
        classes = (targets[:, 0] > 0).astype(int) if is_binary else targets.argmax(axis=1)
        return np.asarray(self.class_weights[classes])

    def training_weights(self, targets: Floats) -> Floats:
        """Each training row's whole weight in the fit, shaped like `class_weights_of`."""
        weights = self.class_weights_of(targets)
        return weights if self.sample_weight is None else weights * self.sample_weight[:, None]

    def hessian(self, features: Matrix, targets: Floats) -> Hessian:
        curvature = self.loss.curvature(self.outputs(features), targets)
        return Hessian(features, curvature.weighted(self.training_weights(targets)), self.penalty)

    def total_loss(self, features: Matrix, targets: Floats) -> float:
        """What the fit minimised. Class weights that differ by output count by their mean."""
        weights, free = self.training_weights(targets).mean(axis=1), np.isfinite(self.penalty)
        data = self.loss.value(self.outputs(features), targets) @ weights
        return float(data + self.penalty[free] @ self.parameters[free] ** 2 / 2)

    def slope(self, features: Matrix, targets: Floats) -> tuple[Floats, Floats]:
        """For each fitted parameter, the squared gradient of `total_loss`, and a size to compare it with.

        At a minimum the rows' gradients cancel. On rows that the model was not fitted to, they add up like a
        random walk, whose expected square is the second array.
        """
        outputs = self.outputs(features)
        gradients = self.loss.gradient(outputs, targets) * self.training_weights(targets)
        rounding = np.finfo(features.dtype).eps ** (2 / 3) * outputs
        squares = gradients**2 + rounding**2  # or an exact fit's noise would pass for a slope
        free = np.isfinite(self.penalty)
        pulls = parameter_gradient(features, gradients.astype(features.dtype))[free]
        shrinkage = self.penalty[free] * self.parameters[free]
        if sparse.issparse(features):
            walk = parameter_gradient(features.power(2, np.float64), squares)
        else:
            blocks = row_blocks(*features.shape)
            walk = np.sum(
                [parameter_gradient(np.square(features[b], dtype=np.float64), squares[b]) for b in blocks],
                axis=0,
            )
        return (pulls + shrinkage) ** 2, np.maximum(walk[free] + shrinkage**2, np.finfo(np.float64).tiny)

    def class_positions(self, y: Any) -> NDArray[np.intp]:
        assert self.classes is not None
        labels = np.asarray(y)
        if labels.size != len(labels):
            raise InputError(f"A classifier needs one label a row, but the labels have shape {labels.shape}.")
        positions = self.classes.get_indexer(labels.ravel())
        if (positions < 0).any():
            unseen = labels.ravel()[positions < 0][:1].tolist()[0]
            raise InputError(
                f"The label {unseen!r} is not among the {len(self.classes)} that the model knows."
            )
        return np.asarray(positions)

    def _numbers(self, y: Any) -> Floats:
        targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        if targets.shape[1] != self.n_predictions:
            raise InputError(f"The model has {self.n_predictions} outputs, but y has {targets.shape[1]}.")
        if not np.isfinite(targets).all():
            raise InputError("The targets hold NaN or infinity.")
        power = self.loss.power if isinstance(self.loss, losses.Tweedie) else 0
        if (power >= 1 and (targets < 0).any()) or (power >= 2 and (targets == 0).any()):
            raise InputError(
                f"A target of {targets.min():g} is outside the range of this model's distribution."
            )
        return targets


def smooth_model(estimator: Any, y_train: Any, sample_weight: Floats | None = None) -> SmoothModel:
    """Describe a linear `estimator` (a Pipeline's last step) that was fitted to the labels `y_train`."""
    check_smooth(estimator)
    check_is_fitted(estimator)
    coefficients = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    coefficients = np.atleast_2d(coefficients).T.astype(np.float64)
    n_predictions = coefficients.shape[1]
    parameters = np.vstack([coefficients, np.broadcast_to(estimator.intercept_, n_predictions)])
    total_weight = len(y_train) if sample_weight is None else float(sample_weight.sum())
    loss, strength = _loss_and_penalty(estimator, n_predictions, total_weight)
    penalty = np.zeros_like(parameters)
    penalty[:-1] = strength
    share = penalty * parameters / total_weight * isinstance(estimator, GENERALISED)
    if not estimator.fit_intercept:
        penalty[-1] = np.inf
    elif _uses_liblinear(estimator):  # its intercept is the coefficient of a constant feature
        scaling = estimator.intercept_scaling
        penalty[-1] = strength / (1 if scaling == "deprecated" else scaling) ** 2
    if isinstance(estimator, linear.HuberRegressor):
        no_coefficients = np.zeros(len(coefficients))
        parameters = np.column_stack([parameters, np.append(no_coefficients, estimator.scale_)])
        penalty = np.column_stack([penalty, np.append(no_coefficients + np.inf, 0)])
        share = np.zeros_like(parameters)
    classes = pd.Index(estimator.classes_) if is_classifier(estimator) else None
    class_weights = _class_weights(estimator, y_train, sample_weight)
    return SmoothModel(loss, parameters, penalty, share, classes, class_weights, n_predictions, sample_weight)


def check_smooth(estimator: Any) -> None:
    """Raise NoHessianError unless `smooth_model` can describe this estimator, fitted or not."""
    if obstacle := _obstacle(estimator):
        raise NoHessianError(
            f"{type(estimator).__name__} {obstacle}, so it has no Hessian to take influence through. "
            "Use LogisticRegression, LinearSVC, Ridge, LinearRegression, HuberRegressor or a Poisson, Gamma "
            "or Tweedie regressor, with an L2 penalty or none. With their defaults, influence_query and "
            "select_subset serve any model."
        )


def _obstacle(estimator: Any) -> str | None:
    if not isinstance(estimator, SMOOTH):
        return "is not one of the smooth linear models"
    if getattr(estimator, "positive", False):
        return "keeps its coefficients positive"
    if _has_l1_penalty(estimator):
        return "has an L1 penalty"
    if isinstance(estimator, LinearSVC) and (estimator.loss == "hinge" or estimator.multi_class != "ovr"):
        return "has a hinge loss with a kink"
    return None


def _has_l1_penalty(estimator: Any) -> bool:
    penalty = getattr(estimator, "penalty", "by ratio")
    if penalty in ("l1", "l2", None):
        return bool(penalty == "l1")
    ratio = getattr(estimator, "l1_ratio_", getattr(estimator, "l1_ratio", 0))
    return any(np.ravel(ratio)) and getattr(estimator, "C", 1) != np.inf


def _uses_liblinear(estimator: Any) -> bool:
    return isinstance(estimator, LinearSVC) or getattr(estimator, "solver", None) == "liblinear"


def _loss_and_penalty(estimator: Any, n_outputs: int, total_weight: float) -> tuple[Loss, Any]:
    if isinstance(estimator, linear.LinearRegression):
        return losses.SquaredError(), 0.0
    if isinstance(estimator, RIDGES):
        return losses.SquaredError(), 2 * np.asarray(_chosen(estimator, "alpha"))
    if isinstance(estimator, linear.HuberRegressor):
        return losses.Huber(estimator.epsilon), 2 * estimator.alpha
    if isinstance(estimator, GENERALISED):
        power = getattr(estimator, "power", 1 if isinstance(estimator, linear.PoissonRegressor) else 2)
        link = getattr(estimator, "link", "log")
        log_link = link == "log" or (link == "auto" and power > 0)
        return losses.Tweedie(power, log_link), 2 * total_weight * estimator.alpha
    strength = 0.0 if getattr(estimator, "penalty", "l2") is None else _classifier_penalty(estimator)
    if isinstance(estimator, LinearSVC):
        return losses.SquaredHinge(), strength
    one_vs_rest = _uses_liblinear(estimator) or getattr(estimator, "multi_class", None) == "ovr"
    return losses.Logistic() if n_outputs == 1 or one_vs_rest else losses.Softmax(), strength


def _classifier_penalty(estimator: Any) -> Any:
    """From scikit-learn 1.10, logistic regression takes alpha = 1 / C, and an unset C is text."""
    if hasattr(estimator, "alpha_") or isinstance(_chosen(estimator, "C"), str):
        return np.asarray(_chosen(estimator, "alpha"))
    return 1 / np.asarray(_chosen(estimator, "C"))


def _chosen(estimator: Any, name: str) -> Any:
    """A setting, or the value that the estimator's own cross-validation chose for it."""
    return getattr(estimator, f"{name}_") if hasattr(estimator, f"{name}_") else getattr(estimator, name)


def _class_weights(estimator: Any, y_train: Any, sample_weight: Floats | None) -> Floats | None:
    if getattr(estimator, "class_weight", None) is None:
        return None
    # From scikit-learn 1.7, "balanced" counts weights instead of rows, except in the ridge classifiers.
    counts_weights = "sample_weight" in signature(compute_class_weight).parameters
    counted = {"sample_weight": sample_weight} if counts_weights and not isinstance(estimator, RIDGES) else {}
    weights = compute_class_weight(
        estimator.class_weight, classes=estimator.classes_, y=np.ravel(y_train), **counted
    )
    if _uses_liblinear(estimator) and len(weights) > 2:
        return np.asarray(1 + np.diag(weights - 1))  # it weighs a class only in that class's own problem
    return np.asarray(weights[:, None], dtype=np.float64)
