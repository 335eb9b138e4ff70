"""The state folder: a cache of encoded inputs, the log of rounds, and the audit. It never holds labels."""

import json
import os
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api

FORMAT = 1
SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS encoded (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS rounds (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS random_picks (task INTEGER PRIMARY KEY, record TEXT NOT NULL);
    PRAGMA user_version = {FORMAT};
"""
KEYS_PER_QUERY = 500


def open_state(api: Api, folder: Path | None = None) -> "State":
    """The project's state: in `folder`, or else where `serve` last kept it, or else in the usual place."""
    # The creation time tells apart two servers' projects of one number, however the URL is spelled.
    created = re.sub(r"\D", "", api.settings("id,created_at")["created_at"])
    name = f"project-{api.project}-{created}"
    home = Path(os.environ.get("XDG_STATE_HOME") or user_state_path()) / "influsub"
    pointer = home / f"{name}.path"
    last = Path(pointer.read_text()) if pointer.is_file() else home / name
    state = State(folder or (last if last.is_dir() else home / name), pointer)
    if (owner := state.get("project", name)) != name:
        raise InputError(f"{state.folder} holds the state of another project ({owner}). Use a new folder.")
    state.put("project", name)
    return state


class State:
    """One SQLite file, shared by the threads of `serve` and by the other commands."""

    def __init__(self, folder: Path, pointer: Path | None = None) -> None:
        self.folder, self._pointer = folder.resolve(), pointer
        self.file = self.folder / "state.sqlite3"
        self._guard = threading.Lock()
        self._lock = _lock_of(self.folder)
        try:
            self._db = self._connect()
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"The state in {self.folder} cannot be opened ({error}). It holds no labels: "
                "remove it, or give another folder with --state."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(self.file, timeout=30, check_same_thread=False)
        if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise InputError(f"{self.folder} has format {found}, from a later release. Upgrade influsub-al.")
        db.executescript(SCHEMA)
        return db

    def claim(self) -> bool:
        """Takes the right to publish the project's queue, if no one has it. It ends with the process."""
        if self._pointer and self._pointer.is_file():
            last = Path(self._pointer.read_text())
            if last != self.folder and last.is_dir():
                if not _acquire(other := _lock_of(last)):
                    return False
                other.release()
        return _acquire(self._lock)

    def make_default(self) -> None:
        """Lets later commands find this folder without --state."""
        if self._pointer:
            with suppress(OSError):  # a container may have no home to write to
                self._pointer.parent.mkdir(parents=True, exist_ok=True)
                self._pointer.write_text(str(self.folder))

    def restore_if_wiped(self) -> None:
        """An open database outlives its file, so a folder removed under `serve` can be written again."""
        if not self.file.exists():
            with self._guard, closing(self._db) as old:
                self._db = self._connect()
                old.backup(self._db)
            self._lock.release(force=True)
            _acquire(self._lock)

    def close(self) -> None:
        with self._guard:
            self._db.close()
        self._lock.release(force=True)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._guard, self._db:
            yield self._db

    def get(self, name: str, default: Any = None) -> Any:
        with self._transaction() as db:
            found = db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(found[0]) if found else default

    def put(self, name: str, value: Any) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def cached(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for start in range(0, len(keys), KEYS_PER_QUERY):
            some = keys[start : start + KEYS_PER_QUERY]
            with self._transaction() as db:
                found.update(db.execute(f"SELECT * FROM encoded WHERE key IN ({_marks(some)})", some))
        return found

    def cache(self, values: Mapping[bytes, bytes]) -> None:
        with self._transaction() as db:
            db.executemany("REPLACE INTO encoded VALUES (?, ?)", values.items())

    def rounds(self) -> list[dict[str, Any]]:
        with self._transaction() as db:
            return [
                json.loads(record) for (record,) in db.execute("SELECT record FROM rounds ORDER BY number")
            ]

    def log_round(self, record: Mapping[str, Any]) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO rounds VALUES (?, ?)", [record["number"], json.dumps(record)])

    def random_picks(self) -> dict[int, dict[str, Any]]:
        with self._transaction() as db:
            return {task: json.loads(record) for task, record in db.execute("SELECT * FROM random_picks")}

    def log_random_picks(self, added: Mapping[int, Mapping[str, Any]], withdrawn: Iterable[int]) -> None:
        with self._transaction() as db:
            db.executemany("DELETE FROM random_picks WHERE task = ?", [[task] for task in withdrawn])
            records = [(task, json.dumps(record)) for task, record in added.items()]
            db.executemany("REPLACE INTO random_picks VALUES (?, ?)", records)


def _marks(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder / "serve.lock", thread_local=False)


def _acquire(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0.3)
    except Timeout:
        return False
    return True
