"""Choosing among 30 configurations on subsamples: rank agreement with the full data, and time to a choice.

Agreement is Spearman's correlation between the test scores of the 30 after training on 300 rows and on all.
Regret is the best configuration's test score minus the chosen one's, both trained on all rows, in points.
The searches' times include the selection, and leave out the final refit that all share.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingGridSearchCV, ParameterGrid
from sklearn.svm import SVC, SVR

from benchmarks.labelled_sets import load
from influsub_al.halving import InfluenceHalvingSearchCV
from influsub_al.subset import select_subset

SUBSAMPLE = 300
CASES = (
    "svm:letter,svm:pendigits,svm:phoneme,svm:spambase,svm:abalone,svm:california_housing,logistic:spambase"
)


def model_and_grid(family: str, X: Any, y: Any) -> tuple[Any, dict[str, Any]]:
    if family == "logistic":
        return LogisticRegression(), {"C": np.logspace(-4, 3, 15), "class_weight": [None, "balanced"]}
    grid = {"C": np.logspace(-1, 1.5, 6), "gamma": np.logspace(-1.5, 1, 5) / X.var(axis=0).sum()}
    return SVR() if y.dtype.kind == "f" else SVC(), grid


def one_seed(model: Any, grid: dict[str, Any], X: Any, y: Any, rows: int, seed: int) -> list[float]:
    order = np.random.default_rng(seed).permutation(len(y))
    test, train = order[:1_000], order[1_000:][:rows]
    configurations = list(ParameterGrid(grid))

    def test_scores(used: Any) -> Any:
        fits = (clone(model).set_params(**chosen).fit(X[used], y[used]) for chosen in configurations)
        return np.array([fit.score(X[test], y[test]) for fit in fits])

    full = test_scores(train)
    picks = train[select_subset(model, X[train], y[train], SUBSAMPLE, random_state=seed)]
    row = [spearmanr(full, test_scores(used)).statistic for used in (picks, train[:SUBSAMPLE])]
    shared = {"cv": 3, "refit": False, "return_train_score": False, "random_state": seed}
    for budget in ("auto", len(train) // 4):
        for kind in (InfluenceHalvingSearchCV, HalvingGridSearchCV):
            start = time.perf_counter()
            search = kind(model, grid, max_resources=budget, **shared).fit(X[train], y[train])
            seconds = time.perf_counter() - start
            row += [seconds, 100 * (full.max() - full[configurations.index(search.best_params_)])]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cases", default=CASES, help="comma-separated FAMILY:SET, with svm or logistic")
    parser.add_argument("--rows", type=int, default=4_000)
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{'':23}{'rank agreement':>16}{'halving to all rows':>32}{'halving to a quarter':>32}")
    print(f"{'':23}{'ours':>8}{'random':>8}" + f"{'ours s':>8}{'regret':>8}{'peer s':>8}{'regret':>8}" * 2)
    table = []
    for case in args.cases.split(","):
        family, name = case.split(":")
        X, y = load(args.data, name)
        y = (y - y.mean()) / y.std() if y.dtype.kind == "f" else y
        runs = [one_seed(*model_and_grid(family, X, y), X, y, args.rows, seed) for seed in range(args.seeds)]
        table.append(np.mean(runs, axis=0))
        print(f"{case:23}" + "".join(f"{value:8.2f}" for value in table[-1]), flush=True)
    print(f"{'mean':23}" + "".join(f"{value:8.2f}" for value in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
