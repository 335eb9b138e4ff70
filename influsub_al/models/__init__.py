"""The models that are trained when the user brings none."""

from influsub_al.models.defaults import Task, default_model, head_for, linear_model
from influsub_al.models.heads import KernelClassifier, KernelRegressor

__all__ = ["KernelClassifier", "KernelRegressor", "Task", "default_model", "head_for", "linear_model"]
