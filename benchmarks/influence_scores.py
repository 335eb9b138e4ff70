"""influence_scores on a million candidate rows, beside the same model's own predictions of them."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from influsub_al.subset.scores import influence_scores


def fastest(run: Callable[[], object], repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def rows_of(kind: str, count: int, rng: np.random.Generator) -> Any:
    if kind != "sparse":
        return rng.standard_normal((count, 100), dtype=kind)
    words = (50_000 ** rng.random(count * 20)).astype(np.int32)
    matrix = sparse.csr_matrix((np.full(count * 20, 0.2), words, np.arange(count + 1) * 20), (count, 50_000))
    matrix.sum_duplicates()
    return matrix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    print(f"{rows:,} candidates, 1,000 validation rows; 100 dense features or 50,000 sparse ones")
    print("features classes  training  predict_proba  influence_scores  ratio")
    for kind, classes, training in [
        ("float64", 2, 10_000),
        ("float32", 2, 10_000),
        ("float64", 10, 10_000),
        ("float32", 10, 10_000),
        ("sparse", 2, 10_000),
        ("float64", 2, 100_000),
        ("float64", 2, rows),
    ]:
        X = rows_of(kind, rows, rng)
        y = (X @ rng.normal(0, 0.2, (X.shape[1], classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
        model = LogisticRegression().fit(X[:training], y[:training])
        validation = {"X_val": X[-1000:], "y_val": y[-1000:]}
        ours = fastest(partial(influence_scores, model, X[:training], y[:training], X, y, **validation))
        peer = fastest(partial(model.predict_proba, X))
        print(f"{kind:8} {classes:7} {training:9,} {peer:12.3f} s {ours:15.3f} s {ours / peer:6.2f}")


if __name__ == "__main__":
    main()
