"""The paper's ε-greedy subsampling: add the rows with the best first-order scores, refit, score again."""

import math

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from influsub_al.estimators.linear_input import as_matrix, fit_steps
from influsub_al.estimators.objectives import Objective
from influsub_al.estimators.smooth import check_smooth, smooth_model
from influsub_al.estimators.unwrap import Estimator, unwrap
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import OnProgress, Positions, Rows
from influsub_al.subset.scores import objective_direction, row_scores

FEWEST_TO_FIT = 10


def first_order_subset(
    estimator: Estimator,
    X: Rows,
    y: Labels,
    size: int,
    *,
    X_val: Rows,
    y_val: Labels,
    epsilon: float,
    step: int,
    objective: Objective,
    rng: np.random.Generator,
    progress: OnProgress | None = None,
) -> Positions:
    """Positions in pick order: a random start, then `step` rows for each refit.

    The start is a whole number of steps, at least 10 rows, with one row of each class first. After it, each
    pick is random with probability `epsilon`. A Pipeline's earlier steps are fitted once, to all of X.
    """
    check_smooth(unwrap(estimator).model)
    frozen, features = fit_steps(estimator, X, y)
    val = as_matrix("X_val", X_val, frozen)
    shuffled = rng.permutation(len(y))
    start, n_classes = shuffled, 0
    if is_classifier(frozen.model):
        is_repeat = pd.DataFrame(y[shuffled]).duplicated().to_numpy()
        start, n_classes = shuffled[np.argsort(is_repeat, kind="stable")], int((~is_repeat).sum())
        # No subsample can teach a class that X lacks.
        learnable = np.flatnonzero(pd.Index(y_val).isin(y))
        val, y_val = val[learnable], y_val[learnable]
    picks = start[: min(size, step * math.ceil(max(FEWEST_TO_FIT, n_classes) / step))].tolist()
    taken = np.zeros(len(y), dtype=bool)
    taken[picks] = True
    at_random = (row for row in shuffled if not taken[row])
    while len(picks) < size:
        train, y_train = features[picks], y[picks]
        model = smooth_model(clone(frozen.model).fit(train, y_train), y_train)
        scores = row_scores(
            model, objective_direction(model, train, y_train, val, y_val, objective), features, y
        )
        count = min(step, size - len(picks))
        costs = np.where(taken | np.isnan(scores), np.inf, -scores)
        contenders = np.flatnonzero(costs <= np.partition(costs, count - 1)[count - 1])
        by_score = (row for row in contenders[np.argsort(costs[contenders], kind="stable")] if not taken[row])
        for is_random in rng.random(count) < epsilon:
            picks.append(next(at_random if is_random else by_score))
            taken[picks[-1]] = True
        if progress:
            progress(len(picks), size)
    return np.array(picks, dtype=np.intp)
