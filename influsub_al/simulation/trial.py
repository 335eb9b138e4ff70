"""Would choosing what to label have paid on this data? Influence against margin and random picks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array

from influsub_al.errors import InputError
from influsub_al.estimators.unwrap import Estimator
from influsub_al.features import DEFAULT_TEXT_ENCODER, featurize
from influsub_al.learners import default_model
from influsub_al.rows.checks import check_choice, check_count, check_labels, check_rows
from influsub_al.rows.containers import Rows, take_rows
from influsub_al.rows.targets import Target, guess_target
from influsub_al.simulation import strategies
from influsub_al.simulation.loop import MAX_TEST_ROWS, Strategy, count_pool, replay
from influsub_al.simulation.report import Simulation
from influsub_al.simulation.savings import FEWEST_ROUNDS, FEWEST_SEEDS, labels_saved
from influsub_al.simulation.scoring import METRICS, choose_metric

Stages = Callable[[str], Callable[[int, int], None]]  # a stage's name -> its progress(done, total)

FEWEST_ROWS = 60
USUAL_POOL = 5_000


def simulate(
    X: Rows,
    y: Any,
    estimator: Estimator = None,
    *,
    target: Target | None = None,
    batch_size: int | None = None,
    rounds: int = 20,
    seeds: int = 10,
    metric: str | None = None,
    text_encoder: str = DEFAULT_TEXT_ENCODER,
    n_jobs: int | None = None,
    stages: Stages | None = None,
) -> Simulation:
    """Replay labelling on (X, y) and measure the labels that influence saves. The result is repeatable.

    With an `estimator`, X is whatever that takes. Without one, the Label Studio backend's model is used: a
    DataFrame or a list of texts gets the backend's features, and an array is taken as ready features.
    `target` ("class" or "number"), `batch_size` and `metric` are worked out from the labels if not given.
    """
    X = check_rows("X", X)
    y = check_labels("y", y, "X", X)
    if y.ndim > 1 or len(y) < FEWEST_ROWS:
        raise InputError(
            f"A simulation needs {FEWEST_ROWS} rows or more, each with one label, not {_shape(y)}"
        )
    if check_count("seeds", seeds) < FEWEST_SEEDS or check_count("rounds", rounds) < FEWEST_ROUNDS:
        raise InputError(
            f"A saving needs {FEWEST_SEEDS} seeds and {FEWEST_ROUNDS} rounds, not {seeds} and {rounds}"
        )
    if estimator is not None:
        target = "class" if is_classifier(estimator) else "number"
    target = target or guess_target(pd.Series(y))
    check_choice("target", target, ["class", "number"])
    n_classes = len(pd.unique(y)) if target == "class" else None
    if (y == y[0]).all():
        raise InputError(f"All {len(y):,} labels are the same, so there is nothing to learn")
    metric = choose_metric(metric, y, classes=target == "class")
    if batch_size is None:
        batch_size = max(1, min(_usual_batch(n_classes), count_pool(len(y)) // (2 * rounds)))

    n_rows, needed = (
        len(y),
        max(USUAL_POOL, 4 * check_count("batch_size", batch_size) * rounds) + MAX_TEST_ROWS,
    )
    if n_rows > needed:
        sample = np.sort(np.random.default_rng(0).choice(n_rows, needed, replace=False))
        X, y = take_rows(X, sample), y[sample]
    if estimator is None:
        X = default_features(X, text_encoder, stages)
        estimator = default_model(target, X)
    compared: dict[str, Strategy] = {"influence": strategies.influence}
    if n_classes and (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        compared["margin"] = strategies.margin
    compared["random"] = strategies.random
    curves = replay(
        estimator,
        X,
        y,
        compared,
        batch_size=batch_size,
        rounds=rounds,
        seeds=seeds,
        metric=METRICS[metric],
        n_jobs=n_jobs,
        progress=stages("Replaying") if stages else None,
    )
    savings = {
        name: labels_saved(curves, "influence", name) for name in reversed(compared) if name != "influence"
    }
    return Simulation(curves, savings, metric, n_rows, len(y), n_classes)


def default_features(X: Rows, text_encoder: str, stages: Stages | None) -> Rows:
    if not (sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")):
        progress = stages("Encoding text") if stages else None
        return featurize(pd.DataFrame(X), text_encoder=text_encoder, progress=progress)
    return check_array(X, accept_sparse="csr", dtype=np.float32, input_name="X")


def _usual_batch(n_classes: int | None) -> int:
    """About two labels for every three classes, in tens."""
    return min(100, 10 * math.ceil((n_classes or 1) / 15))


def _shape(y: Any) -> str:
    return f"{len(y)} rows" if y.ndim == 1 else f"{y.shape[1]} labels a row"
