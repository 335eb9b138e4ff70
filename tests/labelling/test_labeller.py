"""`Labeller`, as someone in a notebook uses it."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

from influsub_al import Featurizer, Labeller
from influsub_al.errors import InputError
from tests.label_studio.samples import TOPICS, stripes, texts
from tests.labelling.samples import NAMES, blobs, label_until


def as_memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "array": lambda X, _: X,
    "sparse": lambda X, _: sparse.csr_matrix(X),
    "memmap": as_memmap,
    "frame": lambda X, _: pd.DataFrame(X, index=np.arange(len(X))[::-1] // 2, columns=list("xyz")),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_is_learnt_by_position(container, tmp_path):
    X, y = blobs(400)
    rows = CONTAINERS[container](X, tmp_path)
    labeller = Labeller(rows, NAMES, precision=None, random_state=0)
    results = label_until(labeller, y, lambda: len(labeller.answers.all) >= 40).results()
    assert list(results.columns) == ["label", "confidence", "source"] and list(results.index) == [*range(400)]
    assert results.source.value_counts().to_dict() == {"guess": 360, "human": 40}
    assert (results.label == y).mean() > 0.93 and not labeller.finished
    assert labeller.predict(rows[:50]) == [
        said if source == "guess" else labeller.predict(rows[at : at + 1])[0]
        for at, (said, source) in enumerate(zip(results.label[:50], results.source[:50], strict=True))
    ]


def test_texts_and_images_are_learnt(tmp_path):
    tasks = pd.DataFrame(texts(120))
    labeller = Labeller(list(tasks.text), TOPICS.keys(), featurizer=Featurizer("tfidf"), random_state=0)
    labeller.teach(positions := labeller.next(30), tasks.truth[positions])
    assert labeller.predict(["a loan from the bank", "tennis match"]) == ["money", "sport"]

    paths = [tmp_path / f"{at}.png" for at in range(21)]
    for at, path in enumerate(paths):
        path.write_bytes(stripes(at % 2, at) if at < 20 else b"not an image")
    labeller = Labeller(paths, featurizer=Featurizer(image_encoder="pixels"))
    labeller.teach(range(6), [0, 1] * 3)
    assert list(labeller.results().label) == [0, 1] * 10 + [None]
    assert [problem["task"] for problem in labeller.status()["problems"]] == [20]
    assert labeller.next(100)[-1] == 20  # a person may still be able to label it


def test_the_kind_follows_from_the_labels_and_no_class_is_an_answer():
    X, y = blobs(300, spread=0.15)
    sets = [{"ant": [], "bee": ["flies"], "cow": ["moos", "big"]}[name] for name in y]
    several, numbers = Labeller(X), Labeller(X)
    several.teach(range(40), sets[:40])
    numbers.teach(range(40), X[:40, 0] * 10)
    assert [several.status()["kind"], numbers.status()["kind"]] == ["choices", "number"]
    assert np.mean([a == sorted(b) for a, b in zip(several.results().label, sets, strict=True)]) > 0.97
    assert np.abs(numbers.results().label - X[:, 0] * 10).mean() < 0.5


def test_asking_twice_gives_the_same_rows_and_a_correction_replaces_a_label():
    X, y = blobs(300)
    labeller = Labeller(X, NAMES)
    first = labeller.next()
    assert list(labeller.next()) == list(first) and list(labeller.next(5)) == list(first[:5])
    labeller.teach(first[:10], y[first[:10]])
    labeller.teach(first[10:11], [None])
    assert set(labeller.next()).isdisjoint(first[:11])
    labeller.teach(first[0], "cow")
    labeller.teach([first[0]], ["bee"])
    assert tuple(labeller.results().loc[first[0], ["label", "source"]]) == ("bee", "human")
    status = labeller.status()
    assert status["tasks"]["labelled"] == 10
    assert [(one["cause"], one["count"]) for one in status["left_out"]] == [("were skipped", 1)]


def test_without_a_precision_it_finishes_only_when_all_is_labelled():
    X, y = blobs(90, spread=0.05)
    labeller = label_until(Labeller(X, NAMES, precision=None, model=LogisticRegression()), y, size=40)
    assert set(labeller.results().source) == {"human"} and len(labeller.next()) == 0
    assert labeller.status()["finish"]["text"] == "Finished: 90 labelled by people"


@pytest.mark.parametrize(
    ("positions", "labels", "message"),
    [
        ([0, 1], ["ant", "Bee"], "row 1.*'Bee' is not one of the classes"),
        ([0, 1], ["ant", float("nan")], "row 1.*nan"),
        ([0, 1], ["ant"], "2 positions but 1 labels"),
        ([0, 50], ["ant", "bee"], "no row 50"),
        ([0, -1], ["ant", "bee"], "no row -1"),
        ([0.5], ["ant"], "whole numbers"),
        ([0, 1, 2], "ant", "one label for each position"),
    ],
)
def test_a_bad_lesson_is_named_and_none_of_it_is_kept(positions, labels, message):
    labeller = Labeller(blobs(50)[0], NAMES)
    with pytest.raises(InputError, match=message):
        labeller.teach(positions, labels)
    assert labeller.status()["tasks"]["labelled"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classes": "ant,bee"}, "list of names"),
        ({"classes": ["ant", "ant"]}, "named twice"),
        ({"kind": "poem"}, "kind must be one of"),
        ({"classes": NAMES, "kind": "number"}, "has none"),
        ({"classes": NAMES, "model": Ridge()}, "need a classifier"),
        ({"precision": 95}, "between 0.5 and 0.997"),
        ({"epsilon": 2}, "epsilon"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Labeller(blobs(50)[0], **arguments)


KILLED = """
import os, signal, sys
from influsub_al import Labeller
from tests.labelling.samples import NAMES, blobs, is_checking, label_until
X, y = blobs()
labeller = Labeller(X, NAMES, state=sys.argv[1])
label_until(labeller, y, is_checking(labeller))
print(len(labeller.answers.all), *labeller.next(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_state_survives_kill_9_and_refuses_other_rows(tmp_path, pytestconfig):
    run = subprocess.run(
        [sys.executable, "-c", KILLED, tmp_path], capture_output=True, cwd=pytestconfig.rootpath
    )
    assert run.returncode == -signal.SIGKILL, run.stderr
    labelled, *asked = map(int, run.stdout.split())
    X, y = blobs()
    labeller = Labeller(X, NAMES, state=tmp_path)
    assert labeller.status()["tasks"]["labelled"] == labelled
    check = labeller.finisher.checks.all[0]
    waiting = set(check.keys[check.drawn]) & set(asked)
    assert waiting and waiting <= set(labeller.next(60))  # a draw cannot be dodged by a restart
    results = label_until(labeller, y).results()
    again = Labeller(X, NAMES, state=tmp_path)
    assert again.finished and again.results().equals(results)
    with pytest.raises(InputError, match="same rows in the same order"):
        Labeller(X[::-1], NAMES, state=tmp_path)
    with pytest.raises(InputError, match="only 10 rows"):
        Labeller(X[:10], NAMES, state=tmp_path)


def test_a_notebook_shows_progress_and_the_curve_with_text_as_text():
    X, y = blobs(400)
    frame = pd.DataFrame(X, columns=list("xyz")).assign(**{"<b>blank": None})
    labeller = Labeller(frame, NAMES, epsilon=0.5, random_state=0)
    assert "<svg" not in labeller._repr_html_()
    page = label_until(labeller, y, lambda: len(labeller.answers.all) >= 80)._repr_html_()
    assert "80 labelled by people" in page and "<polyline" in page and "&lt;b&gt;blank is left out" in page


def test_review_finds_a_wrong_label_and_says_what_it_would_be():
    X, y = blobs(200, spread=0.15)
    labeller, wrong = Labeller(X, NAMES), int(np.flatnonzero(y == "ant")[0])
    labeller.teach(range(100), y[:100])
    labeller.teach([wrong], ["cow"])
    assert labeller.review() == [(wrong, "cow", "ant")]
    labeller.teach([wrong], ["ant"])
    assert labeller.status()["suspects"] == []


@pytest.mark.parametrize(
    ("options", "yes", "no"),
    [({"classes": [0.5, 1.0]}, 0.5, 1.0), ({"classes": [1, "b"]}, 1, "b"), ({"kind": "choices"}, ["a"], [])],
)
@pytest.mark.parametrize("guessed", [False, True])
def test_odd_classes_come_back_as_they_were_given(options, yes, no, guessed):
    X, y = blobs(150, spread=0.1)
    truth = [yes if name == "ant" else no for name in y]
    labeller = Labeller(X, guesses=truth if guessed else None, **options)
    labeller.teach(range(30), truth[:30])
    assert len(labeller.next()) == 20 and list(labeller.results().label) == truth


def test_a_model_that_needs_more_labels_gets_them():
    X, y = blobs(150, spread=0.1)
    labeller = Labeller(X, NAMES, model=KNeighborsClassifier(25))
    labeller.teach(range(10), y[:10])
    with pytest.warns(UserWarning, match="n_neighbors"):
        positions = labeller.next(40)
    labeller.teach(positions, y[positions])
    assert "none" not in set(labeller.results().source)
