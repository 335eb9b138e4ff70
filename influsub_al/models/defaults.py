"""The models that the backend, the simulator and the subsampler train when the user brings none."""

from typing import Literal, TypeAlias

from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from influsub_al.estimators.unwrap import Estimator
from influsub_al.models.heads import KernelClassifier, KernelRegressor
from influsub_al.models.pool_geometry import PoolGeometry, column_variances
from influsub_al.rows.containers import Rows

Task: TypeAlias = Literal["choice", "choices", "number"]  # "choices" is several labels a row


def default_model(task: Task, pool: Rows) -> Estimator:
    """For few labels: an unfitted kernel head that also learns from the unlabelled `pool`."""
    return head_for(task, PoolGeometry.of(pool))


def head_for(task: Task, geometry: PoolGeometry) -> Estimator:
    return KernelRegressor(geometry) if task == "number" else KernelClassifier(geometry)


def linear_model(task: Task, pool: Rows) -> Estimator:
    """For many labels, or where a Hessian is needed: an unfitted model whose penalty suits the features."""
    spread = float(column_variances(pool[:: max(pool.shape[0] // 2000, 1)]).sum()) or 1.0
    if task == "number":
        return Ridge(alpha=spread / 20)
    model = LogisticRegression(max_iter=300, tol=1e-3)
    # scikit-learn 1.10 deprecates C in favour of alpha.
    model.set_params(**{"alpha": spread / 30} if hasattr(model, "alpha") else {"C": 30 / spread})
    return OneVsRestClassifier(model) if task == "choices" else model
