"""One pass over a pool of any size, keeping the few rows that the greedy loop will look at.

Every ranking depends only on a row's values, its position and the seed, so the result is the same however
the pool is cut into blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.influence.contest import curvature_at
from influsub_al.influence.kernels import Indices
from influsub_al.influence.sampling import smallest
from influsub_al.rows.containers import Positions, Rows, count_rows, stack_rows, summarise, take_rows
from influsub_al.rows.copies import Fingerprints, are_among, fingerprints, first_copies

BLOCK_ROWS = 1_000_000
_FINGERPRINTED_AT_ONCE = 20_000


@dataclass(frozen=True)
class Shortlist:
    """Rows in pool order. They are the first sites, and the four rankings list them, best first."""

    positions: Positions
    rows: Rows
    prints: Fingerprints
    gaps: NDArray[np.floating]
    draws: NDArray[np.floating]  # (rows, 2), uniform: one for sampling targets, one for the random order
    contested: Indices  # distinct rows by gap
    targets: Indices  # distinct rows, drawn in proportion to curvature
    shuffled: Indices  # distinct rows at random
    sample: Indices  # rows at random, copies and all

    def without_copies(self, ranking: Indices, barred: Fingerprints) -> Indices:
        return ranking[~are_among(self.prints[ranking], barred)]


@dataclass(frozen=True)
class Scan:
    gaps_of: Callable[[Rows], NDArray[np.floating]]
    seed: int
    n_contested: int
    n_targets: int
    n_shuffled: int
    n_sample: int
    labelled: Fingerprints  # a copy of a labelled row teaches nothing, so it is not contested

    def run(self, pool: Rows) -> Shortlist:
        return summarise(pool, self._of_block, self._merge)

    def _of_block(self, block: Rows, start: int) -> Shortlist:
        total, kept = count_rows(block), list[Shortlist]()
        for offset in range(0, total, BLOCK_ROWS):
            rows = block if total <= BLOCK_ROWS else take_rows(block, slice(offset, offset + BLOCK_ROWS))
            gaps = self.gaps_of(rows)
            stream = np.random.Generator(np.random.PCG64(self.seed).advance(2 * (start + offset)))
            positions = np.arange(start + offset, start + offset + len(gaps))
            kept = [self._merge([*kept, self._keep(positions, rows, gaps, stream.random((len(gaps), 2)))])]
        return kept[0]

    def _merge(self, parts: list[Shortlist]) -> Shortlist:
        if len(parts) == 1:
            return parts[0]
        return self._keep(
            np.concatenate([part.positions for part in parts]),
            stack_rows([part.rows for part in parts]),
            np.concatenate([part.gaps for part in parts]),
            np.concatenate([part.draws for part in parts]),
        )

    def _keep(self, positions: Positions, rows: Rows, gaps: NDArray[Any], draws: NDArray[Any]) -> Shortlist:
        prints = _LazyPrints(rows)
        rankings = {
            # Votes and neighbours tie often; break ties at random, not by position.
            "contested": prints.best_distinct(gaps + 1e-9 * draws[:, 0], self.n_contested, self.labelled),
            "targets": prints.best_distinct(draws[:, 0] / curvature_at(gaps), self.n_targets),
            "shuffled": prints.best_distinct(draws[:, 1], self.n_shuffled),
            "sample": smallest(draws[:, 1], self.n_sample),
        }
        kept = np.unique(np.concatenate(list(rankings.values())))
        renumbered = {name: np.searchsorted(kept, ranking) for name, ranking in rankings.items()}
        return Shortlist(
            positions[kept], take_rows(rows, kept), prints.of(kept), gaps[kept], draws[kept], **renumbered
        )


class _LazyPrints:
    """Fingerprints only the rows near the top of a ranking, and looks deeper only if it meets copies."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._prints = np.zeros(count_rows(rows), np.uint64)
        self._done = np.zeros(len(self._prints), bool)

    def of(self, positions: Positions) -> Fingerprints:
        missing = np.sort(positions[~self._done[positions]])
        for start in range(0, len(missing), _FINGERPRINTED_AT_ONCE):
            some = missing[start : start + _FINGERPRINTED_AT_ONCE]
            self._prints[some] = fingerprints(take_rows(self._rows, some))
        self._done[missing] = True
        return self._prints[positions]

    def best_distinct(self, keys: NDArray[Any], count: int, barred: Fingerprints | None = None) -> Positions:
        depth = count + count // 8
        while True:
            ranked = smallest(keys, depth)
            prints = self.of(ranked)
            usable = first_copies(prints)
            if barred is not None:
                usable &= ~are_among(prints, barred)
            if usable.sum() >= count or depth >= len(keys):
                return ranked[usable][:count]
            depth *= 4
