"""Choosing among 30 configurations on subsamples: rank agreement with the full data, and time to a choice.

Agreement is Spearman's correlation between the test scores of the 30 after training on a subsample and on
all of 3,000 rows. A search's time includes the selection; its score is that of its choice, trained on all
rows (not timed), on 1,000 test rows. "quarter" is max_resources at a quarter of the rows.
"""

import argparse
import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingGridSearchCV, ParameterGrid
from sklearn.svm import SVC, SVR

from benchmarks.labelled_sets import load
from influsub_al.subset.choosing import select_subset
from influsub_al.subset.halving import InfluenceHalvingSearchCV

SIZES = (100, 300)
CASES = "svm:letter,svm:phoneme,svm:california_housing,logistic:spambase"


class Case:
    def __init__(self, family: str, X: Any, y: Any, seed: int) -> None:
        self.X, self.y, self.seed = X, (y - y.mean()) / y.std() if y.dtype.kind == "f" else y, seed
        self.test, self.train = np.split(np.random.default_rng(seed).permutation(len(y)), [1_000])
        if family == "logistic":
            self.model = LogisticRegression()
            self.grid = {"C": np.logspace(-4, 3, 15), "class_weight": [None, "balanced"]}
        else:
            self.model = SVR() if y.dtype.kind == "f" else SVC()
            self.grid = {"C": np.logspace(-1, 1.5, 6), "gamma": np.logspace(-1.5, 1, 5) / X.var(axis=0).sum()}

    def score(self, settings: dict[str, Any], rows: Any) -> float:
        fitted = clone(self.model).set_params(**settings).fit(self.X[rows], self.y[rows])
        return fitted.score(self.X[self.test], self.y[self.test])

    def agreement(self) -> list[float]:
        train, grid = self.train[:3_000], ParameterGrid(self.grid)
        picks = select_subset(self.model, self.X[train], self.y[train], SIZES[-1], random_state=self.seed)
        subsamples = [rows[:size] for size in SIZES for rows in (train[picks], train)]
        full, *partial = ([self.score(settings, rows) for settings in grid] for rows in [train, *subsamples])
        return [spearmanr(full, scores).statistic for scores in partial]

    def choice(self) -> list[float]:
        train, row = self.train[:12_000], []
        shared = {"cv": 3, "refit": False, "return_train_score": False, "random_state": self.seed}
        score_of = cache(lambda settings: self.score(dict(settings), train))
        for budget in ("auto", len(train) // 4):
            for kind in (InfluenceHalvingSearchCV, HalvingGridSearchCV):
                start = time.perf_counter()
                search = kind(self.model, self.grid, max_resources=budget, **shared)
                search.fit(self.X[train], self.y[train])
                row += [time.perf_counter() - start, score_of(tuple(search.best_params_.items()))]
        return row


HEADINGS = {
    "agreement": [f"{rows} {size}" for size in SIZES for rows in ("chosen", "random")],
    "choice": [
        cell for name in ("ours", "peer", "ours quarter", "peer quarter") for cell in (f"{name} s", "score")
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cases", default=CASES, help="comma-separated FAMILY:SET, with svm or logistic")
    parser.add_argument("--only", choices=HEADINGS)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # fits to a few rows warn of convergence and rare classes
    for measure in [args.only] if args.only else HEADINGS:
        print(f"{measure:23}", *(f"{heading:>14}" for heading in HEADINGS[measure]))
        table = []
        for case in args.cases.split(","):
            family, name = case.split(":")
            X, y = load(args.data, name)
            runs = [getattr(Case(family, X, y, seed), measure)() for seed in range(args.seeds)]
            table.append(np.mean(runs, axis=0))
            print(f"{case:23}", *(f"{value:14.3f}" for value in table[-1]), flush=True)
        print(f"{'mean':23}", *(f"{value:14.3f}" for value in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
