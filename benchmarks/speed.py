"""Seconds per query beside the peers, on synthetic float32 rows with logistic regression."""

import argparse
import resource
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from modAL.models import ActiveLearner
from modAL.uncertainty import margin_sampling
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge

from influsub_al import influence_query, select_subset


def blobs(rows, width=384, classes=10, seed=0):
    """Overlapping classes; the centres are the same for every seed."""
    centres = np.random.default_rng(0).standard_normal((classes, width), dtype="f4") * np.float32(
        2.5 / width**0.5
    )
    rng = np.random.default_rng([seed, 1])
    X, y = rng.standard_normal((rows, width), dtype="f4"), rng.permutation(rows) % classes
    for start in range(0, rows, 10_000):
        X[start : start + 10_000] += centres[y[start : start + 10_000]]
    return X, y


def learner_of(X, y, **options):
    return ActiveLearner(
        LogisticRegression(**options), query_strategy=influence_query, X_training=X, y_training=y
    )


def seconds(call, repeats=7):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peers():
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge

    (X, y), pool = blobs(1000, seed=1), blobs(1_000_000)[0]
    learner, small = learner_of(X, y), learner_of(X[:100], y[:100])
    print(f"one pick from 5,000 rows: {1000 * seconds(lambda: small.query(pool[:5000]), 31):.0f} ms")
    ours, margin = np.median(
        [
            (
                seconds(lambda: influence_query(learner, pool, 100), 1),
                seconds(lambda: margin_sampling(learner, pool, 100), 1),
            )
            for _ in range(15)
        ],
        axis=0,
    )
    tracemalloc.start()
    influence_query(learner, pool, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"1,000,000 rows: {ours:.3f} s, margin_sampling {margin:.3f} s, ratio {ours / margin:.2f}")
    print(f"  peak extra memory {peak / 1e6:.0f} MB, {peak / pool.nbytes:.1%} of the pool", flush=True)
    pool = pool[:100_000]
    ours = seconds(lambda: influence_query(learner, pool, 100))
    rows, labels = np.r_[X, pool], np.r_[y, np.full(len(pool), np.nan)]
    wrapped = SklearnClassifier(learner.estimator, classes=np.arange(10))
    badge = seconds(lambda: Badge(random_state=0).query(rows, labels, wrapped, batch_size=100), 1)
    print(f"100,000 rows: {ours:.3f} s, Badge {badge:.1f} s, {badge / ours:.0f} times faster")


def extremes():
    pool = blobs(100_000)[0]
    usual_learner = learner_of(*blobs(1000, seed=1))
    usual = seconds(lambda: influence_query(usual_learner, pool, 100))
    rng = np.random.default_rng(0)
    columns = (rng.pareto(0.3, 101_000 * 50) % 1_000_000).astype(int)  # a few common words, and a long tail
    wide = sp.csr_matrix(
        (np.ones(len(columns), "f4"), (np.arange(len(columns)) // 50, columns)), (101_000, 1_000_000)
    )
    cases = {
        "50,000 labelled rows": (learner_of(*blobs(50_000, seed=1)), pool),
        "1,000 classes": (learner_of(*blobs(3000, classes=1000, seed=1), max_iter=10), pool),
        "a million sparse features": (learner_of(wide[:1000], np.arange(1000) % 10, max_iter=5), wide[1000:]),
    }
    print(f"usual query: {usual:.3f} s")
    for name, (learner, rows) in cases.items():
        ours = seconds(lambda learner=learner, rows=rows: influence_query(learner, rows, 100), 3)
        predict = seconds(lambda learner=learner, rows=rows: learner.predict(rows), 3)
        print(
            f"{name}: {ours:.3f} s, predict {predict:.3f} s, the rest {(ours - predict) / usual:.1f}x usual"
        )


def large_batch(starts=5):
    first = 1000 * starts
    total = first + 2_200_000
    clustered = make_classification(
        total, 100, n_informative=30, n_redundant=20, n_classes=10, class_sep=2, random_state=0
    )
    queries = {"influence": partial(influence_query, random_state=0), "margin": margin_sampling}
    for kind, (X, y) in {"one blob a class": blobs(total, 100), "two clusters a class": clustered}.items():
        X, test = X.astype("f4", copy=False), slice(-200_000, None)
        print(f"8,000 picks from 2,000,000 x 100, {kind}")
        for name, query in queries.items():
            times, scores = [], []
            for labelled in np.arange(first).reshape(starts, -1):
                learner, start = learner_of(X[labelled], y[labelled]), time.perf_counter()
                rows = np.r_[labelled, first + query(learner, X[first:-200_000], n_instances=8000)[0]]
                times.append(time.perf_counter() - start)
                scores.append(100 * learner_of(X[rows], y[rows]).score(X[test], y[test]))
            accuracy = f"{np.mean(scores):.2f}% (sd {np.std(scores, ddof=1):.2f})"
            print(f"  {name}: {np.median(times):.1f} s, then accuracy {accuracy}", flush=True)


def subset():
    (X, y), (X_test, y_test) = blobs(500_000, 100), blobs(100_000, 100, seed=2)
    number, test_number = (
        rows[:, :50].sum(axis=1) + 5 * np.sin(3 * rows[:, 60:64]).sum(axis=1) for rows in (X, X_test)
    )
    for model, labels, test_labels in ((LogisticRegression(), y, y_test), (Ridge(), number, test_number)):
        start = time.perf_counter()
        picks = select_subset(model, X, labels, 5000, random_state=0, progress=lambda *_: None)
        elapsed = time.perf_counter() - start
        scores = [
            model.fit(X[rows], labels[rows]).score(X_test, test_labels)
            for rows in (picks, slice(5000), slice(None))
        ]
        print(
            f"5,000 of 500,000 x 100, {model}: {elapsed:.1f} s; score %.4f, random %.4f, all rows %.4f"
            % tuple(scores)
        )


def cluster():
    """Run it alone: the memory figure is the peak of this whole process."""
    import dask.array as da
    from distributed import Client

    def block(block_id):
        return blobs(125_000, 128, seed=2 + block_id[0])[0]

    learner = learner_of(*blobs(1000, 128, seed=1))
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        lazy = da.map_blocks(block, chunks=((125_000,) * 80, (128,)), meta=np.empty((0, 0), "f4")).persist()
        lazy.sum().compute()
        reading = seconds(lambda: lazy.sum().compute(), 3)
        ours = seconds(lambda: learner.query(lazy, n_instances=100), 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"10,000,000 x 128 on two workers: {ours:.1f} s (its sum: {reading:.1f} s), client peak {peak:.0f} MB"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, extremes, large_batch, subset, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, nargs="?", default="peers")
    warnings.simplefilter("ignore")
    parts[parser.parse_args().part]()
