"""The state folder: a cache of encoded rows, the log of rounds and picks, and the checks.

It holds labels only for a `Labeller` that is taught directly. Other sources own theirs.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from influsub_al.errors import InputError

Log = Literal["rounds", "picks", "labels"]

FORMAT = 2
# Each script brings a file of one format to the next, in one transaction. A new file has format 0.
MIGRATIONS = (
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE encoded (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE rounds (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE random_picks (task INTEGER PRIMARY KEY, record TEXT NOT NULL)
    """,
    """
    ALTER TABLE random_picks RENAME TO picks;
    UPDATE picks
        SET record = json_set(record, '$.reason', 'random', '$.question', json_extract(record, '$.control'));
    CREATE TABLE labels (key INTEGER PRIMARY KEY, record TEXT NOT NULL)
    """,
)
KEYS_PER_QUERY = 500


class State:
    """One SQLite file, which threads and processes may share. Without a folder it is kept in memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self.file = folder and folder.resolve() / "state.sqlite3"
        self._guard = Lock()
        try:
            self._db = self._connect()
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"The state in {folder} cannot be opened ({error}). Move it away, or give another folder."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        if self.file:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(self.file or ":memory:", timeout=30, check_same_thread=False)
        db.execute("PRAGMA journal_mode = WAL")
        with db:
            db.execute("BEGIN IMMEDIATE")  # another process may be migrating it too
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise InputError(
                    f"{self.file} has format {found}, from a later release. Upgrade influsub-al."
                )
            for script in MIGRATIONS[found:]:
                for statement in script.split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT}")
        return db

    def restore_if_wiped(self) -> bool:
        """An open database outlives its file, so a folder that was removed can be written again."""
        if is_wiped := bool(self.file and not self.file.exists()):
            with self._guard, closing(self._db) as old:
                self._db = self._connect()
                old.backup(self._db)
        return is_wiped

    def close(self) -> None:
        with self._guard:
            self._db.close()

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
                marks = ",".join("?" * len(some))
                found.update(db.execute(f"SELECT * FROM encoded WHERE key IN ({marks})", some))
        return found

    def cache(self, values: Mapping[bytes, bytes]) -> None:
        with self._transaction() as db:
            db.executemany("REPLACE INTO encoded VALUES (?, ?)", values.items())

    def read(self, log: Log) -> dict[int, Any]:
        with self._transaction() as db:
            return {key: json.loads(record) for key, record in db.execute(f"SELECT * FROM {log} ORDER BY 1")}

    def write(self, log: Log, records: Mapping[int, Any]) -> None:
        rows = [(key, json.dumps(record)) for key, record in records.items()]
        with self._transaction() as db:
            db.executemany(f"REPLACE INTO {log} VALUES (?, ?)", rows)
