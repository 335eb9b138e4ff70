"""One contract for every source: the same rows, labels and seed give the same features, model and picks."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from influsub_al import Featurizer, Labeller
from influsub_al.features.pool import Pool
from influsub_al.labelling.kinds import KINDS
from influsub_al.labelling.state import State
from influsub_al.server.options import Options
from influsub_al.server.project import Project
from influsub_al.sheets.source import open_sheet
from influsub_al.simulation.rehearsal import Rehearsal
from tests.label_studio.samples import TEXT_TAG, TOPICS, choices, result, texts

ROWS, KNOWN, SEED = 150, 40, 7
TABLE_TAG = '<Table name="text" value="$fields"/>'


def make_case(name):
    rng, tasks = np.random.default_rng(0), pd.DataFrame(texts(ROWS))
    table = pd.DataFrame(
        {
            "price": [f"${amount:,}" for amount in rng.integers(500, 3000, ROWS)],
            "day": [f"2024-{month:02}-15" for month in rng.integers(1, 13, ROWS)],
            "shop": tasks.truth.str[:2],
            "weight": rng.normal(size=ROWS).round(3),
        }
    )
    return {
        "sentences": (tasks[["text"]], list(tasks.truth), "choice", "minilm"),
        "words": (tasks[["text"]], [[one] * (one != "food") for one in tasks.truth], "choices", "tfidf"),
        "table": (table, list(tasks.truth), "choice", "tfidf"),
        "number": (table, list(table.weight * 2), "number", "tfidf"),
    }[name]


def classes_of(kind):
    return () if kind == "number" else tuple(TOPICS)


def in_a_notebook(rows, labels, kind, encoder, **_):
    labeller = Labeller(rows, classes_of(kind), kind=kind, featurizer=Featurizer(encoder), random_state=SEED)
    labeller.teach(range(KNOWN), labels[:KNOWN])
    yield labeller


def in_label_studio(rows, labels, kind, encoder, request, **_):
    is_text = "text" in rows
    control = {
        "choice": choices(TOPICS),
        "choices": choices(TOPICS, 'choice="multiple"'),
        "number": '<Number name="topic" toName="text"/>',
    }[kind]
    tasks = [{"data": row if is_text else {"fields": row}} for row in rows.to_dict("records")]
    for task, label in zip(tasks[:KNOWN], labels, strict=False):
        answer = result("number" if kind == "number" else "choices", [label] if kind == "choice" else label)
        task["annotations"] = [{"result": answer}]
    owner = request.getfixturevalue("project")(
        f"<View>{TEXT_TAG if is_text else TABLE_TAG}{control}</View>", tasks
    )
    with closing(State()) as state:
        yield Project(owner.api, Options(text_encoder=encoder, seed=SEED), state, lambda *_: None).labeller


def in_a_spreadsheet(rows, labels, kind, encoder, tmp_path, **_):
    typed = [("|".join(one) or "none") if kind == "choices" else one for one in labels[:KNOWN]]
    rows.assign(label=typed + [None] * (ROWS - KNOWN)).to_csv(tmp_path / "rows.csv", index=False)
    target = {"choice": "class", "choices": "set", "number": "number"}[kind]
    options = {"classes": list(classes_of(kind)), "target": target, "text_encoder": encoder, "seed": SEED}
    with open_sheet(tmp_path / "rows.csv", options, print) as source:
        yield source.labeller


def in_a_simulation(rows, labels, kind, encoder, **_):
    pool = Pool.of(rows, Featurizer(encoder))
    rehearsal = Rehearsal(pool, KINDS[kind](classes_of(kind)), pd.Series(labels).to_numpy())
    labeller = rehearsal.labeller(SEED)
    rehearsal.answer(labeller, range(KNOWN))
    yield labeller


def observe(labeller):
    picks, keys = labeller.next(20), labeller.pool.keys
    features = labeller.pool.features(keys)
    return (
        features.toarray() if sparse.issparse(features) else features,
        labeller.results(),
        keys.searchsorted(picks),
    )


@pytest.mark.parametrize("source", [in_label_studio, in_a_spreadsheet, in_a_simulation])
@pytest.mark.parametrize("case", ["sentences", "words", "table", "number"])
def test_each_source_gets_what_a_notebook_gets(case, source, request, tmp_path):
    (expected,) = map(observe, in_a_notebook(*make_case(case)))
    ((features, results, picks),) = map(observe, source(*make_case(case), request=request, tmp_path=tmp_path))
    np.testing.assert_allclose(features, expected[0], atol=1e-5)
    pd.testing.assert_frame_equal(
        results.reset_index(drop=True), expected[1].reset_index(drop=True), atol=1e-4
    )
    assert list(picks) == list(expected[2]) and (results.source == "human").sum() == KNOWN
