import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from influsub_al import Featurizer
from influsub_al.errors import InputError
from influsub_al.features.pool import Pool
from influsub_al.features.text_encoder import ENCODER_CHARACTERS, MODELS, text_encoders


def featurize(rows, text_encoder="minilm"):
    return Featurizer(text_encoder).fit_transform(rows)


def dense(features):
    return features.toarray() if sparse.issparse(features) else features


def mixed(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    words = ["red", "green", "old", "new", "car", "house", "dog"]
    frame = pd.DataFrame(
        {
            "price": rng.lognormal(0, 2, rows),
            "typed": [str(number) for number in rng.integers(0, 99, rows)],
            "flag": rng.random(rows) < 0.5,
            "day": [f"2024-03-{day:02}" for day in rng.integers(1, 29, rows)],
            "shop": rng.choice(["north side", "south side"], rows),
            "code": [f"id{number}" for number in rng.integers(0, 120, rows)],
            "note": [" ".join(rng.choice(words, 5)) for _ in range(rows)],
            "vector": list(rng.normal(size=(rows, 4))),
            "serial": [f"A-{row}" for row in range(rows)],
            "blank": None,
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05)


def test_kinds_are_inferred_and_useless_columns_dropped():
    columns = Pool.of(mixed(), Featurizer()).columns
    assert {name: column.kind for name, column in columns.items() if column.kind} == {
        "price": "number",
        "typed": "number",
        "flag": "category",
        "day": "date",
        "shop": "category",
        "code": "category",
        "note": "text",
        "vector": "vector",
    }


@pytest.mark.parametrize("seed", range(4))
def test_features_are_finite_and_follow_their_rows(seed):
    frame = mixed(seed=seed)
    untouched = frame.copy()
    features = featurize(frame, text_encoder="tfidf")
    assert features.dtype == np.float32 and np.isfinite(dense(features)).all()
    order = np.random.default_rng(seed).permutation(len(frame))
    shuffled = featurize(frame.iloc[order], text_encoder="tfidf")
    np.testing.assert_allclose(dense(shuffled), dense(features)[order], atol=1e-4)
    pd.testing.assert_frame_equal(frame, untouched)


def test_units_do_not_matter():
    frame = mixed(2000)[["price", "shop"]]
    np.testing.assert_allclose(
        featurize(frame.assign(price=frame.price * 1e6 + 3)), featurize(frame), atol=0.1
    )


def test_a_wide_block_does_not_drown_a_narrow_one():
    rng = np.random.default_rng(0)
    features = featurize(pd.DataFrame({"a": rng.normal(size=300), "v": list(rng.normal(0, 50, (300, 99)))}))
    assert features[:, 0].var() == pytest.approx(features[:, 1:].var(axis=0).sum(), rel=1e-3)


def test_a_fitted_featurizer_takes_unseen_values_after_pickling():
    frame, featurizer = mixed(), Featurizer("tfidf")
    fitted = dense(featurizer.fit_transform(frame))
    new = frame[:2].astype(object)
    new.loc[1, ["price", "typed", "shop", "note"]] = [1e300, "many", "east", "zebra"]
    again = dense(pickle.loads(pickle.dumps(featurizer)).transform(new.iloc[:, ::-1]))
    np.testing.assert_allclose(again[0], fitted[0], atol=1e-6)
    assert np.abs(again).max() < 10
    assert featurizer.transform(frame[:0]).shape == (0, fitted.shape[1])
    with pytest.raises(InputError, match="lack 'shop'"):
        featurizer.transform(frame.drop(columns="shop"))


def test_it_is_a_step_of_a_pipeline():
    texts = ["thief took my wallet", "my card was stolen", "sunny and warm today", "rain is coming"]
    model = make_pipeline(Featurizer(), LogisticRegression()).fit(pd.Series(texts, name="text"), list("aabb"))
    for given in (list, np.array, lambda rows: pd.DataFrame({"text": rows})):
        assert model.predict(given(["I was robbed", "it may snow"])).tolist() == ["a", "b"]


@pytest.mark.parametrize("contain", [np.array, sparse.coo_array, list])
def test_ready_features_pass_through(contain):
    rows, featurizer = contain([[1.0, 2.0], [30.0, 0.0]]), Featurizer()
    assert dense(featurizer.fit_transform(rows)).tolist() == [[1, 2], [30, 0]]
    assert dense(featurizer.transform(rows)).tolist() == [[1, 2], [30, 0]]
    with pytest.raises(InputError, match="2 numbers for each row"):
        featurizer.transform(np.ones((2, 3)))


def test_rare_categories_are_told_apart_without_being_stored():
    frame = pd.DataFrame({"shop": ["common"] * 20 + [f"secret {row // 4}" for row in range(400)], "n": 1.5})
    features = (featurizer := Featurizer()).fit_transform(frame)
    assert len(np.unique(dense(features), axis=0)) > 85
    assert b"common" in pickle.dumps(featurizer) and b"secret" not in pickle.dumps(featurizer)


def test_thousands_of_levels_stay_sparse():
    codes = np.random.default_rng(0).integers(0, 2000, 6000)
    assert sparse.issparse(featurize(pd.DataFrame({"code": [f"c{code}" for code in codes], "x": codes})))


@pytest.mark.parametrize(
    "texts",
    [
        ["我的银行卡丢了", "银行卡不见了", "今天天气很好"],
        ["потерял карту вчера", "карта потеряна", "хорошая погода"],
    ],
)
def test_tfidf_finds_like_texts_in_other_scripts(texts):
    first, like, unlike = dense(featurize(pd.DataFrame({"text": texts}), text_encoder="tfidf"))
    assert first @ like > first @ unlike + 0.02


def test_the_sentence_encoder_finds_like_meanings():
    texts = [
        "My card was stolen yesterday, what now",
        "thief took wallet",
        "Nice weather",
        None,
        "Nice weather",
    ]
    first, like, unlike, gap, copy = featurize(texts)
    assert first @ like > first @ unlike + 0.2
    assert not gap.any() and (copy == unlike).all()


def test_long_texts_are_cut_at_the_stated_lengths():
    def distance(start):
        one, other, _ = text_encoders("english")[0].encode([start + "cats", start + "tax", "half \ud83d"])
        return np.abs(one - other).max()

    assert distance("extraordinary " * (ENCODER_CHARACTERS // 14 + 1)) < 1e-5
    assert distance("a " * 254) < 1e-5 < distance("a " * 253)  # two of the 256 tokens mark the ends


def test_the_multilingual_encoder_is_one_that_fastembed_knows():
    from fastembed import TextEmbedding

    assert MODELS["multilingual"] in {model["model"] for model in TextEmbedding.list_supported_models()}


def test_bad_input_is_named(monkeypatch):
    monkeypatch.setattr("influsub_al.features.devices.has_torch", lambda: False)
    with pytest.raises(InputError, match="no text encoder called 'nope'"):
        featurize(pd.DataFrame({"t": ["a b", "c d"]}), text_encoder="nope")
    with pytest.raises(InputError, match="anything to learn from"):
        featurize(pd.DataFrame({"a": [None, None]}))
    with pytest.raises(InputError, match=r"Input 2 is unusable.* not a list of 2 numbers"):
        featurize(pd.DataFrame({"v": [[1, 2], [3, 4], [5]]}))
    with pytest.raises(InputError, match="Wrap a single row"):
        featurize("one text")
    with pytest.raises(InputError, match=r"Input 1 is unusable.*finite"):
        featurize(np.array([[1.0], [1e300]]))
