"""The features of a project's tasks, encoded a few at a time so that no round waits for all of them."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from influsub_al.features.assembly import Assembler
from influsub_al.label_studio.config import Row
from influsub_al.label_studio.encoding import Fetch, RowEncoder
from influsub_al.label_studio.mirror import Mirror
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.state import State
from influsub_al.learners import default_model

SAMPLE_ROWS = 5_000
STEP_SECONDS = 0.3
MAX_STEP = 256
RETRY_SECONDS = 600
REFIT_SHARE = 0.1


class Pool:
    def __init__(self, mirror: Mirror, options: Options, state: State, fetch: Fetch) -> None:
        self.mirror, self.options, self.state, self.fetch = mirror, options, state, fetch
        self.encoder = RowEncoder(mirror.config, options, [])
        self.ready: dict[int, Row] = {}
        self.problems: dict[int, str] = {}
        self.backlog: dict[int, None] = {}  # in random order, so that what is ready is a fair sample
        self.encoded_here = 0
        self._rng = np.random.default_rng(options.seed)
        self._unseen_by_encoder = 0
        self._step = 8
        self._retry_at = time.monotonic() + RETRY_SECONDS
        self.assembler: Assembler | None = None
        self._matrix: Any = None
        self._positions: dict[int, int] = {}
        self._fitted_rows = 0
        self._models: dict[str, Any] = {}

    def absorb(self) -> None:
        """Takes in the mirror's new, edited and deleted tasks. Those in the cache are ready at once."""
        tasks, changed = self.mirror.tasks, self.mirror.new_data
        if time.monotonic() > self._retry_at:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            changed.update(self.problems)
        if not changed:
            return
        self._unseen_by_encoder += len(changed)
        if self._unseen_by_encoder > REFIT_SHARE * len(tasks):
            self._choose_encoder()
        for key in changed:
            for known in (self.ready, self.problems, self.backlog, self._positions):
                known.pop(key, None)
        present = sorted(changed & tasks.keys())
        self.backlog |= dict.fromkeys(self._rng.permutation(present).tolist())
        self._encode(present, fetch=None)
        changed.clear()

    def _choose_encoder(self) -> None:
        """What a field holds is inferred from the tasks, so many new ones can change the answer."""
        tasks = self.mirror.tasks
        chosen = np.random.default_rng(0).permutation(sorted(tasks))[:SAMPLE_ROWS].tolist()
        encoder = RowEncoder(self.mirror.config, self.options, [tasks[key].row for key in chosen])
        encoder.load()
        if encoder.layout != self.encoder.layout:
            self.encoder, self.assembler = encoder, None
            self.mirror.new_data.update(tasks)
        self._unseen_by_encoder = 0

    @property
    def labels_pending(self) -> bool:
        return not self.backlog.keys().isdisjoint(self.mirror.answers.keys())

    def encode_some(self) -> None:
        """A fraction of a second's worth, labelled tasks first."""
        labelled = [key for key in self.mirror.answers if key in self.backlog]
        chosen = list(islice(labelled or self.backlog, self._step))
        started = time.monotonic()
        self._encode(chosen, self.fetch)
        self.encoded_here += sum(key in self.ready for key in chosen)
        affordable = len(chosen) * STEP_SECONDS / max(time.monotonic() - started, 1e-3)
        self._step = int(np.clip(affordable, 4, min(2 * self._step, MAX_STEP)))

    def _encode(self, keys: list[int], fetch: Fetch | None) -> None:
        outcomes = self.encoder.encode([self.mirror.tasks[key].row for key in keys], self.state, fetch)
        for key, outcome in zip(keys, outcomes, strict=True):
            if isinstance(outcome, str):
                self.problems[key] = outcome
            elif outcome:
                self.ready[key] = outcome
            if outcome:
                del self.backlog[key]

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
