"""A model saved today predicts what the live one did, and gives no unlabelled row away."""

import base64
import io
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from influsub_al import Featurizer, KernelClassifier
from influsub_al.errors import InputError
from influsub_al.features.fields import Field, row_of
from influsub_al.features.pool import Pool
from influsub_al.labelling.kinds import Choice, Choices, Number
from influsub_al.labelling.model import fit_model
from influsub_al.saved import restore_model, save_model
from influsub_al.saved.format import FORMAT, to_stored

PLAIN = Featurizer("tfidf", "pixels")
AB = Choice(("a", "b"))
TABLE = [Field("row", "table")]


def people(count=300):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.normal(40, 9, count),
            "shop_id": rng.integers(0, 4, count),
            "mail": [f"user{row // 3}@example.org" for row in range(count)],
            "note": [
                f"{rng.choice(['late', 'type', 'parts'])} parcel for zed{row // 4}x" for row in range(count)
            ],
        }
    )


def labels_of(frame, kind=AB):
    if isinstance(kind, Number):
        return [age if age > 35 else () for age in frame.age]
    return [("a",) if shop < 2 else ("b",) for shop in frame.shop_id]


def tasks(fields, datas, **options):
    pool = Pool(PLAIN, fields=fields, **options)
    pool.update({key: row_of(fields, data) for key, data in enumerate(datas)})
    return pool


def fitted(pool, labels, kind=AB, estimator=None):
    pool.encode_all()
    pool.assemble()
    return fit_model(kind, pool, estimator, range(len(labels)), labels)


@pytest.fixture
def reload(tmp_path):
    def reload(model):
        save_model(model, tmp_path / "model.joblib")
        return joblib.load(tmp_path / "model.joblib")

    return reload


def assert_same(loaded, inputs, model, pool):
    live = [(model.kind.plain(label), sure) for label, sure in model.guess(pool.inputs(pool.keys))]
    assert loaded.predict_with_confidence(inputs) == live


@pytest.mark.parametrize("kind", [AB, Choices(("a", "b")), Number(optional=True)], ids=lambda kind: kind.name)
@pytest.mark.parametrize("columns", [["age", "shop_id"], ["age", "shop_id", "mail", "note"]], ids=len)
@pytest.mark.parametrize("source", ["frame", "tasks"])
def test_it_predicts_as_the_live_model_and_names_one_function(kind, columns, source, reload):
    frame = people()[columns]
    datas = [{"row": row} for row in frame.to_dict("records")]
    pool = Pool.of(frame, PLAIN) if source == "frame" else tasks(TABLE, datas)
    loaded = reload(model := fitted(pool, labels_of(frame[:40], kind), kind))
    for inputs in (frame, frame.to_dict("records"), *[datas] * (source == "tasks")):
        assert_same(loaded, inputs, model, pool)
    assert loaded.predict([]) == []
    named = {name for code, name, _ in pickletools.genops(pickle.dumps(loaded, 2)) if code.name == "GLOBAL"}
    assert {name for name in named if "numpy" not in name and not name.startswith("_")} == {
        "influsub_al.saved restore_model"
    }


def test_ready_features_and_a_users_pipeline(reload):
    frame = people()
    rows = sparse.csr_matrix(frame[["age", "shop_id"]].to_numpy())
    model = fitted(pool := Pool.of(rows, PLAIN), labels_of(frame[:40]))
    assert_same(reload(model), rows, model, pool)
    pool, own = Pool.of(frame.note, PLAIN, raw=True), make_pipeline(TfidfVectorizer(), LinearSVC())
    model = fitted(pool, labels_of(frame[:40]), estimator=own)
    assert_same(reload(model), list(frame.note), model, pool)


def test_an_image_is_a_path_bytes_or_a_url(reload, tmp_path):
    def png(grey):
        Image.new("L", (8, 8), grey).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    field = Field("file", "image", template="/photos/$file")
    datas = [{"file": grey} for grey in (0, 9, 240, 250)]
    pool = tasks([field], datas, fetch=lambda urls: [png(int(url[8:])) for url in urls])
    loaded = reload(fitted(pool, [("a",), ("a",), ("b",), ("b",)]))
    (path := tmp_path / "light.png").write_bytes(png(255))
    url = "data:image/png;base64," + base64.b64encode(png(230)).decode()
    assert loaded.predict([png(3), path, {"file": path}, url]) == ["a", "b", "b", "b"]
    with pytest.raises(InputError, match=r"Input 1 is unusable.*not a readable image"):
        loaded.predict([path, b"junk"])


@pytest.mark.parametrize("source", ["frame", "tasks"])
def test_a_gap_changes_no_other_row_and_a_missing_column_is_an_error(source, reload):
    frame = people()[["age", "shop_id"]]
    datas = [{"row": row} for row in frame.to_dict("records")]
    pool = Pool.of(frame, PLAIN) if source == "frame" else tasks(TABLE, datas)
    loaded = reload(fitted(pool, labels_of(frame[:40])))
    with_gap = frame.assign(shop_id=frame.shop_id.mask(frame.index == 0))
    assert loaded.predict(with_gap)[1:] == [label for (label,) in labels_of(frame)][1:]
    for lacking in (frame[["age"]], [{"age": 30}]):
        with pytest.raises(InputError, match=r"lack.*shop_id"):
            loaded.predict(lacking)


def test_no_rare_word_category_or_column_name_is_saved(reload):
    frame = people()
    datas = [{"row": row} for row in frame.to_dict("records")]
    datas[50]["row"]["anna@example.org"] = 1
    content = pickle.dumps(reload(fitted(tasks(TABLE, datas), labels_of(frame[:40]))))
    assert b"parcel" in content
    assert b"example.org" not in content and b"zed12x" not in content


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize(("count", "labelled"), [(12, 6), (70, 30), (600, 50), (1400, 1300)])
def test_every_saved_centre_is_a_labelled_row_as_it_was_or_near_no_row(count, labelled, several):
    X = np.random.default_rng(0).normal(size=(count, 60)).astype("f4")
    y = X[:labelled, :2] > 0 if several else np.arange(labelled) % 2
    head = KernelClassifier(pool=X).fit(X[:labelled], y)
    distances = cdist(head.centres_ / head.stretch_ @ np.linalg.inv(head.emphasis_) + head.centre_, X)
    is_labelled = distances[:, :labelled].min(axis=1) < 0.01
    assert is_labelled.sum() == labelled and (distances[~is_labelled] > 4).all()


@pytest.mark.parametrize("count", [10, 100, 2000])
def test_the_last_unlabelled_row_cannot_be_solved_for(count):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 60)))
    model = fitted(pool := Pool.of(frame, PLAIN), [("a",), ("b",)] * (count // 2 - 1) + [("a",)])
    X = pool.features(pool.keys)
    for mean in (0, model.estimator.centre_):  # that of standardised columns, and the head's own
        assert np.linalg.norm(count * mean - X[:-1].sum(axis=0) - X[-1]) > np.linalg.norm(X[-1])


def test_a_row_that_alone_has_a_column_does_not_show_in_the_emphasis():
    X = np.random.default_rng(0).normal(size=(500, 60))
    X[:, 0] = np.arange(500) == 77
    emphasis = KernelClassifier(pool=X).fit(X[:20], [0, 1] * 10).emphasis_
    assert np.abs(emphasis[0, 1:]).max() < 1e-9


def test_a_later_format_is_refused_by_name():
    stored = to_stored(fitted(Pool.of(np.eye(2), PLAIN), [("a",), ("b",)]))
    with pytest.raises(InputError, match=f"format {FORMAT + 1} by influsub-al 9.0"):
        restore_model(stored | {"format": FORMAT + 1, "saved_by": "9.0"})


def test_loading_imports_nothing_of_label_studio(tmp_path):
    save_model(
        fitted(tasks([Field("text", "value")], [{"text": "x"}, {"text": "y"}]), [("a",), ("b",)]),
        tmp_path / "m",
    )
    code = "import joblib, sys; print(joblib.load('m').predict(['y']), 'studio' in str([*sys.modules]))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "['b'] False\n"
