"""A modAL committee as one estimator, so that its members' disagreement narrows the gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from influsub_al.estimators.outputs import Outputs
from influsub_al.estimators.unwrap import Estimator
from influsub_al.rows.containers import Rows


@dataclass
class _Committee(BaseEstimator):  # type: ignore[misc]
    members: Sequence[Estimator]

    @property
    def leading_member(self) -> Estimator:
        return self.members[0]


class _MeanPrediction(RegressorMixin, _Committee):  # type: ignore[misc]
    def predict(self, rows: Rows) -> NDArray[Any]:
        return np.asarray(np.mean([member.predict(rows) for member in self.members], axis=0))


class _MeanVote(ClassifierMixin, _Committee):  # type: ignore[misc]
    @property
    def classes_(self) -> NDArray[Any]:
        return np.unique(np.concatenate([member.classes_ for member in self.members]))

    def predict_proba(self, rows: Rows) -> NDArray[Any]:
        classes, votes = self.classes_, []
        for member in self.members:
            logits = Outputs.of(member, member.classes_).logits(rows)
            votes.append(np.zeros((len(logits), len(classes))))
            votes[-1][:, np.searchsorted(classes, member.classes_)] = softmax(logits, axis=1)
        return np.asarray(np.mean(votes, axis=0))


def as_one_estimator(members: Sequence[Estimator]) -> Estimator:
    """The members must be fitted."""
    return _MeanVote(members) if is_classifier(members[0]) else _MeanPrediction(members)
