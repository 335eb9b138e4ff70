"""Does the audit keep its promise on real data, and how many labels does it take to finish a project?

python -m benchmarks.audit --data FOLDER            # how often accepted labels fall short
python -m benchmarks.audit --data FOLDER --finish   # banking77 at 95%
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.base import clone

from benchmarks.labelled_sets import load
from influsub_al.label_studio.bounds import LEVEL, certified_threshold, default_sample_size
from influsub_al.models import default_model
from influsub_al.query.selection import choose_batch

SETS = [
    "adult",
    "amazon_access",
    "banking77",
    "dna",
    "letter",
    "mammography",
    "pendigits",
    "phoneme",
    "spambase",
    "sst2",
    "trec",
]
BATCH_SIZE = 100
AUDITS = 50


def frozen_models(X, y, budgets, rng, *, at_random=False):
    """At each budget: the model's confidence on the unlabelled rows, and where it is wrong."""
    template = model = default_model("choice", X)
    labelled = np.zeros(len(y), dtype=bool)
    for budget in budgets:
        while labelled.sum() < budget:
            pool, known = (
                np.flatnonzero(~labelled),
                (X[labelled], y[labelled]) if labelled.any() else (None, None),
            )
            if at_random:
                labelled[rng.choice(pool, budget - labelled.sum(), replace=False)] = True
            else:
                labelled[
                    pool[choose_batch(model, *known, X[pool], BATCH_SIZE, random_state=rng).positions]
                ] = True
            if len(set(y[labelled])) > 1:
                model = clone(template).fit(X[labelled], y[labelled])
        chances = model.predict_proba(X[~labelled])
        yield chances.max(axis=1), model.classes_[chances.argmax(axis=1)] != y[~labelled]


def audits(confidence, wrong, precision, rng):
    """Rows of: labels accepted, and how many of them are wrong."""
    outcomes = []
    for _ in range(AUDITS):
        sample = rng.permutation(len(wrong))[: default_sample_size(precision)]
        threshold = certified_threshold(confidence, sample, wrong[sample], precision)
        accepted = confidence >= (np.inf if threshold is None else threshold)
        accepted[sample] = False
        outcomes.append((accepted.sum(), wrong[accepted].sum()))
    return np.array(outcomes).T


def promise(folder, rng):
    print(f"{'set':14}{'accuracy':>9}{'asked':>7}{'accepted':>10}{'at best':>9}{'fell short':>12}")
    total = accepting = short = 0
    for name in SETS:
        ((confidence, wrong),) = frozen_models(*load(folder, name, "tfidf"), [500], rng)
        running = np.cumsum(wrong[np.argsort(-confidence)]) / np.arange(1, len(wrong) + 1)
        for precision in (0.9, 0.95, 0.99):
            accepted, errors = audits(confidence, wrong, precision, rng)
            failures = np.sum(errors > (1 - precision) * accepted + 1e-9)
            best = np.flatnonzero(running <= 1 - precision).max(initial=0) / len(wrong)
            print(
                f"{name:14}{1 - wrong.mean():9.1%}{precision:7.0%}{accepted.mean() / len(wrong):10.0%}"
                f"{best:9.0%}{failures:6} of {AUDITS}"
            )
            total, accepting, short = total + AUDITS, accepting + np.count_nonzero(accepted), short + failures
    print(f"{short} of {total} audits fell short ({1 - LEVEL:.0%} are allowed); {accepting} accepted labels.")


def finish(folder, rng):
    X, y = load(folder, "banking77", "english")
    budgets = [500, 1000, 1500, 2000, 2500, 3000]
    print(
        f"Human labels in all, of {len(y):,}: before the audit, its sample, and all that it does not accept"
    )
    print(f"{'picks':10}{'before':>7}{'in all':>8}{'10% to 90%':>16}{'precision':>11}")
    for picks in ("influence", "random"):
        models = frozen_models(X, y, budgets, rng, at_random=picks == "random")
        for budget, (confidence, wrong) in zip(budgets, models, strict=True):
            accepted, errors = audits(confidence, wrong, 0.95, rng)
            low, high = np.percentile(human := len(y) - accepted, [10, 90])
            precision = 1 - errors.sum() / max(accepted.sum(), 1)
            print(f"{picks:10}{budget:7}{human.mean():8.0f}{low:7.0f} to {high:5.0f}{precision:11.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--finish", action="store_true")
    arguments = parser.parse_args()
    (finish if arguments.finish else promise)(arguments.data, np.random.default_rng(0))


if __name__ == "__main__":
    main()
