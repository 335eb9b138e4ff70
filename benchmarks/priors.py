"""What class names, guesses and a second encoder save: python -m benchmarks.priors DATA [SETS] [--ways WAYS]

A `Labeller` with its defaults is answered from known labels, 20 at a time, and scored on rows set aside.
Each seed splits the rows anew.
"""

import argparse
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from influsub_al import Featurizer, Labeller
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.guesses import given_for
from influsub_al.labelling.kinds import Choice, Choices
from influsub_al.labelling.state import State

BATCH = 20
TEXTS = ["banking77", "hwu64", "sst2", "trec"]
# The rows in use, and how many of those are set aside.
SIZES = dict.fromkeys([*TEXTS, "goemotions"], (5500, 1500)) | {
    "guess_stance": (2299, 700),
    "trashnet": (1000, 300),
}
WAYS = {
    "default": "two encoders, the names, and the set's guesses if it has any",
    "one encoder": "MiniLM or DINOv2 alone, with no prior, as in 0.2.0",
    "margin": "that encoder, with logistic regression and margin sampling",
    "no prior": "two encoders, and numbers in place of the names",
    "swapped": "each class has the name of the next",
    "random guesses": "no names, and a random class as each row's guess",
}
ONE_ENCODER = Featurizer("minilm", "dinov2")


@dataclass(frozen=True)
class Data:
    rows: list[Any]
    labels: list[tuple[str, ...]]
    guesses: pd.DataFrame | None = None


def load(folder: Path, name: str) -> Data:
    count = SIZES[name][0]
    if name == "trashnet":
        photos = zipfile.ZipFile(folder / "trashnet.zip")
        files = sorted(file for file in photos.namelist() if file.endswith(".jpg"))
        files = np.random.default_rng(0).permutation(files)[:count].tolist()
        return Data([photos.read(file) for file in files], [(file.split("/")[-2],) for file in files])
    table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)[:count]
    labels = [tuple(label.split("|")) for label in table["label"]]
    return Data(table["text"].tolist(), labels, table[["guess", "confidence"]] if "guess" in table else None)


def score(said: list[tuple[Any, ...]], true: list[tuple[Any, ...]]) -> float:
    """Micro-averaged F1 in percent, which is the accuracy where each row has one class."""
    shared = sum(len(set(one) & set(other)) for one, other in zip(said, true, strict=True))
    return 200 * shared / sum(map(len, [*said, *true]))


def curve(data: Data, way: str, seed: int, aside: int, cache: State) -> Iterator[float]:
    """The score with no label, and then after each batch."""
    rng = np.random.default_rng(seed)
    test, askable = (np.sort(part) for part in np.split(rng.permutation(len(data.rows)), [aside]))
    names = sorted({name for label in data.labels for name in label})
    shown: list[Any] = {"default": names, "swapped": names[1:] + names[:1]}.get(way) or list(
        range(len(names))
    )
    labels = [tuple(sorted((shown[names.index(name)] for name in label), key=str)) for label in data.labels]
    has_guesses = way == "random guesses" or (way == "default" and data.guesses is not None)
    keys = np.arange(len(labels)) if has_guesses else askable  # only a row in the pool can have a guess
    featurizer = ONE_ENCODER if way in ("one encoder", "margin") else Featurizer()
    pool = Pool.of([data.rows[key] for key in keys], featurizer, keys=keys, cache=cache)
    pool.encode_all()
    pool.assemble()
    X_test, true = (
        pool.fitted.transform([data.rows[key] for key in test], cache),
        [labels[key] for key in test],
    )
    if way == "margin":
        yield from margin_curve(pool.features(askable), [labels[key] for key in askable], X_test, true, rng)
    kind = (Choices if max(map(len, labels)) > 1 else Choice)(tuple(shown))
    labeller = Labeller.over(pool, kind, precision=None, random_state=seed)
    if has_guesses:
        given = data.guesses.to_numpy().T if way == "default" else (rng.choice(shown, len(keys)), None)
        labeller.advise(given_for(keys.tolist(), *given))
        labeller.record(dict.fromkeys(test.tolist(), Answer(None)))
    while True:
        labeller.train()
        model = labeller.learner.model
        guesses = model.guess(model.inputs(pool, test) if has_guesses else X_test) if model else []
        yield score([label for label, _ in guesses], true) if model else 0.0
        labeller.record({pick.key: Answer(labels[pick.key]) for pick in labeller.choose(BATCH)})


def margin_curve(X: Any, labels: list[Any], X_test: Any, true: list[Any], rng: Any) -> Iterator[float]:
    y, asked = np.ravel(labels), rng.permutation(len(X))[:BATCH]
    yield 0.0
    while True:
        model = LogisticRegression(C=10, max_iter=200, tol=1e-3).fit(X[asked], y[asked])
        yield score([(label,) for label in model.predict(X_test).tolist()], true)
        margins = np.diff(np.sort(model.predict_proba(X))[:, -2:]).ravel()
        margins[asked] = np.inf
        asked = np.r_[asked, np.argsort(margins)[:BATCH]]


def labels_to_reach(means: Any, level: float) -> float:
    """Between the batches, by a straight line. One batch counts as the least."""
    if not len(reached := np.flatnonzero(means >= level)):
        return np.inf
    at = reached[0]
    return BATCH * (at - (means[at] - level) / (means[at] - means[at - 1]) if at > 1 else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SIZES))
    parser.add_argument("--ways", nargs="+", default=["default", "one encoder", "margin"], choices=WAYS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "influsub" / "benchmarks")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")  # in a first batch
    cache, savings = State(args.cache), {}
    for name in args.sets:
        data, means = load(args.data, name), {}
        for way in args.ways:
            if way == "margin" and max(map(len, data.labels)) > 1:
                continue
            runs = (curve(data, way, seed, SIZES[name][1], cache) for seed in range(args.seeds))
            means[way] = np.mean(
                [[next(run) for _ in range(args.labels // BATCH + 1)] for run in runs], axis=0
            )
            fall = (np.maximum.accumulate(means[way]) - means[way]).max()
            print(
                f"{name:12} {way:14}",
                *(f"{one:4.1f}" for one in means[way]),
                f"(falls {fall:.1f})",
                flush=True,
            )
        for way in means.keys() & {"one encoder", "margin"} if "default" in means else ():
            times = savings[name, way] = args.labels / labels_to_reach(means["default"], means[way][-1])
            print(f"{name:12} {times:.2f} times fewer labels than {way}", flush=True)
    for way in ("one encoder", "margin"):
        if all((name, way) in savings for name in TEXTS):
            mean = np.prod([savings[name, way] for name in TEXTS]) ** (1 / len(TEXTS))
            print(f"Geometric mean over {', '.join(TEXTS)}: {mean:.2f} times fewer than {way}")


if __name__ == "__main__":
    main()
