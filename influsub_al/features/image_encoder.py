"""Images as vectors: a pretrained encoder, or plain pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError, needs_extra

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_IMAGE_ENCODER = "dinov2"
PIXELS = "pixels"
MODELS = {"dinov2": "facebook/dinov2-small"}
USUAL_SIDE = 224
PIXEL_SIDE = 16
IMAGES_PER_BATCH = 8


@dataclass(frozen=True)
class ImageEncoder:
    """Pixels, or a transformers vision model loaded at first use. Equal encoders give equal vectors."""

    name: str

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(MODELS.get(name, name))

    def load(self) -> None:
        with needs_extra("images"):
            import PIL  # noqa: F401
        if self.name != PIXELS:
            load_network(self.name)

    def open(self, content: bytes) -> "Image":
        from influsub_al.features.image_files import open_image

        return open_image(content)

    def encode(self, images: Sequence["Image"]) -> NDArray[np.float32]:
        if self.name == PIXELS:
            small = [np.asarray(image.resize((PIXEL_SIDE, PIXEL_SIDE))) for image in images]
            return np.divide(small, 255, dtype=np.float32).reshape(len(images), -1)
        network = load_network(self.name)
        starts = range(0, len(images), IMAGES_PER_BATCH)
        return np.vstack([network.run(self.prepare(images[at : at + IMAGES_PER_BATCH])) for at in starts])

    def prepare(self, images: Sequence["Image"]) -> Any:
        """The model's own size and colour scale. Squeezed, not cropped: the label may lie at the edge."""
        processor = load_network(self.name).processor
        cropped = getattr(processor, "do_center_crop", False)
        size = dict(processor.crop_size if cropped else processor.size)
        side = size.get("shortest_edge") or USUAL_SIDE
        squeezed = [image.resize((size.get("width") or side, size.get("height") or side)) for image in images]
        return processor(squeezed, do_resize=False, do_center_crop=False, return_tensors="np")["pixel_values"]


@dataclass(frozen=True)
class Network:
    model: Any
    processor: Any
    has_trained_pooler: bool

    def run(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        import torch

        # Models of images and texts together, such as CLIP, have a method for the images alone.
        forward = getattr(self.model, "get_image_features", self.model)
        with torch.inference_mode():
            output = forward(pixel_values=torch.from_numpy(pixels))
        if not torch.is_tensor(output):
            pooled = output.get("pooler_output") if self.has_trained_pooler else None
            output = output.last_hidden_state[:, 0] if pooled is None else pooled
        vectors: NDArray[np.float32] = torch.nn.functional.normalize(output.flatten(1)).numpy()
        return vectors


@cache
def load_network(name: str) -> Network:
    try:
        with needs_extra("images"):
            import torch  # noqa: F401
            from transformers import AutoImageProcessor, AutoModel

        model, report = AutoModel.from_pretrained(name, use_safetensors=True, output_loading_info=True)
        # transformers fills in missing weights at random, anew at each load.
        if untrained := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"Its file has no weights for {untrained[0]}.")
        return Network(
            model.float().eval(), AutoImageProcessor.from_pretrained(name), not report["missing_keys"]
        )
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"The image encoder {name} could not be loaded. {error}\n"
            f"`--image-encoder {PIXELS}` needs no download, and suits small, aligned images."
        ) from error
