"""The folder that holds one data set's Label Studio, the backend's state, and a record of how they began."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock
from platformdirs import user_data_path

from influsub_al.errors import InputError
from influsub_al.tables.writing import replace_file

FORMAT = 1


@dataclass
class Beginning:
    """What a later start or an export must know. A folder of 0.2.0 has none until it is resumed."""

    project: int
    data: str  # its path; empty for the digits
    hides_labels: bool  # the data's own labels are kept for the scripted annotator
    reading: dict[str, Any] = field(default_factory=dict)  # the arguments of `from_file`
    url: str = ""  # of its latest Label Studio
    scripted: list[str] = field(default_factory=list)  # the annotations, if the script made all of them


class WorkFolder:
    def __init__(self, data: Path | None, path: Path | None = None) -> None:
        name = f"{data.name[:40]}-{hashlib.sha256(bytes(data)).hexdigest()[:8]}" if data else "digits"
        self.path = (path or user_data_path("influsub") / "demo" / name).resolve()
        self._data = data
        self.state, self._record = self.path / "state", self.path / "work.json"

    @property
    def has_work(self) -> bool:
        return self._record.exists() or self.state.exists()

    def lock(self) -> BaseFileLock:
        """Held for as long as a Label Studio runs in the folder. Entering it raises Timeout if one does."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.path / "demo.lock", timeout=0)

    def read(self) -> Beginning | None:
        if not self._record.exists():
            return None
        record = json.loads(self._record.read_bytes())
        if record.pop("format") > FORMAT:
            raise InputError(f"{self.path} was made by a later release. Upgrade influsub-al.")
        return Beginning(**record)

    def reading_with(self, given: dict[str, Any]) -> dict[str, Any]:
        """How to read the data: as at the last start, unless an option says otherwise now."""
        beginning = self.read()
        earlier = beginning.reading if beginning and beginning.data == str(self._data) else {}
        return earlier | {name: value for name, value in given.items() if value not in (None, [])}

    def write(self, beginning: Beginning) -> None:
        replace_file(self._record, json.dumps({"format": FORMAT} | asdict(beginning), indent=2).encode())
