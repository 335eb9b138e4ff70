"""Class names and other models' guesses give a start, and the labels decide how far they are trusted."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from influsub_al import Featurizer, Labeller, simulate
from influsub_al.errors import InputError
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.guesses import Given, Guesses
from influsub_al.labelling.kinds import Choice, Choices, Number
from influsub_al.labelling.prior_facts import describe_priors
from influsub_al.labelling.priors import wordings
from influsub_al.labelling.status import describe_gaps
from influsub_al.models.pool_geometry import PoolGeometry
from influsub_al.saved import save_model

WORDS = {
    "food": ["bread", "soup", "cheese", "apple", "dinner", "recipe", "oven", "salad"],
    "sport": ["goal", "match", "team", "coach", "tennis", "league", "runner", "stadium"],
    "money": ["bank", "loan", "tax", "price", "invoice", "salary", "budget", "debt"],
    "weather": ["rain", "storm", "sunny", "cloud", "snow", "wind", "frost", "forecast"],
}
NAMES = list(WORDS)
MINILM = Featurizer("minilm")
RNG = np.random.default_rng(0)
TOPICS = RNG.choice(NAMES, 240, p=[0.33, 0.33, 0.3, 0.04])
TEXTS = [" ".join(RNG.choice(WORDS[topic], 3)) for topic in TOPICS]
NEW_TEXTS = ["pasta with butter", "the referee blew for a penalty", "my savings account", "a thunderstorm"]


@pytest.fixture(scope="module")
def pool():
    pool = Pool.of(TEXTS, MINILM)
    pool.encode_all()
    return pool


def over(pool, kind):
    return Labeller.over(pool, kind, precision=None, random_state=0)


def answer(labeller, keys, labels=TOPICS):
    labeller.record({int(key): Answer((labels[key],)) for key in keys})


def accuracy(labeller, truth):
    return np.mean([said == true for said, true in zip(labeller.results().label, truth, strict=True)])


def prior(labeller, source):
    labeller.results()
    return next(one for one in labeller.status()["priors"] if one["source"] == source)


def test_descriptions_give_a_model_picks_and_a_saved_model_before_any_label(tmp_path):
    codes = {f"C{at}": f"about {name}" for at, name in enumerate(NAMES)}
    labeller = Labeller(TEXTS, codes, featurizer=MINILM, epsilon=0, random_state=0)
    assert labeller.predict(NEW_TEXTS) == list(codes)
    assert set(TOPICS[labeller.next(3)]) == set(NAMES[:3]) and all(pick.suggestion for pick in labeller.picks)
    assert set(labeller.results().source) == {"guess"} and not labeller.finished
    save_model(labeller.learner.own, tmp_path / "model")
    live = labeller.results()
    assert joblib.load(tmp_path / "model").predict_with_confidence(TEXTS) == [
        (label, pytest.approx(sure, abs=1e-5))
        for label, sure in zip(live.label, live.confidence, strict=True)
    ]


def test_names_serve_several_labels_a_row(pool):
    assert accuracy(over(pool, Choices(tuple(NAMES))), [[topic] for topic in TOPICS]) > 0.85


def test_codes_are_no_names(pool):
    for codes in ((1, 2), ("A", "B"), ("class 1", "LABEL_2")):
        with pytest.raises(InputError, match="no model yet"):
            over(pool, Choice(codes)).predict(NEW_TEXTS)


def test_a_name_is_read_with_its_title_and_hint_in_three_wordings():
    names = ("iot_coffee", "iot_lightOff", "iot_cleaning", "c7")
    kind = Choice(names, {"c7": "Home > Pets"}, descriptions={"c7": "Cats and dogs"})
    whole, bare, backwards = wordings(kind)
    assert whole == ["iot coffee", "iot light off", "iot cleaning", "home pets: Cats and dogs"]
    assert bare[:2] == ["coffee", "light off"] and backwards[1] == "off light iot"


def test_swapped_names_are_dropped_after_one_batch(pool):
    swapped = dict(zip(NAMES, np.roll(NAMES, 1).tolist(), strict=True))
    labels, labeller = [swapped[topic] for topic in TOPICS], over(pool, Choice(tuple(NAMES)))
    assert accuracy(labeller, labels) < 0.1
    answer(labeller, labeller.next(20), labels)
    assert accuracy(labeller, labels) > 0.95 and prior(labeller, "names")["trust"] == 0
    assert describe_priors(labeller.status())[0].startswith("The class names are not trusted: right on 0 of")


def test_a_class_that_is_added_later_is_predicted_and_searched_for(pool):
    labeller = over(pool, Choice(tuple(NAMES[:3])))
    answer(labeller, np.flatnonzero(TOPICS != "weather")[:60])
    assert "weather" not in labeller.predict(NEW_TEXTS)
    labeller.kind = Choice(tuple(NAMES))
    labeller.record({})
    assert labeller.predict(NEW_TEXTS) == NAMES
    assert "weather" in TOPICS[labeller.next(5)] and prior(labeller, "names")["trust"] == 1


def test_the_search_for_a_class_that_does_not_exist_ends(pool):
    labeller, searched = over(pool, Choice((*NAMES, "astronomy"))), []
    for _ in range(10):
        answer(labeller, labeller.next(10))
        searched.append(sum(pick.reason == "search" for pick in labeller.picks))
    assert 0 < sum(searched) <= 5 and not searched[-1] and "astronomy" not in set(labeller.results().label)


def test_a_prototype_gives_no_row_away():
    rows = np.random.default_rng(0).normal(size=(400, 60)).astype("f4")
    geometry, shares = PoolGeometry.of(rows), np.zeros((400, 3), "f4")
    shares[0, 0] = shares[:6, 1] = shares[:, 2] = 1
    starts = np.tile(geometry.centre, (3, 1))
    alone, few, _ = geometry.moved(starts, rows, shares)
    assert (alone == geometry.centre).all()
    for count in np.arange(5, 9, 0.25):  # even with the other five rows known
        assert np.linalg.norm(count * few - rows[:5].sum(axis=0) - rows[5]) > np.linalg.norm(rows[5])


def blobs(count=600, spread=1.0):
    rng = np.random.default_rng(1)
    codes = rng.integers(0, 3, count)
    X = spread * np.eye(3, 8)[codes] + rng.normal(size=(count, 8))
    y, sure = np.array(["cat", "dog", "eel"])[codes], rng.random(count)
    return X, y, np.where(rng.random(count) < 0.4 + 0.9 * sure, y, rng.permutation(y)), sure


def run(labeller, y, rounds=5):
    for _ in range(rounds):
        asked = labeller.next(20)
        labeller.teach(asked, [y[at] for at in asked])
    return labeller


def guided(X, guesses, classes=("cat", "dog", "eel"), **options):
    return Labeller(X, classes, guesses=guesses, precision=None, random_state=0, **options)


@pytest.mark.parametrize(
    ("contain", "model"),
    [(np.asarray, None), (sparse.csr_matrix, None), (np.asarray, LogisticRegression())],
    ids=["dense", "sparse", "own model"],
)
def test_guesses_are_the_start_and_labels_improve_on_them(contain, model):
    X, y, guesses, sure = blobs()
    labeller = guided(contain(X), guesses, confidence=sure, model=model, epsilon=0.3)
    assert list(labeller.results().label) == list(guesses) and set(labeller.results().source) == {"guess"}
    labeller.next(20)
    assert {pick.is_test for pick in labeller.picks} == {True, False}
    assert all((pick.suggestion is None) == pick.is_test for pick in labeller.picks)
    alone = run(guided(contain(X), None, model=model), y)
    assert accuracy(run(labeller, y), y) > max(np.mean(guesses == y) + 0.03, accuracy(alone, y) + 0.1)
    facts = prior(labeller, "guesses")
    assert facts["labelled"]["count"] == 100 > facts["random"]["count"] > 0 and facts["trust"] > 0.5


def test_guesses_teach_a_model_for_rows_without_one_and_are_not_saved(tmp_path):
    X, y, guesses, _ = blobs(spread=3)
    labeller = guided(X, [*guesses[:300], *[None] * 300], classes=None)
    assert np.mean(labeller.results().label[300:] == y[300:]) > 0.9
    save_model(labeller.learner.own, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model")
    assert loaded.predict(X) == labeller.predict(X) and b"sureness" not in pickle.dumps(loaded)


def test_random_guesses_are_dropped():
    X, y, guesses, _ = blobs(spread=3)
    labeller = run(guided(X, np.random.default_rng(0).permutation(guesses)), y, 2)
    assert accuracy(labeller, y) > accuracy(run(guided(X, None), y, 2), y) - 0.02
    assert prior(labeller, "guesses")["trust"] < 0.2


def test_words_that_name_no_class_are_counted_and_learnt():
    X, y, _, _ = blobs(spread=0)
    labeller = run(guided(X, pd.Series(y).map({"cat": "CAT.", "dog": "hound", "eel": "fish"})), y, 2)
    assert accuracy(labeller, y) > 0.98
    respelled, unknown = describe_gaps(labeller.status(), "row")
    assert respelled.startswith(f"{sum(y == 'cat')} guess") and "'hound'" in unknown


@pytest.mark.parametrize(
    "blank", [[None] * 600, np.zeros((600, 0)), np.ones((600, 2)), pd.DataFrame(index=range(600))]
)
def test_guesses_alone_are_enough(blank):
    _, y, guesses, sure = blobs()
    labeller = run(guided(blank, [None, *guesses[1:]], confidence=sure), y, 0)
    assert list(labeller.results().source[:2]) == ["none", "guess"]
    results = run(labeller, y).results().query("source == 'guess'")
    assert np.mean(results.label == y[results.index]) > np.mean(guesses == y) + 0.03  # the worst went first
    assert np.corrcoef(results.confidence, sure[results.index])[0, 1] > 0.8
    with pytest.raises(InputError, match="no model yet"):
        labeller.predict(blank)


@pytest.mark.parametrize("classes", [["a"], ["a", "b", "c"]], ids=len)
def test_guesses_of_several_labels(classes):
    rng = np.random.default_rng(0)
    y = [[name for name in classes if rng.random() < 0.4] for _ in range(300)]
    labeller = guided(rng.normal(size=(300, 4)), y, classes, kind="choices")
    assert accuracy(labeller, y) == 1 and accuracy(run(labeller, y, 2), y) > 0.98


@pytest.mark.parametrize("model", [None, Ridge()], ids=["default", "own"])
def test_guessed_numbers_may_be_in_another_unit(model):
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(400, 3)), rng.normal(size=400)
    y = 50 + 3 * X[:, 0] + 5 * hidden
    labeller = guided(X, y / 10 + 0.001, None, model=model)
    np.testing.assert_allclose(labeller.results().label.astype(float), y / 10, atol=0.01)
    assert np.abs(run(labeller, y, 3).results().label - y).mean() < 0.25 * np.abs(y - y.mean()).mean()


@pytest.mark.parametrize(
    ("kind", "given", "meant"),
    [
        (Choice(("card_lost", "top up")), " Card lost. ", ("card_lost",)),
        (Choice(("positive", "negative")), "postive", ("positive",)),
        (Choice(("agrees", "neutral")), "disagrees", None),
        (Choice(("A+", "A-")), "a-", ("A-",)),
        (Choice((1, 2)), "2.0", (2,)),
        (Choice(("p", "n"), {"p": "Mood > Happy"}), "happy", ("p",)),
        (Choice(("a", "b")), ["a", "b"], None),
        (Choices(("a", "b", "c, d")), "B; a", ("a", "b")),
        (Choices(("a", "b", "c, d")), "c, d", ("c, d",)),
        (Choices(("a", "b")), '["a", "b"]', ("a", "b")),
        (Choices(("a", "b")), "[]", ()),
        (Number(), "0,5", 0.5),
        (Number(), "many", None),
    ],
)
def test_how_a_guess_is_read(kind, given, meant):
    assert Guesses.read({7: Given.of(given)}, kind, []).labels_of([7, 8]) == [meant, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guesses": ["a"]}, "3 rows but 1 entries in guesses"),
        ({"guesses": "abc"}, "must be a list"),
        ({"confidence": [1, 2, 3]}, "no guesses were given"),
        ({"guesses": list("aba"), "confidence": [1, "high", None]}, "'high' of row 1 is not a number"),
        ({"classes": {"a": 1, "b": "x"}}, "description of 'a' must be a text"),
    ],
)
def test_unusable_priors_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Labeller(np.eye(3), **options)


def test_a_simulation_starts_from_the_guesses():
    X, y, _, _ = blobs(200, spread=0)
    result = simulate(X, y, guesses=y, seeds=3, rounds=6, batch_size=5, finish_rows=150)
    assert result.curves.scores["influence"].min() > 0.95


def test_a_model_of_no_labels_can_be_tested_shown_and_audited():
    X, y, _, _ = blobs()
    labeller = run(Labeller(X, guesses=y, epsilon=1, random_state=0), y, 1)
    assert "100%" in labeller._repr_html_() and labeller.status()["trend"]["latest"]["labels"] == 0
    audited = Labeller(X, guesses=y, random_state=0)
    audited.audit(0.9, 100)
    assert run(audited, y).finished and set(audited.results().source) == {"human", "accepted"}
