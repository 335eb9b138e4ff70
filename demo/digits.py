"""Handwritten digits by E. Alpaydin and C. Kaynak (UCI, CC BY 4.0), which come with scikit-learn."""

import base64
import io
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from influsub_al.errors import needs_extra
from influsub_al.local.dataset import KEY, Dataset


def digits() -> Dataset:
    source = load_digits()
    return Dataset(
        title="Handwritten digits",
        rows=[{"image": _legible(pixels), KEY: str(row)} for row, pixels in enumerate(source.images)],
        classes=list("0123456789"),
        labels={row: (str(digit),) for row, digit in enumerate(source.target)},
        image_width=256,
        identity=[KEY],
    )


def _legible(pixels: Any) -> str:
    """Eight by eight pixels read far better smoothed, dark on white, with a margin."""
    with needs_extra("demo"):
        from PIL import Image
    ink = Image.fromarray(np.pad(255 - pixels * 255 / 16, 1, constant_values=255).astype(np.uint8))
    ink.resize((60, 60), Image.Resampling.BICUBIC).save(png := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
