"""The options that a file is labelled with. They are kept beside its batches, so each is given once."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from influsub_al.errors import InputError
from influsub_al.features.text_encoder import DEFAULT_TEXT_ENCODER
from influsub_al.tables.labels import LabelTarget
from influsub_al.tables.writing import replace_file

FORMAT = 1
SETTINGS_NAME = "settings.json"


@dataclass(frozen=True)
class Settings:
    classes: list[str] = field(default_factory=list)  # if there are none, the input's labels name them
    target: LabelTarget | None = None
    label: str | None = None
    guess: str | None = None
    guess_confidence: str | None = None
    size: int = 50
    precision: float | None = 0.95
    tolerance: float | None = None
    ignore: list[str] = field(default_factory=list)
    header: bool | None = None
    encoding: str = "utf-8"
    text_encoder: str = DEFAULT_TEXT_ENCODER
    seed: int | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / SETTINGS_NAME
        try:
            stored = json.loads(path.read_bytes())
            if (found := stored.pop("format")) <= FORMAT:
                return cls(**stored)
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). Delete it, and give the options again."
            ) from error
        raise InputError(f"{path} has format {found}, from a later release. Upgrade influsub-al.")

    def save(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT} | asdict(self), indent=2)
        replace_file(folder / SETTINGS_NAME, f"{text}\n".encode())
