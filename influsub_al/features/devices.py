"""Where the encoders that need torch run."""

from importlib.util import find_spec
from typing import Any

from joblib import cpu_count

EXTRA = "encoders"


def has_torch() -> bool:
    """Whether the extra is installed. Asking costs nothing, while importing it takes seconds."""
    return all(find_spec(name) for name in ("torch", "sentence_transformers"))


def best_device() -> Any:
    """A GPU, where torch sees one."""
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def half_of_the_cores() -> int:
    return int(max(cpu_count() // 2, 1))


def leave_half_the_cores() -> None:
    import torch

    torch.set_num_threads(min(torch.get_num_threads(), half_of_the_cores()))
