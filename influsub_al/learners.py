"""The model that the backend and the simulator train when the user brings none."""

from typing import Literal, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from influsub_al.estimators.unwrap import Estimator
from influsub_al.pool import Rows

Target: TypeAlias = Literal["class", "classes", "number"]


def default_model(target: Target, pool: Rows) -> Estimator:
    """An unfitted model whose penalty suits the pool's features."""
    sample = pool[:: max(pool.shape[0] // 2000, 1)]
    squares = sample.multiply(sample) if sp.issparse(sample) else sample * sample
    spread = max(float(squares.mean(0).sum() - np.square(sample.mean(0)).sum()), 1e-12)
    if target == "number":
        return Ridge(alpha=spread / 20)
    model = LogisticRegression(C=30 / spread, max_iter=300, tol=1e-3)
    return OneVsRestClassifier(model) if target == "classes" else model
