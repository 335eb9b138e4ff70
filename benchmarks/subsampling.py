"""Times fewer rows than a random subsample of 100 to 1,000 rows needs for the same test score.

The validation rows (up to 1,000) are free, as in the paper. The paper's rule is run at each ε.
"""

import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

from benchmarks.comparison import parser_for
from benchmarks.labelled_sets import IMAGES, NUMBERS, TABLES, TEXTS, load, logistic_for
from influsub_al import select_subset
from influsub_al.simulation.savings import BEYOND_THE_CURVE, labels_to_reach
from influsub_al.simulation.scoring import fit_and_predict

SIZES = np.array([10, 18, 32, 56, 100, 178, 316, 562, 1000])
MATCHED = SIZES >= 100
CANDIDATES = 4000
METHODS = {"default": {}} | {
    f"paper {epsilon}": {"method": "first_order", "epsilon": epsilon, "step": 25} for epsilon in (0, 0.5, 0.8)
}


def curves(model, X, y, seed, methods):
    """Scores at each size: random first, then each method."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    n_test, n_val = min(2000, len(y) // 4), min(1000, len(y) // 5)
    test, val, rows = np.split(
        rng.permutation(len(y))[: n_test + n_val + CANDIDATES], [n_test, n_test + n_val]
    )
    sizes = SIZES[len(rows) >= SIZES]
    options = {"X_val": X[val], "y_val": y[val], "random_state": seed, "progress": lambda *_: None}
    orders = [np.arange(len(rows))]
    orders += [select_subset(model, X[rows], y[rows], sizes[-1], **options, **o) for o in methods.values()]

    def score(picks):
        predicted = fit_and_predict(clone(model), X[rows[picks]], y[rows[picks]], X[test])[1]
        if is_classifier(model):
            return np.mean(predicted == y[test])
        return 1 - np.square(predicted - y[test]).mean() / y[test].var()

    return [[score(order[:size]) for size in sizes] for order in orders]


def main():
    parser = parser_for(__doc__, seeds=10)
    parser.add_argument("--model", choices=["ridge", "logistic"], default="ridge")
    parser.add_argument("--sets", help="comma-separated; by default all that suit the model")
    parser.add_argument("--no-paper", action="store_true", help="leave out the paper's rule, which is slow")
    args, table = parser.parse_args(), []
    methods = {"default": {}} if args.no_paper else METHODS
    names = NUMBERS if args.model == "ridge" else TABLES + TEXTS + IMAGES
    print(f"{'':20}", *(f"{name:>10}" for name in methods))
    for name in args.sets.split(",") if args.sets else names:
        X, y = load(args.data, name, text_encoder="minilm")
        model, typical = (Ridge(), np.median) if args.model == "ridge" else (logistic_for(name), np.mean)
        random, *ours = typical(
            Parallel(-1)(delayed(curves)(model, X, y, s, methods) for s in range(args.seeds)), axis=0
        )
        sizes, matched = SIZES[: len(random)], MATCHED[: len(random)]
        needed = [labels_to_reach(sizes, curve, random[matched]) for curve in ours]
        table.append(np.log(sizes[matched] / np.minimum(needed, BEYOND_THE_CURVE * sizes[-1])).mean(axis=1))
        print(f"{name:20}", *(f"{times:10.2f}" for times in np.exp(table[-1])), flush=True)
    print(f"{'geometric mean':20}", *(f"{times:10.2f}" for times in np.exp(np.mean(table, axis=0))))


if __name__ == "__main__":
    main()
