"""Where a project's state is kept, and which one process may publish its queue."""

import os
import re
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api
from influsub_al.labelling.state import State


def open_state(api: Api, folder: Path | None = None) -> "ProjectState":
    """The project's state: in `folder`, or else where `serve` last kept it, or else in the usual place."""
    # The creation time tells apart two servers' projects of one number, however the URL is spelled.
    created = re.sub(r"\D", "", api.settings("id,created_at")["created_at"])
    name = f"project-{api.project}-{created}"
    home = Path(os.environ.get("XDG_STATE_HOME") or user_state_path()) / "influsub"
    pointer = home / f"{name}.path"
    last = Path(pointer.read_text()) if pointer.is_file() else home / name
    state = ProjectState(folder or (last if last.is_dir() else home / name), pointer)
    if (owner := state.get("project", name)) != name:
        raise InputError(f"{state.folder} holds the state of another project ({owner}). Use a new folder.")
    state.put("project", name)
    return state


class ProjectState(State):
    def __init__(self, folder: Path, pointer: Path) -> None:
        super().__init__(folder)
        self.folder, self._pointer = folder.resolve(), pointer
        self._lock = _lock_of(self.folder)

    def claim(self) -> bool:
        """Takes the right to publish the project's queue, if no one has it. It ends with the process."""
        if self._pointer.is_file():
            last = Path(self._pointer.read_text())
            if last != self.folder and last.is_dir():
                if not _acquire(other := _lock_of(last)):
                    return False
                other.release()
        return _acquire(self._lock)

    def make_default(self) -> None:
        """Lets later commands find this folder without --state."""
        with suppress(OSError):  # a container may have no home to write to
            self._pointer.parent.mkdir(parents=True, exist_ok=True)
            self._pointer.write_text(str(self.folder))

    def restore_if_wiped(self) -> bool:
        if is_wiped := super().restore_if_wiped():
            self._lock.release(force=True)
            _acquire(self._lock)
        return is_wiped

    def close(self) -> None:
        super().close()
        self._lock.release(force=True)


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder / "serve.lock", thread_local=False)


def _acquire(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0.3)
    except Timeout:
        return False
    return True
