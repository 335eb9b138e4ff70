"""Images as vectors: a pretrained encoder, or plain pixels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError, needs_extra
from influsub_al.features import devices

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_IMAGE_ENCODER = "dinov2,siglip"
PIXELS = "pixels"
MODELS = {"dinov2": "facebook/dinov2-small", "siglip": "google/siglip-base-patch16-224"}
CAPTION = "a photo of {}."
USUAL_SIDE = 224
PIXEL_SIDE = 16
IMAGES_PER_BATCH, NAMES_PER_BATCH = 8, 32


@dataclass(frozen=True)
class ImageEncoder:
    """Pixels, or a transformers vision model loaded at first use. Equal encoders give equal vectors."""

    name: str

    def load(self, *, half_the_cores: bool = False) -> None:
        with needs_extra(devices.EXTRA):
            import PIL  # noqa: F401
        if self.name != PIXELS:
            load_network(self.name)
            if half_the_cores:
                devices.leave_half_the_cores()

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

    def encode_names(self, names: Sequence[str], *, half_the_cores: bool = False) -> NDArray[np.float32]:
        """Where photos of these things would lie. The vectors are empty if the model reads no text."""
        if self.name == PIXELS or load_network(self.name).tokenizer is None:
            return np.zeros((len(names), 0), np.float32)
        return load_network(self.name).read([CAPTION.format(name) for name in names])

    def prepare(self, images: Sequence["Image"]) -> Any:
        """The model's own size and colour scale. Squeezed, not cropped: the label may lie at the edge."""
        processor = load_network(self.name).processor
        cropped = getattr(processor, "do_center_crop", False)
        size = dict(processor.crop_size if cropped else processor.size)
        side = size.get("shortest_edge") or USUAL_SIDE
        squeezed = [image.resize((size.get("width") or side, size.get("height") or side)) for image in images]
        return processor(squeezed, do_resize=False, do_center_crop=False, return_tensors="np")["pixel_values"]


def image_encoders(names: str) -> tuple[ImageEncoder, ...]:
    """From names with commas between them. Each gives a view of the image."""
    full = (MODELS.get(name, name) for name in map(str.strip, names.split(",")))
    return tuple(map(ImageEncoder, dict.fromkeys(full)))


@dataclass(frozen=True)
class Network:
    model: Any
    processor: Any
    tokenizer: Any  # None for a model that reads no text
    has_trained_pooler: bool

    def run(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        import torch

        # Models of images and texts together, such as CLIP, have a method for the images alone.
        forward = getattr(self.model, "get_image_features", self.model)
        with torch.inference_mode():
            return self._pooled(forward(pixel_values=torch.from_numpy(pixels).to(self.model.device)))

    def read(self, texts: list[str]) -> NDArray[np.float32]:
        import torch

        # SigLIP reads its last position, so it needs the padding that it was trained with.
        length = self.model.config.text_config.max_position_embeddings
        tokens = self.tokenizer(
            texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        with torch.inference_mode():
            batches = tokens["input_ids"].to(self.model.device).split(NAMES_PER_BATCH)
            return np.vstack([self._pooled(self.model.get_text_features(input_ids=ids)) for ids in batches])

    def _pooled(self, output: Any) -> NDArray[np.float32]:
        import torch

        if not torch.is_tensor(output):
            pooled = output.get("pooler_output") if self.has_trained_pooler else None
            output = output.last_hidden_state[:, 0] if pooled is None else pooled
        vectors: NDArray[np.float32] = torch.nn.functional.normalize(output.flatten(1)).cpu().numpy()
        return vectors


@cache
def load_network(name: str) -> Network:
    try:
        with needs_extra(devices.EXTRA):
            import torch  # noqa: F401
            from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

        model, report = AutoModel.from_pretrained(name, use_safetensors=True, output_loading_info=True)
        # transformers fills in missing weights at random, anew at each load.
        if untrained := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"Its file has no weights for {untrained[0]}.")
        model = model.float().eval().to(devices.best_device())
        tokenizer = None
        with suppress(OSError, ValueError):  # a folder may hold only what the images need
            tokenizer = AutoTokenizer.from_pretrained(name) if hasattr(model, "get_text_features") else None
        return Network(model, AutoImageProcessor.from_pretrained(name), tokenizer, not report["missing_keys"])
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"The image encoder {name} could not be loaded. {error}\n"
            f"`--image-encoder {PIXELS}` needs no download, and suits small, aligned images."
        ) from error
