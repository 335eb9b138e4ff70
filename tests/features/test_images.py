import io
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from influsub_al.errors import InputError
from influsub_al.features.images import ImageEncoder, open_image


def saved(image, kind="PNG", **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def pixels(content):
    return ImageEncoder("pixels").encode([open_image(content)])[0]


def test_an_image_is_read_as_a_person_sees_it():
    grey = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))
    plain = Image.fromarray(grey)
    exif = Image.Exif()
    exif[0x0112] = 6  # stored on its side
    ink = np.zeros((*grey.shape, 4), np.uint8)
    ink[..., 3] = 255 - grey
    for content in (
        saved(plain.rotate(90, expand=True), "JPEG", exif=exif, quality=95),
        saved(Image.fromarray(ink)),
        saved(Image.fromarray(grey.astype(np.uint16) * 257)),
        saved(plain.convert("CMYK"), "JPEG", quality=95),
        saved(plain, "GIF"),
    ):
        np.testing.assert_allclose(pixels(content), pixels(saved(plain)), atol=0.03)


def test_broken_and_huge_images_are_refused():
    whole = saved(Image.effect_noise((64, 64), 50))
    for content in (b"", b"<html>", whole[: len(whole) // 2]):
        with pytest.raises(InputError, match="not a readable image"):
            open_image(content)
    with pytest.raises(InputError, match="more than 64,000,000 pixels"):
        open_image(saved(Image.new("1", (9000, 8000))))


def test_a_missing_extra_names_both_ways_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"(?s)\[images\].*--image-encoder pixels"):
        ImageEncoder("a/model").load()


def test_the_pretrained_encoder_knows_a_photo_from_its_other_half():
    pytest.importorskip("transformers", reason="needs the images extra")
    halves = [Image.fromarray(half) for photo in load_sample_images().images for half in np.hsplit(photo, 2)]
    vectors = ImageEncoder("dinov2").encode(halves)
    assert list((vectors @ vectors.T - 2 * np.eye(4))[[0, 2, 3]].argmax(axis=1)) == [1, 3, 2]
