"""Pools that are hard for active learning, with logistic regression: times fewer labels than each peer."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from benchmarks.comparison import batch_size_for, parser_for, show_savings
from benchmarks.labelled_sets import load, logistic_for
from benchmarks.peers import PEERS, influence_with
from influsub_al.features import Featurizer
from influsub_al.simulation.curves import replay
from influsub_al.simulation.scoring import fit_and_predict

SMALL_SETS = ("pendigits", "spambase", "mnist")
POOL, TEST = 3000, 1500


def compare(name, X, y, args, model=None, influence=None, **options):
    strategies = PEERS | {"influence": influence or influence_with()}
    model = model or logistic_for(name.split()[-1])
    options = {"batch_size": batch_size_for(y), "seeds": args.seeds, "n_jobs": -1} | options
    show_savings(name, replay(model, X, y, strategies, **options))


def large(args):
    for name in ("letter", "adult"):
        compare(f"large {name}", *load(args.data, name), args)
    table = pd.read_csv(args.data / "diamonds.csv.gz")
    compare(
        "large diamond-cut",
        Featurizer().fit_transform(table.drop(columns="cut")),
        pd.factorize(table.cut)[0],
        args,
    )


def rare(args):
    model = LogisticRegression(C=1, class_weight="balanced", max_iter=200, tol=1e-3)
    options = {"influence": influence_with(objective="balanced"), "metric": balanced_accuracy_score}
    for name in ("mammography", "amazon_access"):
        compare(f"rare {name}", *load(args.data, name), args, model, batch_size=20, **options)


def wrong(args):
    """The pool is a second copy of the rows, with a tenth of its labels changed; the test rows are clean."""
    for name in SMALL_SETS:
        X, y = load(args.data, name)
        rng, classes = np.random.default_rng(0), y.max() + 1
        noisy = np.where(rng.random(len(y)) < 0.1, (y + rng.integers(1, classes, len(y))) % classes, y)
        compare(f"wrong {name}", np.r_[X, X], np.r_[y, noisy], args, split=_noisy_split)


def _noisy_split(order):
    clean = order[order < len(order) // 2]
    return clean[:POOL] + len(clean), clean[-TEST:]


def copies(args):
    for name in SMALL_SETS:
        compare(
            f"copies {name}", *load(args.data, name), args, split=lambda o: (np.tile(o[:POOL], 10), o[-TEST:])
        )


def shifted(args):
    """Tested on the top 30% along the first principal component; 200 such rows, unlabelled, are X_val."""
    for name in SMALL_SETS:
        X, y = load(args.data, name)
        along = X @ np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][0]
        wanted = along > np.quantile(along, 0.7)
        validation = np.flatnonzero(wanted)[:200]

        def split(order, wanted=wanted, validation=validation):
            order = order[~np.isin(order, validation)]
            pool, rest = np.split(order, [min(POOL, len(order) // 2)])
            return pool, rest[wanted[rest]]

        compare(f"shifted {name}", X, y, args, influence=influence_with(X_val=X[validation]), split=split)


def classes(args):
    X, y = load(args.data, "banking77", text_encoder="minilm")
    for name, strategy in (PEERS | {"influence": influence_with()}).items():
        seeds = 200 if name == "random" else args.seeds
        needed = Parallel(-1)(delayed(_labels_to_find_all)(strategy, X, y, seed) for seed in range(seeds))
        print(f"to find all classes, {name}: median {np.median(needed):.0f}, mean {np.mean(needed):.0f}")


def _labels_to_find_all(strategy, X, y, seed):
    rng, model = np.random.default_rng(seed), clone(logistic_for("banking77"))
    labelled, pool = np.split(rng.permutation(len(y)), [50])
    while len(set(y[labelled])) < len(set(y)):
        if strategy is PEERS["random"]:
            picks = np.arange(50)
        else:
            model = fit_and_predict(model, X[labelled], y[labelled], X[:1])[0]
            picks = strategy(model, X[labelled], y[labelled], X[pool], 50, rng)
        labelled, pool = np.r_[labelled, pool[picks]], np.delete(pool, picks)
    return np.unique(y[labelled], return_index=True)[1].max() + 1


def main():
    pools = {pool.__name__: pool for pool in (large, rare, wrong, copies, shifted, classes)}
    parser = parser_for(__doc__, seeds=10)
    parser.add_argument("--pools", default=",".join(pools))
    args = parser.parse_args()
    for name in args.pools.split(","):
        pools[name](args)


if __name__ == "__main__":
    main()
