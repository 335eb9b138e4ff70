"""The features of a project's tasks, as far as they are encoded."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from influsub_al.features.assembly import Assembler
from influsub_al.label_studio.background import Background
from influsub_al.label_studio.config import Row
from influsub_al.label_studio.encoding import Fetch, Outcome, RowEncoder
from influsub_al.label_studio.mirror import Mirror
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.state import State
from influsub_al.learners import default_model

SAMPLE_ROWS = 5_000
RETRY_SECONDS = 600
REFIT_SHARE = 0.1


class Pool:
    def __init__(self, mirror: Mirror, options: Options, state: State, fetch: Fetch) -> None:
        self.mirror, self.options, self.state, self.fetch = mirror, options, state, fetch
        self._use(RowEncoder(mirror.config, options, []))
        self.ready: dict[int, Row] = {}
        self.problems: dict[int, str] = {}
        self.backlog: set[int] = set()
        self.encoded_here = 0
        self._rng = np.random.default_rng(options.seed)
        self._unseen_by_encoder = 0
        self._retry_at = time.monotonic() + RETRY_SECONDS
        self._matrix: Any = None
        self._positions: dict[int, int] = {}
        self._fitted_rows = 0
        self._models: dict[str, Any] = {}

    def absorb(self) -> None:
        """Takes in the mirror's new, edited and deleted tasks, and those that have been encoded meanwhile."""
        if time.monotonic() > self._retry_at:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self.mirror.new_data.update(self.problems)
        if self.mirror.new_data:
            self._take_new_data()
        self._background.hurry(self.backlog.intersection(self.mirror.answers))
        for key, task, outcome in self._background.collect():
            if key in self.backlog and self.mirror.tasks[key].digest == task.digest:
                self._record(key, outcome)
                self.encoded_here += key in self.ready

    def _take_new_data(self) -> None:
        tasks, changed = self.mirror.tasks, self.mirror.new_data
        self._unseen_by_encoder += len(changed)
        if self._unseen_by_encoder > REFIT_SHARE * len(tasks):
            self._choose_encoder()
        for key in changed:
            for known in (self.ready, self.problems, self._positions):
                known.pop(key, None)
        self.backlog -= changed
        # In random order, so that what is ready is always a fair sample.
        present = self._rng.permutation(sorted(key for key in changed if key in tasks)).tolist()
        cached = self.encoder.encode([tasks[key].row for key in present], self.state, fetch=None)
        for key, outcome in zip(present, cached, strict=True):
            self._record(key, outcome)
        self._background.add({key: tasks[key] for key in present if key in self.backlog})
        changed.clear()

    def _choose_encoder(self) -> None:
        """What a field holds is inferred from the tasks, so many new ones can change the answer."""
        tasks = self.mirror.tasks
        chosen = np.random.default_rng(0).permutation(sorted(tasks))[:SAMPLE_ROWS].tolist()
        encoder = RowEncoder(self.mirror.config, self.options, [tasks[key].row for key in chosen])
        encoder.load()
        if encoder.layout != self.encoder.layout:
            self.close()
            self._use(encoder)
            self.mirror.new_data.update(tasks)
        self._unseen_by_encoder = 0

    def _use(self, encoder: RowEncoder) -> None:
        self.encoder = encoder
        self.assembler: Assembler | None = None
        self._background = Background(partial(encoder.encode, cache=self.state, fetch=self.fetch))

    def _record(self, key: int, outcome: Outcome) -> None:
        if outcome is None:
            self.backlog.add(key)
            return
        self.backlog.discard(key)
        if isinstance(outcome, str):
            self.problems[key] = outcome
        else:
            self.ready[key] = outcome

    def close(self) -> None:
        self._background.stop()

    @property
    def labels_pending(self) -> bool:
        return not self.backlog.isdisjoint(self.mirror.answers)

    def frame(self, keys: Sequence[int]) -> pd.DataFrame:
        return self.encoder.frame([self.ready[key] for key in keys])

    def assemble(self) -> None:
        """Brings the matrix up to date. It is fitted anew only when enough of it is new."""
        added = [key for key in self.ready if key not in self._positions]
        rows = 0 if self._matrix is None else self._matrix.shape[0]
        allowed = (1.0 if self.backlog else REFIT_SHARE) * self._fitted_rows
        if self.assembler is None or rows + len(added) - self._fitted_rows > allowed:
            keys, assembler = sorted(self.ready), Assembler(self.encoder.encoded_kinds)
            self._matrix = assembler.fit_transform(self.frame(keys))
            self._positions = {key: position for position, key in enumerate(keys)}
            self.assembler, self._fitted_rows, self._models = assembler, len(keys), {}
        elif added:
            parts = [self._matrix, self.assembler.transform(self.frame(added))]
            self._matrix = sparse.vstack(parts, "csr") if sparse.issparse(self._matrix) else np.vstack(parts)
            self._positions |= {key: rows + offset for offset, key in enumerate(added)}

    def has_features(self, keys: Sequence[int]) -> bool:
        return all(key in self._positions for key in keys)

    def features(self, keys: Sequence[int]) -> Any:
        return self._matrix[[self._positions[key] for key in keys]]

    def default_model(self, target: Any) -> Any:
        if target not in self._models:
            self._models[target] = default_model(target, self._matrix)
        return self._models[target]
