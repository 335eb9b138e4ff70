"""A Gaussian process, one label at a time, with the expected drop in squared error for each pick."""

import numpy as np
from modAL.models import ActiveLearner
from sklearn.gaussian_process import GaussianProcessRegressor

from influsub_al import influence_query

X = np.random.default_rng(0).uniform(-3, 3, (1000, 2))
y = np.sin(X[:, 0]) + np.cos(X[:, 1])

model = GaussianProcessRegressor(alpha=1e-3)
learner = ActiveLearner(model, query_strategy=influence_query, X_training=X[:3], y_training=y[:3])
for seed in range(27):
    # Rows that are already labelled may stay in the pool: influence passes over them.
    positions, rows, drops = learner.query(X, return_metrics=True, random_state=seed)
    learner.teach(rows, y[positions])
    print(f"row {positions[0]:3}:", "random" if np.isnan(drops[0]) else f"expected drop {drops[0]:.4f}")

print(f"R² with {len(learner.y_training)} labels: {learner.score(X, y):.3f}")
