"""Models in files, for `joblib.load`. Every import of the package runs this file, so it imports little."""

from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from influsub_al.labelling.model import Model
    from influsub_al.saved.predictor import Predictor


def save_model(model: "Model", path: "Path | str") -> None:
    """Writes the whole file or none of it."""
    from influsub_al.saved.predictor import Predictor

    Predictor(model).save(path)


def restore_model(stored: dict[str, Any]) -> "Predictor":
    """The one name of ours that a saved model holds. It must never move."""
    from influsub_al.saved.format import from_stored
    from influsub_al.saved.predictor import Predictor

    return Predictor(from_stored(stored))


class OldModules:
    """Serves the modules that files of 0.1.0 and 0.2.0 name, when `pickle` asks for one."""

    NAMES = frozenset(
        [f"influsub_al.features.{name}" for name in ("assembly", "columns", "images", "text")]
        + [f"influsub_al.label_studio.{name}" for name in ("config", "encoding", "labels", "model")]
        + ["influsub_al.kernel_head"]
    )

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from influsub_al.saved.migration import OLD_NAMES

        vars(module).update(OLD_NAMES)
