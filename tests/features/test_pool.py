import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from influsub_al import Featurizer
from influsub_al.errors import InputError
from influsub_al.features.encoding import MemoryCache
from influsub_al.features.fields import Field, digest, row_of
from influsub_al.features.image_encoder import ImageEncoder
from influsub_al.features.pool import Pool

PLAIN = Featurizer("tfidf", "pixels")
PHOTO = [Field("photo", "image")]


def dense(features):
    return features.toarray() if sparse.issparse(features) else features


def matrix(pool):
    pool.encode_all()
    pool.assemble()
    return dense(pool.features(pool.ready))


def png(grey):
    Image.new("L", (8, 8), grey).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def fetch(locations):
    return [png(int(one)) if one.isdecimal() else InputError("HTTP 404") for one in locations]


def photos(count, **options):
    pool = Pool(PLAIN, fields=PHOTO, **{"fetch": fetch} | options)
    pool.update({key: {"photo": str(key)} for key in range(count)})
    return pool


def records(count, seed=0):
    rng = np.random.default_rng(seed)
    words = ["card", "lost", "my", "refund", "late", "parcel", "where", "is"]
    return [
        {
            "note": " ".join(rng.choice(words, 6)),
            "price": f"${rng.integers(1, 3000):,}",
            "age": int(rng.integers(18, 60)) if row % 9 else None,
            "shop": str(rng.choice(["north", "south"])),
            "id": row,
        }
        for row in range(count)
    ]


@pytest.mark.parametrize("encoder", ["tfidf", "minilm"])
def test_tasks_in_any_order_give_the_features_of_the_same_frame(encoder):
    rows, featurizer = records(120), Featurizer(encoder)
    fields = [Field("fields", "table"), Field("note", "value")]
    datas = [{"note": row["note"], "fields": {k: v for k, v in row.items() if k != "note"}} for row in rows]
    pool = Pool(featurizer, fields=fields)
    pool.update({999: row_of(fields, {"note": "junk", "fields": {"age": "old", "more": 1}})})
    for part in np.array_split(np.random.default_rng(0).permutation(120), [3, 60, 118]):
        pool.update({10 + int(at): row_of(fields, datas[at]) for at in part})
        matrix(pool)
    pool.update({}, removed=[999])
    expected = dense(featurizer.fit_transform(pd.DataFrame(rows).iloc[:, ::-1]))
    np.testing.assert_allclose(matrix(pool), expected, atol=1e-5)
    assert pool.columns["fields.price"].kind == "number" and pool.columns["fields.id"].kind is None
    X, problems = pool.fitted.transform_tasks([datas[0], {}, datas[5]], None, None)
    np.testing.assert_allclose(dense(X), expected[[0, 5]], atol=1e-5)
    assert problems == {1: "fields, note: empty"}


def test_jobs_take_hurried_rows_first_and_ignore_rows_that_changed_meanwhile():
    pool = photos(40)
    job = pool.take(10, first=[39, 38, 77])
    assert job.keys[:2] == [38, 39] and job.keys[2:] != list(range(8))
    job.run()
    pool.update({38: {"photo": "200"}}, removed=[39])
    pool.finish(job)
    pool.finish(job)
    assert len(pool.ready) == pool.encoded_here == 8 and 38 in pool.backlog and 39 not in pool.keys
    assert (matrix(pool)[:, 0] * 255).round().tolist() == [*range(38), 200]
    assert pool.take(10) is None


def test_an_outage_propagates_and_loses_no_row():
    outages = [ConnectionError()]

    def flaky(locations):
        if outages:
            raise outages.pop()
        return fetch(locations)

    pool = photos(5, fetch=flaky)
    with pytest.raises(ConnectionError):
        pool.encode_all()
    assert len(pool.backlog) == 5 and not pool.problems
    assert len(matrix(pool)) == 5


def test_whatever_one_file_raises_is_its_own_problem(tmp_path, monkeypatch):
    paths = [tmp_path / f"{grey}.png" for grey in range(6)]
    for grey, path in enumerate(paths[:5]):
        path.write_bytes(png(grey) if grey else b"<html>")
    encode = ImageEncoder.encode

    def fussy(self, images):
        assert all(image.getpixel((0, 0))[0] != 3 for image in images), "odd"
        return encode(self, images)

    monkeypatch.setattr(ImageEncoder, "encode", fussy)
    pool = Pool.of([*paths, Path("a\0b"), None], PLAIN)
    assert (matrix(pool)[:, 0] * 255).round().tolist() == [1, 2, 4]
    assert "not a readable image" in pool.problems[0] and "odd" in pool.problems[3]
    assert "5.png" in pool.problems[5] and pool.problems[7] == "it is empty"
    paths[5].write_bytes(png(5))
    pool.retry()
    assert len(matrix(pool)) == 4 and sorted(pool.problems) == [0, 3, 6, 7]
    assert pool.image(5).getpixel((0, 0)) == (5, 5, 5) and pool.image(0) is None


def test_the_cache_spares_a_second_encoding_but_not_of_a_rewritten_file(tmp_path):
    cache, path = MemoryCache(), tmp_path / "a.png"
    expected = matrix(photos(5, cache=cache))
    again = photos(5, cache=cache, fetch=None)
    assert not again.backlog and (matrix(again) == expected).all() and again.encoded_here == 0
    for grey in (0, 255):
        path.write_bytes(png(grey) + b" " * grey)
        assert matrix(Pool.of([path], PLAIN, cache=cache))[0, 0] == grey / 255


def test_a_task_cannot_name_a_local_file(tmp_path):
    (path := tmp_path / "a.png").write_bytes(png(9))
    pool = photos(0)
    pool.update({1: {"photo": str(path)}})
    pool.encode_all()
    assert pool.problems == {1: "photo: HTTP 404"}


def test_ready_features_stay_on_disk(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (50, 3))
    rows[:], rows[7, 1] = np.arange(150).reshape(50, 3), np.nan
    pool = Pool.of(rows, PLAIN, keys=range(149, 99, -1))
    rows[0, 0] = -1
    assert pool.features([149, 100]).tolist() == [[-1, 1, 2], [147, 148, 149]]
    assert list(pool.problems) == [142] and len(set(pool.digests(pool.keys))) == 50
    assert pool.default_model("number").fit(pool.features([100, 101]), [0, 1]).n_features_in_ == 3


def test_a_pipeline_gets_raw_fields():
    frame = pd.DataFrame(records(30)).assign(day="2024-01-31")
    pool = Pool.of(frame, Featurizer(), raw=True)
    pool.assemble()
    expected = {**records(30)[1], "day": "2024-01-31"}
    expected["price"] = float(expected["price"].replace("$", "").replace(",", ""))
    del expected["id"]
    assert (
        pool.inputs([1]).to_dict("records")
        == pool.fitted.transform(frame[1:2]).to_dict("records")
        == [expected]
    )
    texts = Pool.of(["a b", "c d"], Featurizer(), raw=True)
    texts.assemble()
    assert texts.inputs([1]).tolist() == ["c d"] and texts.is_text


def test_digests_are_stable():
    assert digest({"text": "a", "n": 1}) == "64f947a4c37125c2"
    frame = pd.DataFrame(records(30)).fillna(20).astype({"age": int})
    grown = pd.concat([frame, pd.DataFrame([{"note": "no age"}])])
    assert Pool.of(frame, PLAIN).digests([0, 1]) == Pool.of(grown, PLAIN).digests([0, 1])


def test_a_template_keeps_its_prefix_and_a_preview_no_secret():
    field = Field("file", "image", template="/data/local-files/?d=$dir/$file")
    assert row_of([field], {"dir": "photos", "file": "a.png"}) == {
        "file": "/data/local-files/?d=photos/a.png"
    }
    assert row_of([field], {"dir": "photos"}) == {"file": None}
    pool = Pool(PLAIN, fields=[Field("page", "html"), Field("url", "value", by_url=True)])
    pool.update({1: {"page": "<b>Hi</b><script>x</script>", "url": "/a.txt?signature=1"}})
    assert pool.preview(1) == "Hi · /a.txt"


def test_an_unusable_embedding_is_named():
    pool, given = (
        Pool(PLAIN, fields=(fields := [Field("v", "embedding")])),
        [[1, 2], "[3, 4]", [5, 6], [7], "junk"],
    )
    pool.update({key: row_of(fields, {"v": value}) for key, value in enumerate(given)})
    assert matrix(pool).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert pool.problems == {3: "v: it is not a list of 2 numbers", 4: "v: it is not a list of numbers"}


def test_cells_that_are_not_understood_are_counted():
    frame = pd.DataFrame({"size": [*np.linspace(0, 9, 200).astype(str), "broken", "broken"], "shop": "north"})
    note = Pool.of(frame, PLAIN).columns["size"].note
    assert note == "numbers; 2 cell(s) not understood, taken as empty"
