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
from influsub_al.labelling.kinds import Choice
from influsub_al.labelling.state import State

SETS = "banking77,hwu64,sst2,trec,pendigits,spambase,letter"


def load(folder, name, cache):
    table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)
    if name == "amazon_access":  # thinned, so that its rare class is 2%
        is_rare = table.label == table.label.value_counts().index[-1]
        table = table[~is_rare | (is_rare.cumsum() <= (~is_rare).sum() / 49)].reset_index(drop=True)
    y = table.pop("label").astype(str).to_numpy()
    return Pool.of(table, Featurizer(), cache=State(cache) if cache else None), y


def finish(pool, y, seed, batch):
    kind, started, forecasts = Choice(tuple(np.unique(y).tolist())), time.process_time(), []
    labeller = Labeller.over(pool, kind, random_state=seed)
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
    options = parser.parse_args()
    for name in options.sets.split(","):
        pool, y = load(options.data, name, options.cache)
        runs = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            runs.append(finish(pool, y, seed, options.batch))
            print(
                name,
                seed,
                json.dumps({key: round(float(value), 4) for key, value in runs[-1].items()}),
                flush=True,
            )
        print(name, "mean", pd.DataFrame(runs).mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
