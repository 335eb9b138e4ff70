"""Accuracy after the first two batches, from no labels at all, in points above two random batches."""

import numpy as np
from joblib import Parallel, delayed

from benchmarks.comparison import batch_size_for, parser_for
from benchmarks.labelled_sets import IMAGES, TABLES, TEXTS, load, logistic_for
from influsub_al.simulation.scoring import fit_and_predict
from influsub_al.simulation.strategies import influence, random


def accuracy(strategy, model, X, y, seed):
    rng = np.random.default_rng(seed)
    test, labelled, pool = np.split(rng.permutation(len(y))[:5500], [len(y[:4500]) // 3] * 2)
    for _ in range(2):
        picks = strategy(model, X[labelled], y[labelled], X[pool], batch_size_for(y), rng)
        labelled, pool = np.r_[labelled, pool[picks]], np.delete(pool, picks)
        model, predicted = fit_and_predict(model, X[labelled], y[labelled], X[test])
    return np.mean(predicted == y[test])


def main():
    args, gains = parser_for(__doc__, seeds=30).parse_args(), []
    for name in TABLES + TEXTS + IMAGES:
        X, y = load(args.data, name, text_encoder="minilm")
        ours, theirs = (
            Parallel(-1)(
                delayed(accuracy)(strategy, logistic_for(name), X, y, seed) for seed in range(args.seeds)
            )
            for strategy in (influence, random)
        )
        gains.append(100 * (np.mean(ours) - np.mean(theirs)))
        print(f"{name:12} {gains[-1]:+5.1f}", flush=True)
    print(f"{'mean':12} {np.mean(gains):+5.1f}")


if __name__ == "__main__":
    main()
