"""With 10% of labels flipped: suspect_labels against cleanlab on 5-fold probabilities of the same model.

Both start from the unfitted model, so both times include their fits.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.rank import get_label_quality_scores
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from benchmarks.labelled_sets import load
from influsub_al.subset.suspects import suspect_labels

SETS = "adult,amazon_access,banking77,dna,letter,mammography,mnist,pendigits,phoneme,spambase,sst2,trec"


def by_cleanlab(model: Any, X: Any, y: Any) -> Any:
    return -get_label_quality_scores(y, cross_val_predict(model, X, y, cv=5, method="predict_proba"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rows", type=int, default=6_000, help="the most to take from each set")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{'':14} {'average precision':>19} {'seconds':>19}")
    print(f"{'set':14} {'ours':>9} {'cleanlab':>9} {'ours':>9} {'cleanlab':>9} {'time ratio':>11}")
    table = []
    for name in args.sets.split(","):
        X, y = (part[: args.rows] for part in load(args.data, name))
        y = np.unique(y, return_inverse=True)[1]
        model = LogisticRegression(C=10 if sparse.issparse(X) else 1)
        runs = np.empty((args.seeds, 2, 2))
        for seed in range(args.seeds):
            rng, classes = np.random.default_rng(seed), y.max() + 1
            wrong = rng.random(len(y)) < 0.1
            noisy = np.where(wrong, (y + rng.integers(1, classes, len(y))) % classes, y)
            for column, find in enumerate([suspect_labels, by_cleanlab]):
                start = time.perf_counter()
                scores = find(model, X, noisy)
                runs[seed, 1, column] = time.perf_counter() - start
                runs[seed, 0, column] = average_precision_score(wrong, scores)
        table.append(runs.mean(axis=0).ravel())
        show(name, table[-1])
    show("mean", np.mean(table, axis=0))


def show(name: str, row: Any) -> None:
    print(f"{name:14}", *(f"{value:9.3f}" for value in row), f"{row[2] / row[3]:11.2f}", flush=True)


if __name__ == "__main__":
    main()
