"""Aim the labels at the rows that matter: the pool has all ten digits, but only 3, 5 and 8 will be met."""

from functools import partial

import numpy as np
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from influsub_al import influence_query

X, y = load_digits(return_X_y=True)
X = X / 16
wanted = 1200 + np.flatnonzero(np.isin(y[1200:], [3, 5, 8]))
validation, test = wanted[::2], wanted[1::2]

strategy = partial(influence_query, X_val=X[validation])  # add y_val if these rows have labels
learner = ActiveLearner(LogisticRegression(), query_strategy=strategy, X_training=X[:20], y_training=y[:20])
unlabelled = np.arange(20, 1200)
for seed in range(5):
    positions, rows = learner.query(X[unlabelled], n_instances=10, random_state=seed)
    learner.teach(rows, y[unlabelled[positions]])
    unlabelled = np.delete(unlabelled, positions)

print(f"Accuracy with {len(learner.y_training)} labels: {learner.score(X[test], y[test]):.3f}")
