"""The replay: hide the labels, let a strategy ask for them batch by batch, and score each refit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from influsub_al.errors import InputError
from influsub_al.estimators.unwrap import Estimator, seeded_copy
from influsub_al.rows.checks import Labels, check_count, check_labels, check_rows
from influsub_al.rows.containers import OnProgress, Positions, Rows, take_rows
from influsub_al.simulation.scoring import accuracy, expecting_few_labels, fit_and_predict

# (fitted model, X_train, y_train, pool, size, rng) -> `size` positions in the pool
Strategy: TypeAlias = Callable[[Estimator, Rows, Labels, Rows, int, np.random.Generator], ArrayLike]
Scorer: TypeAlias = Callable[[Any, Any], float]  # (true, predicted) -> a score; higher is better
Split: TypeAlias = Callable[[Positions], tuple[Positions, Positions]]  # shuffled rows -> (pool, test)
Result = TypeVar("Result")

MAX_TEST_ROWS = 2_500


@dataclass(frozen=True)
class Curves:
    """Test scores by strategy, each (seeds, rounds). Row i of every strategy had the same split and start."""

    labels: NDArray[np.intp]  # how many each round's model was fitted to
    scores: dict[str, NDArray[np.float64]]
    is_regression: bool = False

    @classmethod
    def of(
        cls, labels: NDArray[np.intp], names: Sequence[str], runs: Sequence[list[float]], is_regression: bool
    ) -> Self:
        """`runs` go seed by seed, and within a seed in the order of `names`."""
        by_strategy = np.reshape(runs, (-1, len(names), len(labels))).swapaxes(0, 1)
        return cls(labels, dict(zip(names, by_strategy, strict=True)), is_regression)

    def typical(self, strategy: str, seeds: Positions | slice = slice(None)) -> NDArray[np.float64]:
        """The mean curve; in regression the median, because one early fit can have any negative R²."""
        runs = self.scores[strategy][seeds]
        return np.asarray(np.median(runs, axis=-2) if self.is_regression else runs.mean(axis=-2))


def replay(
    estimator: Estimator,
    X: Rows,
    y: Any,
    strategies: Mapping[str, Strategy],
    *,
    batch_size: int,
    rounds: int = 20,
    seeds: int | Iterable[int] = 10,
    max_pool: int | None = None,
    split: Split | None = None,
    metric: Scorer | None = None,
    n_jobs: int | None = None,
    progress: OnProgress | None = None,
) -> Curves:
    """Learning curves of `strategies` with copies of `estimator`, in accuracy or R² unless `metric` is given.

    Each seed sets a third of the rows aside for testing (2,500 at most) and draws the first batch at random
    from the rest, the pool; `split` replaces that rule. While the labels hold one class, a strategy gets the
    estimator unfitted. `progress(done, total)` counts curves.
    """
    X = check_rows("X", X)
    y = check_labels("y", y, "X", X)
    seeds = list(seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds)))
    pool_size = min(count_pool(len(y)), max_pool or len(y))
    labels = count_labels(batch_size, rounds, pool_size)
    split = split or (lambda order: (order[:pool_size], order[count_pool(len(order)) :]))
    metric = metric or (accuracy if is_classifier(estimator) else r2_score)
    jobs = [
        partial(_curve, seeded_copy(estimator, seed), X, y, strategy, seed, split, batch_size, rounds, metric)
        for seed in seeds
        for strategy in strategies.values()
    ]
    return Curves.of(labels, list(strategies), run_jobs(jobs, n_jobs, progress), not is_classifier(estimator))


def count_labels(batch_size: int, rounds: int, pool_size: int) -> NDArray[np.intp]:
    """How many labels there are after each round."""
    labels = check_count("batch_size", batch_size) * np.arange(1, check_count("rounds", rounds) + 1)
    if labels[-1] > pool_size:
        raise InputError(
            f"{rounds} rounds of {batch_size} need {labels[-1]:,} rows to label, "
            f"but the pool has {pool_size:,} once the test rows are set aside"
        )
    return labels


def run_jobs(
    jobs: Sequence[Callable[[], Result]], n_jobs: int | None, progress: OnProgress | None
) -> list[Result]:
    done = []
    for result in Parallel(n_jobs=n_jobs, return_as="generator")(map(delayed(_on_one_thread), jobs)):
        done.append(result)
        if progress:
            progress(len(done), len(jobs))
    return done


def _on_one_thread(job: Callable[[], Result]) -> Result:
    """These fits are too small to share, and sums then round alike however many jobs run."""
    with threadpool_limits(1), expecting_few_labels():
        return job()


def count_pool(rows: int) -> int:
    """How many of these rows are not set aside for testing."""
    return rows - min(rows // 3, MAX_TEST_ROWS)


def _curve(
    estimator: Estimator,
    X: Rows,
    y: Labels,
    strategy: Strategy,
    seed: int,
    split: Split,
    batch_size: int,
    rounds: int,
    metric: Scorer,
) -> list[float]:
    rng = np.random.default_rng(seed)
    pool, test = split(rng.permutation(len(y)))
    labelled, pool = pool[:batch_size], pool[batch_size:]
    X_test, scores = take_rows(X, test), list[float]()
    while True:
        X_train, y_train = take_rows(X, labelled), y[labelled]
        model, predicted = fit_and_predict(estimator, X_train, y_train, X_test)
        scores.append(float(metric(y[test], predicted)))
        if len(scores) == rounds:
            return scores
        picks = np.asarray(strategy(model, X_train, y_train, take_rows(X, pool), batch_size, rng))
        if picks.shape != (batch_size,) or len(np.intersect1d(picks, np.arange(len(pool)))) < batch_size:
            raise InputError(f"A strategy must return {batch_size} different positions in the pool")
        labelled, pool = np.r_[labelled, pool[picks]], np.delete(pool, picks)
