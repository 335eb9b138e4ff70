"""How often the accepted labels fall short, in made-up projects that are built to make them.

python -m benchmarks.guarantee --projects 300
"""

import argparse

import numpy as np

from influsub_al.labelling.answers import Answer, Answers
from influsub_al.labelling.finishing.check import Check
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.finishing.verdict import Verdict
from influsub_al.labelling.kinds import Choice

KIND, TERMS = Choice((0, 1)), Terms(0.9)
LOOKS = 25

# Each names how it differs from 500 rows with errors just over the allowance, spread evenly.
PROJECTS = {
    "just over the allowance": {},
    "errors hidden among the surest": {"hidden": True},
    "every confidence tied": {"tied": True},
    "tiny pools": {"rows": 50},
    "wrong draws are skipped": {"rate": 0.2, "dodge": "skip"},
    "wrong draws are deleted": {"rate": 0.2, "dodge": "delete"},
    "wrong draws are postponed": {"rate": 0.2, "dodge": "postpone"},
    "only right labels are confirmed": {"rate": 0.04, "confirm": 14},
    "errors are corrected between draws": {"rate": 0.2, "correct": 2},
    "answers to errors are taken back": {"rate": 0.2, "correct": 12, "take_back": True},
    "an audit, with errors among the surest": {"hidden": True, "origin": "audit", "rate": 0.11},
}


def falls_short(
    rng,
    rows=500,
    rate=0.102,
    hidden=False,
    tied=False,
    dodge=None,
    confirm=0,
    correct=0,
    take_back=False,
    origin="loop",
):
    """Whether labels under the precision are accepted at any time. It looks after every few answers."""
    doubt = np.full(rows, 0.1) if tied else rng.beta(0.5, 4, rows)
    wrong = np.zeros(rows, dtype=bool)
    wrong[(np.argsort(doubt) if hidden else rng.permutation(rows))[: int(np.ceil(rate * rows))]] = True
    frozen, answers, exists = np.arange(rows) % 2, Answers(), np.ones(rows, dtype=bool)
    guesses = [((label,), 1 - chance) for label, chance in zip(frozen.tolist(), doubt.tolist(), strict=True)]
    check = Check(1, origin, TERMS, [], 0, np.arange(rows), [""] * rows, guesses)

    def answer(keys):
        answers.update({int(key): Answer((int(frozen[key] ^ wrong[key]),)) for key in keys})

    def untouched():
        return exists & ~np.isin(np.arange(rows), [*answers.all, *check.drawn])

    for _ in range(1 if origin == "audit" else LOOKS):
        corrected = np.flatnonzero(untouched() & wrong)[:correct]
        answer([*corrected, *np.flatnonzero(untouched() & ~wrong)[:confirm]])
        before = len(check.drawn)
        sizes = np.ones(rows) if origin == "audit" else doubt + 0.1
        check.draw(rows // 3 if origin == "audit" else rows // 50 + 1, sizes * untouched(), rng)
        for key in check.drawn[before:]:
            if not (dodge and wrong[key]):
                answer([key])
            elif dodge == "skip":
                answers.update({key: Answer(None)})
            elif dodge == "delete":
                exists[key] = False
        if take_back and len(check.drawn) > rows // 4:
            answers.update({key: None for key in answers.all if wrong[key] and key not in check.drawn})
        accepted = Verdict(check, TERMS, KIND, answers, exists, np.zeros(rows, dtype=bool)).accepted
        if wrong[accepted].sum() > (1 - TERMS.precision) * accepted.sum() + 1e-9:
            return True
    return False


def shortfalls(name, projects):
    rng = np.random.default_rng(0)
    return sum(falls_short(rng, **PROJECTS[name]) for _ in range(projects))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--projects", type=int, default=300, help="of each kind")
    count = parser.parse_args().projects
    for kind in PROJECTS:
        print(f"| {kind} | {shortfalls(kind, count) / count:.1%} |", flush=True)
