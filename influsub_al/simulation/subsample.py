"""Choose a subsample for a linear model, and score it on rows that took no part."""

from dataclasses import dataclass

import numpy as np

from influsub_al.errors import InputError
from influsub_al.features.encoding import MemoryCache
from influsub_al.models import linear_model
from influsub_al.rows.checks import Labels, check_count
from influsub_al.rows.containers import Positions, Rows
from influsub_al.rows.targets import Target
from influsub_al.simulation.scoring import METRICS, choose_metric, fit_and_predict
from influsub_al.simulation.trial import Stages, encoded_pool
from influsub_al.subset.choosing import select_subset

FEWEST_HELD_OUT = 10
MOST_HELD_OUT = 5_000
RANDOM_DRAWS = 5


@dataclass(frozen=True)
class Subsample:
    positions: Positions  # in pick order
    metric: str
    held_out: int
    score: float
    random_scores: list[float]
    full_score: float


def scored_subsample(
    X: Rows,
    y: Labels,
    size: int,
    *,
    target: Target,
    metric: str | None,
    text_encoder: str,
    seed: int,
    stages: Stages,
) -> Subsample:
    held_out = min(len(y) // 5, MOST_HELD_OUT, len(y) - check_count("size", size))
    if held_out < FEWEST_HELD_OUT:
        raise InputError(
            f"Cannot choose {size:,} of {len(y):,} labelled rows: to score the choice, "
            f"{FEWEST_HELD_OUT} rows must be left over and the file needs {5 * FEWEST_HELD_OUT} in all."
        )
    metric = choose_metric(metric, y, classes=target == "class")
    pool = encoded_pool(X, text_encoder, stages, cache := MemoryCache())
    features = pool.fitted.transform(X, cache) if pool.problems else pool.features(pool.keys)
    model, rng = (
        linear_model("number" if target == "number" else "choice", features),
        np.random.default_rng(seed),
    )
    test, rest = np.split(rng.permutation(len(y)), [held_out])
    picks = select_subset(
        model,
        features[rest],
        y[rest],
        size,
        objective="balanced" if metric == "balanced-accuracy" else None,
        random_state=rng,
        progress=stages("Choosing rows"),
    )
    trials = [rest[picks], *(rng.choice(rest, size, replace=False) for _ in range(RANDOM_DRAWS)), rest]
    scores, progress = [], stages("Scoring")
    for rows in trials:
        _, predicted = fit_and_predict(model, features[rows], y[rows], features[test])
        scores.append(float(METRICS[metric](y[test], predicted)))
        progress(len(scores), len(trials))
    return Subsample(rest[picks], metric, held_out, scores[0], scores[1:-1], scores[-1])
