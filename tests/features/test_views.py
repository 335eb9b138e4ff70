"""Several encoders for one column, of which the slower ones join late, and several texts for one row."""

import io
import sys
import zlib

import joblib
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from influsub_al import Featurizer, Labeller
from influsub_al.errors import InputError
from influsub_al.features import blocks, devices
from influsub_al.features import pool as pools
from influsub_al.features.encoding import MemoryCache
from influsub_al.features.pool import Pool
from influsub_al.features.text_encoder import TextEncoder, TorchTextEncoder, text_encoders
from influsub_al.labelling.status import describe_gaps
from influsub_al.saved import save_model

needs_torch = pytest.mark.skipif(not devices.has_torch(), reason="needs the encoders extra")


class OneWord(TextEncoder):
    """Sees only the word whose place is its name. So a test knows what each view holds."""

    def load(self, **_):
        if self.name == "missing":
            raise InputError("It could not be downloaded.")

    def _embed(self, texts, half_the_cores):
        words = [text.split()[int(self.name)] for text in texts]
        return np.array([np.random.default_rng(zlib.crc32(one.encode())).normal(size=24) for one in words])


@pytest.fixture
def one_word(monkeypatch):
    monkeypatch.setattr(pools, "text_encoders", lambda names: tuple(map(OneWord, names.split(","))))


def phrases(count, seed=0):
    rng = np.random.default_rng(seed)
    return [f"w{rng.integers(1000)} x{rng.integers(12)} and so on {at}" for at in range(count)]


def work(pool, size=1000):
    (job := pool.take(size)).run()
    pool.finish(job)


def test_the_slower_encoder_joins_when_it_has_seen_every_row(one_word):
    texts, cache = phrases(60), MemoryCache()
    pool = Pool(Featurizer("0,1"), cache=cache)
    pool.update({key: {"text": text} for key, text in enumerate(texts[:50])})
    work(pool)
    work(pool, 30)
    pool.assemble()
    assert not pool.backlog and len(pool.late) == 20 and pool.features(pool.ready).shape == (50, 24)
    under_way = pool.take(10)
    pool.update(
        {50: {"text": texts[50]}, under_way.keys[0]: {"text": texts[51]}}, removed=under_way.keys[1:2]
    )
    under_way.run()
    pool.finish(under_way)
    assert under_way.keys[0] in pool.late and pool.unencoded == 2 + 12
    pool.encode_all()
    pool.assemble()
    assert pool.features(pool.ready).shape == (50, 48)
    pool.update({60: {"text": texts[52]}})
    assert pool.backlog == {60} and not pool.late
    again = Pool.of(pd.DataFrame({"text": texts[:30]}), Featurizer("0,1"), cache=cache)
    assert again.has_joined and not again.unencoded


def test_a_second_encoder_that_cannot_be_had_is_reported_and_the_first_goes_on(one_word):
    labeller = Labeller(phrases(50), [1, 2], featurizer=Featurizer("0,missing"))
    assert len(labeller.next(5)) == 5 and not labeller.pool.unencoded
    assert describe_gaps(labeller.status(), "row") == [
        "Only the first encoder is in use. It could not be downloaded."
    ]


def test_the_labels_weigh_the_views_which_are_cut_to_their_main_directions(one_word, monkeypatch):
    monkeypatch.setattr(blocks, "VIEW_WIDTH", 16)
    monkeypatch.setattr(blocks, "ROWS_FOR_AXES", 100)
    texts = phrases(300)
    y = [int(text.split()[1][1:]) % 2 for text in texts]
    labeller = Labeller(texts, [0, 1], featurizer=Featurizer("0,1"), precision=None)
    labeller.teach(range(60), y[:60])
    assert labeller.predict(texts) == y and labeller.pool.features([0]).shape == (1, 32)
    useless, useful = labeller.status()["encoders"]["views"]
    assert useful["share"] > 0.85 > 0.15 > useless["share"]


def test_the_model_sees_which_answer_fits_the_question(one_word):
    rng = np.random.default_rng(0)
    answers, y = rng.integers(10**6, size=(300, 3)), rng.integers(3, size=300)
    frame = pd.DataFrame(np.c_[answers, answers[np.arange(300), y]], columns=["a", "b", "c", "question"])
    frame = frame.map(lambda number: f"w{number} is what it is about")
    frame.loc[299, "a"] = None
    labeller = Labeller(frame, [0, 1, 2], featurizer=Featurizer("0"), precision=None)
    labeller.teach(range(30), y[:30])
    assert np.mean(labeller.results().label == y) > 0.98


def test_without_torch_there_is_one_encoder_and_a_word_on_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    labeller = Labeller(["the soup is cold", "a late goal won it", "bread and cheese"], ["food", "sport"])
    assert labeller.predict(["a tennis match", "a salad"]) == ["sport", "food"]
    encoders = labeller.status()["encoders"]
    assert len(encoders["views"]) == 1 and '".[encoders]"' in encoders["hint"]
    with pytest.raises(InputError, match=r"(?s)some/model.*\[encoders\]"):
        text_encoders("some/model")[0].load()


@needs_torch
def test_the_default_has_two_views_and_its_saved_model_predicts_the_same(tmp_path):
    good = ["a wonderful, moving film", "i loved every minute", "superb acting and a fine story"]
    bad = ["a dull and boring mess", "i hated this awful movie", "terrible acting, worse script"]
    labeller = Labeller(good + bad, ["positive", "negative"])
    assert labeller.predict(good + bad) == ["positive"] * 3 + ["negative"] * 3
    assert [view["in_use"] for view in labeller.status()["encoders"]["views"]] == [True, True]
    save_model(labeller.learner.own, tmp_path / "model")
    saved = joblib.load(tmp_path / "model").predict_with_confidence(good + bad)
    np.testing.assert_allclose([sure for _, sure in saved], labeller.results().confidence, atol=1e-4)


@needs_torch
def test_the_multilingual_encoder_matches_names_and_texts_across_languages():
    texts = [
        "Die Suppe war versalzen",
        "El equipo ganó el partido",
        "Хлеб и сыр на ужин",
        "サッカーの試合に勝った",
    ]
    labeller = Labeller(texts, ["food", "sport"], featurizer=Featurizer("multilingual"))
    assert list(labeller.results().label) == ["food", "sport", "food", "sport"]


@needs_torch
def test_any_encoder_can_be_named_and_runs_where_torch_sees_a_gpu(tmp_path, monkeypatch):
    import torch
    from transformers import AutoTokenizer, BertConfig, BertModel

    AutoTokenizer.from_pretrained("intfloat/e5-small-v2").save_pretrained(tmp_path)
    BertModel(BertConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=8)).save_pretrained(tmp_path)
    (encoder,) = text_encoders(str(tmp_path))
    assert isinstance(encoder, TorchTextEncoder) and encoder.encode(["one", "two words"]).shape == (2, 12)
    with pytest.raises(InputError, match="could not be loaded"):
        text_encoders(str(tmp_path / "none"))[0].load()
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    assert devices.best_device().type == "cuda"


@needs_torch
def test_names_label_photos_before_any_label():
    def drawn(shape, colour):
        image = Image.new("RGB", (96, 96), "white")
        getattr(ImageDraw.Draw(image), shape)((20, 20, 76, 76), colour)
        image.save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    images = [drawn(shape, colour) for colour in ("red", "blue") for shape in ("ellipse", "rectangle")]
    assert list(Labeller(images, ["a circle", "a square"]).results().label) == ["a circle", "a square"] * 2
