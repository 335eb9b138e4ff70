"""A pool's encoding work, in parts that any thread can do."""

import pandas as pd

from influsub_al.errors import InputError
from influsub_al.features.encoding import Encoded, Encoding


class Job:
    """Some rows to encode. `run` touches no pool, so any thread can call it."""

    def __init__(self, keys: list[int], cells: pd.DataFrame, encoding: Encoding) -> None:
        self.keys, self._cells, self._encoding = keys, cells, encoding
        self.encoded: Encoded | None = None

    def run(self) -> None:
        self.encoded = self._encoding.encode(self._cells)


class LateJob(Job):
    """Fills the cache for the further encoders. If one cannot be had, the first one is enough."""

    failure: str | None = None

    def run(self) -> None:
        try:
            self._encoding.load()
        except InputError as error:
            self.failure = str(error)
        else:
            super().run()
