"""An image file as a person sees it."""

import io
from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image

from influsub_al.errors import InputError

MAX_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")  # some others make Pillow run outside programs
LONGEST_SIDE = 448
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_image(content: bytes, eight_bits: Callable[[Image.Image], Image.Image] | None = None) -> Image.Image:
    """Upright, on white, RGB, and shrunk to what the encoders need."""
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
        image.load()
        image = _upright(image)
        if image.mode.startswith(("I", "F")):
            image = (eight_bits or _stretched)(image)
        image = image.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise InputError(f"the image has more than {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise all kinds on a damaged file
        raise InputError(f"the file is not a readable image ({', '.join(FORMATS)})") from error
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    """ImageOps.exif_transpose also writes the other tags back, and fails on any that is odd."""
    try:
        return image.transpose(_TURNS[image.getexif()[ExifTags.Base.Orientation]])
    except Exception:  # no orientation, or none that can be read: a browser shows the photo as it is stored
        return image


def _stretched(image: Image.Image) -> Image.Image:
    """Deep greys have no fixed white (12 bits in 16, floats up to 1), so their own range is used."""
    greys = np.array(image, dtype=np.float32)
    known = greys[np.isfinite(greys)]
    if not known.size:
        return Image.new("L", image.size)
    black, white = np.quantile(known, [0.001, 0.999])  # a few dead or hot pixels must not set the range
    if black == white:
        black, white = known.min(), known.max()
    greys -= black
    greys *= 255 / (white - black or 1)
    return Image.fromarray(np.nan_to_num(greys, copy=False).clip(0, 255).round().astype(np.uint8))
