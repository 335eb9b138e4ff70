"""The human labels until a whole set is finished, with the defaults and no hindsight.

python -m benchmarks.finishing --data DIR --sets pendigits,spambase --seeds 10
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

from influsub_al import Featurizer, Labeller
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.finishing import evidence
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.guesses import given_for
from influsub_al.labelling.kinds import Choice
from influsub_al.labelling.state import State

SETS = "banking77,hwu64,sst2,trec,pendigits,spambase,letter"


def load(folder, name, cache):
    table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)
    if name == "amazon_access":  # thinned, so that its rare class is 2%
        is_rare = table.label == table.label.value_counts().index[-1]
        table = table[~is_rare | (is_rare.cumsum() <= (~is_rare).sum() / 49)].reset_index(drop=True)
    y = table.pop("label").astype(str).to_numpy()
    guesses = {}
    if "guess" in table:
        guesses = given_for(range(len(y)), table.pop("guess").astype(str), table.pop("confidence"))
    rows = table if table.shape[1] else [None] * len(y)
    return (
        Pool.of(rows, Featurizer(), cache=State(cache) if cache else None, may_be_blank=bool(guesses)),
        y,
        guesses,
    )


def on_published_terms(rows):
    """Those of Candès, Ilyas and Zrnic: 5% errors over the whole set, people's labels included, at 95%."""

    class WholeSet(Terms):
        def cap(self, _):
            return 0.05 * rows

    class Published(Labeller):
        goal = WholeSet(precision=0.5)

    evidence.LEVEL = 0.95
    return Published


def finish(pool, y, guesses, seed, batch, published):
    kind, started, forecasts = Choice(tuple(np.unique(y).tolist())), time.process_time(), []
    labeller = (on_published_terms(len(y)) if published else Labeller).over(pool, kind, random_state=seed)
    labeller.advise(guesses)
    while not labeller.finished:
        keys = labeller.next(batch).tolist()
        forecasts.append((len(labeller.answers.all), labeller.history.rounds[-1].get("forecast")))
        labeller.record({key: Answer((y[key],)) for key in keys})
    labels, accepted, final = len(labeller.answers.all), labeller.standing.accepted(), y.copy()
    final[list(accepted)] = [label[0] for label, _ in accepted.values()]
    later = [forecast for answered, forecast in forecasts if answered >= labels / 3]
    rarest = pd.Series(y).value_counts().index[-1]
    return {
        "labels": labels,
        "saved": 1 - labels / len(y),
        "precision": 1 - (final != y).sum() / max(len(accepted), 1),
        "rarest class right": (final == y)[y == rarest].mean(),
        "range holds": np.mean([bool(one) and one["low"] <= labels <= one["high"] for one in later]),
        "middle within 30%": np.mean([bool(one) and abs(one["total"] / labels - 1) <= 0.3 for one in later]),
        "cpu seconds": time.process_time() - started,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="the rule was tuned on seeds under 100")
    parser.add_argument("--batch", type=int, default=20)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the encoded texts")
    parser.add_argument("--published", action="store_true", help="use the terms of the PAC labels paper")
    options = parser.parse_args()
    for name in options.sets.split(","):
        pool, y, guesses = load(options.data, name, options.cache)
        runs = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            runs.append(finish(pool, y, guesses, seed, options.batch, options.published))
            print(
                name,
                seed,
                json.dumps({key: round(float(value), 4) for key, value in runs[-1].items()}),
                flush=True,
            )
        print(name, "mean", pd.DataFrame(runs).mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
