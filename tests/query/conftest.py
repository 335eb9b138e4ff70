import numpy as np
import pytest
from modAL.models import ActiveLearner
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from influsub_al import influence_query


@pytest.fixture
def learner_for():
    def make(estimator, X=None, y=None):
        return ActiveLearner(estimator, query_strategy=influence_query, X_training=X, y_training=y)

    return make


@pytest.fixture
def table():
    return make_classification(700, 8, n_informative=5, n_classes=3, class_sep=1.5, random_state=0)


@pytest.fixture
def learner(learner_for, table):
    X, y = table
    return learner_for(LogisticRegression(), X[:40], y[:40])


@pytest.fixture
def pool(table):
    return table[0][40:]


@pytest.fixture
def picks():
    """Greedy picks with a fixed seed, checked to be a valid batch."""

    def run(learner, pool, size=10, **options):
        positions, drops = influence_query(learner, pool, size, **{"epsilon": 0, "random_state": 0} | options)
        assert len(np.unique(positions)) == size
        assert "epsilon" in options or np.isfinite(drops).all()
        return positions

    return run
