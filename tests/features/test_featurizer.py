import pickle

import numpy as np
import pandas as pd
import pytest
from influsub_al.features.assembly import Assembler
from influsub_al.features.columns import infer_kinds
from influsub_al.features.text import ENCODER_CHARACTERS, MODELS, SentenceEncoder
from scipy import sparse

from influsub_al.errors import InputError
from influsub_al.features import featurize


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
    assert infer_kinds(mixed()) == {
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
    frame = mixed()[["price", "shop"]]
    np.testing.assert_allclose(
        featurize(frame.assign(price=frame.price * 1e6 + 3)), featurize(frame), atol=1e-4
    )


def test_a_wide_block_does_not_drown_a_narrow_one():
    rng = np.random.default_rng(0)
    features = featurize(pd.DataFrame({"x": rng.normal(size=300), "v": list(rng.normal(0, 50, (300, 99)))}))
    assert features[:, 0].var() == pytest.approx(features[:, 1:].var(axis=0).sum(), rel=1e-3)


def test_a_fitted_assembler_takes_unseen_values_after_pickling():
    frame = mixed()
    assembler = Assembler(infer_kinds(frame))
    fitted = dense(assembler.fit_transform(frame))
    new = frame[:2].astype(object)
    new.loc[1, ["price", "typed", "shop", "note"]] = [1e300, "many", "east", "zebra"]
    again = dense(pickle.loads(pickle.dumps(assembler)).transform(new))
    np.testing.assert_allclose(again[0], fitted[0], atol=1e-6)
    assert np.abs(again).max() < 10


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


def test_the_sentence_encoder_finds_like_meanings_and_reports_progress():
    texts = [
        "My card was stolen yesterday, what now",
        "thief took wallet",
        "Nice weather",
        None,
        "Nice weather",
    ]
    seen = []
    first, like, unlike, gap, copy = featurize(
        pd.DataFrame({"t": texts}), progress=lambda *step: seen.append(step)
    )
    assert first @ like > first @ unlike + 0.2
    assert not gap.any() and (copy == unlike).all() and seen == [(3, 3)]


def test_long_texts_are_cut_at_the_stated_length():
    start = "a long complaint " * (ENCODER_CHARACTERS // 17 + 1)
    one, other, _ = SentenceEncoder("english").encode([start + "about cats", start + "on tax", "half \ud83d"])
    np.testing.assert_allclose(one, other, atol=1e-5)


def test_the_multilingual_encoder_is_one_that_fastembed_knows():
    from fastembed import TextEmbedding

    assert MODELS["multilingual"] in {model["model"] for model in TextEmbedding.list_supported_models()}


def test_bad_input_is_named():
    with pytest.raises(InputError, match="no text encoder called 'nope'"):
        featurize(pd.DataFrame({"t": ["a b", "c d"]}), text_encoder="nope")
    with pytest.raises(InputError, match="anything to learn from"):
        featurize(pd.DataFrame({"a": [None, None]}))
    with pytest.raises(InputError, match="Row 3 has a list of 1 numbers, not 2"):
        featurize(pd.DataFrame({"v": [[1, 2], [3, 4], [5]]}))
