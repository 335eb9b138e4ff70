"""Each Python and command-line feature at a usual size and at ten times that, beside its fastest peer.

The rows are synthetic. Each run has a process of its own, and memory is that process's peak, input included.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from modAL.uncertainty import margin_sampling
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import HalvingGridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import influsub_al
from benchmarks.speed import blobs
from influsub_al.tables import read_table


def curved(rows):
    X = blobs(rows, 50)[0]
    return X, X[:, :20].sum(axis=1) + 3 * np.sin(2 * X[:, 20:23]).sum(axis=1)


def table(rows):
    X, y = blobs(rows, 30, classes=4)
    frame = pd.DataFrame(X.round(4)).add_prefix("x")
    return frame.assign(x0=pd.cut(frame.x0, 12, labels=list("abcdefghijkl")).astype(str)), y


def texts(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=rows)
    words = rng.zipf(1.3, (rows, 20)) % 20_000 + y[:, None] * (rng.random((rows, 20)) < 0.3)
    return [" ".join(f"w{word}" for word in row) for row in words.tolist()], y


def query(model, make, rows):
    X, y = make(rows + 500)
    learner, pool = ActiveLearner(model, X_training=X[:500], y_training=y[:500]), X[500:]
    margin = partial(margin_sampling, learner, n_instances=50)
    peer = learner.predict if y.dtype.kind == "f" else margin
    return partial(influsub_al.influence_query, learner, pool, 50), partial(peer, pool)


def subset(model, make, rows):
    X, y = make(rows)
    ours = partial(influsub_al.select_subset, model, X, y, rows // 100, progress=lambda *_: None)
    return ours, partial(model.fit, X, y)


def scores(rows):
    X, y = blobs(rows, 100)
    train, model = (X[: rows // 10], y[: rows // 10]), LogisticRegression()
    ours = partial(influsub_al.influence_scores, model.fit(*train), *train, X, y)
    return partial(ours, X_val=X[-1000:], y_val=y[-1000:]), partial(model.predict_proba, X)


def suspects(rows):
    arguments = LogisticRegression(), *blobs(rows, 100)
    peer = partial(cross_val_predict, *arguments, method="predict_proba")
    return partial(influsub_al.suspect_labels, *arguments), peer


def halving(rows):
    grid = RandomForestClassifier(20), {"max_depth": [3, 6, 12], "max_features": [2, 5, 10]}
    searches = influsub_al.InfluenceHalvingSearchCV(*grid), HalvingGridSearchCV(*grid)
    return [partial(search.fit, *blobs(rows, 20, classes=4)) for search in searches]


def simulate(rows):
    return partial(influsub_al.simulate, *table(rows), n_jobs=2), None


def saved_table(rows):
    frame, y = table(rows)
    frame.assign(label=np.array(list("abcd"))[y]).to_csv("rows.csv", index=False)
    return "rows.csv"


def reader(rows):
    file = saved_table(rows)
    return partial(read_table, file), partial(pd.read_csv, file)


def command(words, rows):
    if rows:
        saved_table(rows)
    program = Path(sys.executable).with_name("influsub")
    return partial(subprocess.run, [program, *words.split()], check=True, capture_output=True), None


COLUMNS = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["x0"]), remainder=StandardScaler()
)
WORDS = make_pipeline(TfidfVectorizer(), LogisticRegression())
CASES = {  # each with its usual number of rows
    "query-logistic": (partial(query, LogisticRegression(), blobs), 100_000),
    "query-forest": (partial(query, RandomForestClassifier(), partial(blobs, width=50)), 50_000),
    "query-ridge": (partial(query, Ridge(), curved), 100_000),
    "query-table": (partial(query, make_pipeline(COLUMNS, LogisticRegression()), table), 100_000),
    "query-text": (partial(query, WORDS, texts), 20_000),
    "subset-logistic": (partial(subset, LogisticRegression(), partial(blobs, width=100)), 50_000),
    "subset-ridge": (partial(subset, Ridge(), curved), 50_000),
    "scores": (scores, 100_000),
    "suspects": (suspects, 10_000),
    "halving": (halving, 5_000),
    "simulate": (simulate, 20_000),
    "reader": (reader, 50_000),
    "cli-simulate": (partial(command, "simulate rows.csv --label label"), 20_000),
    "cli-subsample": (partial(command, "subsample rows.csv --label label --size 500 --out few.csv"), 20_000),
    "cli-help": (partial(command, "--help"), 0),
}


def measure(name, rows):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        ours, peer = CASES[name][0](rows)
        seconds = best_seconds(ours)
        who = resource.RUSAGE_CHILDREN if name.startswith("cli") else resource.RUSAGE_SELF
        report = f"{rows:>9,} rows {seconds:6.2f} s {resource.getrusage(who).ru_maxrss / 1000:5.0f} MB"
        return f"{report}, peer {best_seconds(peer):5.2f} s" if peer else report


def best_seconds(call):
    """The best of up to five runs; a slow call runs once."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rows", type=int, help="one size only, in this process")
    args = parser.parse_args()
    for case in args.cases:
        if args.rows is not None:
            print(f"{case:16}{measure(case, args.rows)}")
            continue
        for size in sorted({CASES[case][1], 10 * CASES[case][1]}):
            subprocess.run([sys.executable, "-m", "benchmarks.tenfold", case, f"--rows={size}"], check=True)
