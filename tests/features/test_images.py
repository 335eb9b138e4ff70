import io
import struct
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from influsub_al.errors import InputError
from influsub_al.features.image_encoder import ImageEncoder, image_encoders, load_network
from influsub_al.features.image_files import open_image

GREY = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (48, 1))
PLAIN = Image.fromarray(GREY)


def saved(image, kind="PNG", **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def assert_looks_plain(content):
    pixels = ImageEncoder("pixels").encode([open_image(content), PLAIN.convert("RGB")])
    np.testing.assert_allclose(*pixels, atol=0.03)


def test_an_image_is_read_as_a_person_sees_it():
    ink = np.zeros((*GREY.shape, 4), np.uint8)
    ink[..., 3] = 255 - GREY
    assert_looks_plain(saved(Image.fromarray(ink)))
    assert_looks_plain(saved(PLAIN.convert("CMYK"), "JPEG", quality=95))
    assert_looks_plain(saved(PLAIN, "GIF"))


@pytest.mark.parametrize("orientation", range(10))
def test_a_photo_is_turned_as_pillow_would(orientation):
    from PIL import ImageOps

    (exif := Image.Exif())[0x0112] = orientation
    content = saved(Image.effect_noise((9, 5), 50).convert("RGB"), exif=exif)
    assert open_image(content).tobytes() == ImageOps.exif_transpose(Image.open(io.BytesIO(content))).tobytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_odd_exif_does_not_keep_a_photo_from_being_read():
    on_its_side, text_for_a_number = (0x0112, 3, 1, b"\6\0\0\0"), (0x0128, 2, 4, b"abc\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (on_its_side, text_for_a_number))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    assert_looks_plain(saved(PLAIN.rotate(90, expand=True), "JPEG", exif=exif, quality=95))
    assert_looks_plain(saved(PLAIN, "PNG", exif=b"Exif\0\0no header"))


@pytest.mark.parametrize(
    ("dtype", "black", "white", "kind"),
    [
        ("u2", 0, 65535, "PNG"),
        ("u2", 0, 4095, "PNG"),
        (">u2", 1000, 1255, "TIFF"),
        ("i4", -2e9, 2e9, "TIFF"),
        ("f4", 0, 1, "TIFF"),
        ("f4", -1e-9, 1e-9, "TIFF"),
    ],
)
def test_deep_greys_keep_their_content(dtype, black, white, kind):
    greys = (black + GREY / 255 * (white - black)).astype(dtype)
    greys[0, -1], greys[0, 0] = (np.inf, np.nan) if dtype == "f4" else (np.iinfo(dtype).max, black)
    assert_looks_plain(saved(Image.fromarray(greys), kind))


def test_broken_and_huge_images_are_refused():
    whole = saved(Image.effect_noise((64, 64), 50))
    for content in (b"", b"<html>", whole[: len(whole) // 2]):
        with pytest.raises(InputError, match="not a readable image"):
            open_image(content)
    with pytest.raises(InputError, match="more than 64,000,000 pixels"):
        open_image(saved(Image.new("1", (9000, 8000))))


def test_a_missing_extra_names_both_ways_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"(?s)\[encoders\].*--image-encoder pixels"):
        ImageEncoder("a/model").load()


def test_the_pretrained_encoder_knows_a_photo_from_its_other_half():
    pytest.importorskip("transformers", reason="needs the images extra")
    halves = [Image.fromarray(half) for photo in load_sample_images().images for half in np.hsplit(photo, 2)]
    vectors = image_encoders("dinov2")[0].encode(halves)
    assert list((vectors @ vectors.T - 2 * np.eye(4))[[0, 2, 3]].argmax(axis=1)) == [1, 3, 2]


@pytest.mark.parametrize("family", ["ViT", "CLIP", "Siglip", "ResNet"])
def test_each_model_gives_its_own_trained_output_at_every_load(family, tmp_path):
    hf = pytest.importorskip("transformers", reason="needs the images extra")
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    vision, square = small | {"image_size": 32, "patch_size": 8}, {"height": 32, "width": 32}
    options = {"size": square, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.9, 0.5, 0.7]}
    if family == "ViT":  # a classifier's file has no pooler
        model = hf.ViTForImageClassification(hf.ViTConfig(**vision))
    elif family == "ResNet":
        model = hf.ResNetModel(hf.ResNetConfig(hidden_sizes=[8], depths=[1]))
    else:
        config = getattr(hf, f"{family}Config")(text_config=small, vision_config=vision)
        model = getattr(hf, f"{family}Model")(config)
    if family == "CLIP":
        processor = hf.CLIPImageProcessor(**options | {"size": {"shortest_edge": 32}, "crop_size": square})
    else:
        processor = hf.ViTImageProcessor(**options)
    for part in (model.eval(), processor):
        part.save_pretrained(tmp_path)
    photo = Image.fromarray(load_sample_images().images[0]).resize((32, 32))
    pixels = processor(photo, return_tensors="pt")
    if family == "ViT":
        expected = model.vit(**pixels).last_hidden_state[:, 0]
    else:
        expected = getattr(model, "get_image_features", model)(**pixels)
        expected = getattr(expected, "pooler_output", expected)
    expected = expected.detach().flatten().numpy()
    for _ in range(2):
        load_network.cache_clear()
        vector = ImageEncoder(str(tmp_path)).encode([photo])[0]
        np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-5)
