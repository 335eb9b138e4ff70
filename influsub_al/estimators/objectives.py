"""What the picks should make small: validation loss, class-balanced loss or the user's own R."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from influsub_al.errors import InputError

Gradient: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], ArrayLike]
Objective: TypeAlias = Literal["loss", "balanced"] | Gradient | None


def check_objective(objective: Any) -> None:
    by_name = isinstance(objective, str) and objective in ("loss", "balanced")
    if not (objective is None or by_name or callable(objective)):
        raise InputError(
            "objective must be 'loss', 'balanced' or a function of (outputs, y_val) that returns "
            f"the gradient with respect to the outputs, not {objective!r}"
        )


def custom_gradient(objective: Gradient, outputs: NDArray[Any], y: NDArray[Any]) -> NDArray[np.float64]:
    """The user's dR/d(outputs), checked."""
    gradient = np.asarray(objective(outputs, y), dtype=float)
    if gradient.shape != outputs.shape:
        raise InputError(f"objective returned shape {gradient.shape} for outputs of shape {outputs.shape}")
    if not np.isfinite(gradient).all():
        raise InputError("objective returned NaN or infinity")
    return gradient
