"""Images as vectors: a pretrained encoder, or plain pixels."""

import io
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from influsub_al.errors import InputError, needs_extra

DEFAULT_IMAGE_ENCODER = "dinov2"
PIXELS = "pixels"
MODELS = {"dinov2": "facebook/dinov2-small"}
MAX_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")  # some others make Pillow run outside programs
SIDE = 224
PIXEL_SIDE = 16
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], dtype=np.float32)


def open_image(content: bytes) -> Image.Image:
    """The image as a person sees it (upright, on white, RGB), shrunk to what the encoders need."""
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (2 * SIDE, 2 * SIDE))
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # convert() would clip these to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise InputError(f"the image has more than {MAX_PIXELS:,} pixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"the file is not a readable image ({', '.join(FORMATS)})") from error
    image.thumbnail((2 * SIDE, 2 * SIDE))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


class ImageEncoder:
    """Pixels, or a transformers vision model loaded at first use. It pickles as its name."""

    def __init__(self, name: str) -> None:
        self.name = MODELS.get(name, name)

    def load(self) -> None:
        if self.name != PIXELS:
            _load(self.name)

    def encode(self, images: Sequence[Image.Image]) -> NDArray[np.float32]:
        if self.name == PIXELS:
            return _stack(images, PIXEL_SIDE).reshape(len(images), -1)
        torch, model = _load(self.name)
        batch = (_stack(images, SIDE) - IMAGENET_MEAN) / IMAGENET_DEVIATION
        with torch.inference_mode():
            pooled = model(pixel_values=torch.from_numpy(batch).permute(0, 3, 1, 2)).pooler_output
        vectors: NDArray[np.float32] = torch.nn.functional.normalize(pooled.flatten(1)).numpy()
        return vectors


def _stack(images: Sequence[Image.Image], side: int) -> NDArray[np.float32]:
    # Squeezed, not cropped: what decides the label may lie at the edge.
    resized = [np.asarray(image.resize((side, side), Image.Resampling.BICUBIC)) for image in images]
    return np.divide(resized, 255, dtype=np.float32)


@cache
def _load(name: str) -> tuple[Any, Any]:
    alternative = f"`--image-encoder {PIXELS}` needs no download, and suits small, aligned images."
    try:
        with needs_extra("images"):
            import torch
            from transformers import AutoModel

        return torch, AutoModel.from_pretrained(name, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"The image encoder {name} could not be loaded. {error}\n{alternative}") from error
