"""One contested pair of classes per row, so that cost does not depend on the number of classes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

_FEW_CLASSES = 32


@dataclass(frozen=True)
class Contest:
    """The likeliest class against the runner-up, or against the true class where the model is wrong."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    gap: NDArray[np.floating]  # the logit of first over second
    first_won: NDArray[np.floating]  # 1 or 0 by the label; NaN without one

    @classmethod
    def single_output(cls, rows: int) -> "Contest":
        return cls(np.zeros(rows, np.intp), np.ones(rows, np.intp), np.zeros(rows), np.full(rows, np.nan))

    @classmethod
    def joined(cls, parts: Sequence["Contest"]) -> "Contest":
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def take(self, rows: NDArray[Any] | slice) -> "Contest":
        return Contest(self.first[rows], self.second[rows], self.gap[rows], self.first_won[rows])

    @property
    def residual(self) -> NDArray[np.floating]:
        return np.asarray(np.nan_to_num(self.first_won - expit(self.gap)))


def curvature_at(gap: NDArray[np.floating]) -> NDArray[np.floating]:
    """p(1 − p), kept above zero."""
    odds = np.exp(-np.minimum(np.abs(gap), 30))
    return np.asarray(odds / (1 + odds) ** 2)


def pair_overlap(a: Contest, b: Contest) -> NDArray[np.int8]:
    """⟨e_first − e_second of a, the same of b⟩ for each pair of rows."""
    signs = np.zeros(
        (max(part.max(initial=0) for part in (a.first, a.second, b.first, b.second)) + 1, len(b.gap)), np.int8
    )
    columns = np.arange(len(b.gap))
    signs[b.first, columns], signs[b.second, columns] = 1, -1
    return np.asarray(signs[a.first] - signs[a.second])


def pair_column(a: NDArray[np.intp], b: NDArray[np.intp], n_classes: int) -> NDArray[np.intp]:
    """Where two classes meet among one-vs-one columns, which run (0, 1), (0, 2) ... (1, 2) ..."""
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.asarray(low * n_classes - low * (low + 1) // 2 + high - low - 1)


def contest_of(
    logits: Sequence[NDArray[Any]], truth: NDArray[np.intp] | None, pairwise: NDArray[Any] | None = None
) -> Contest:
    """Each row's closest contest over all outputs; with labels, the one that it loses by most.

    `logits` has one (rows, classes) array per output and `truth` one column, with -1 for an unknown class.
    `pairwise` has one-vs-one logits, for models whose own scores only rank the classes.
    """
    rows = np.arange(len(logits[0]))
    contests, margins, offset = [], [], 0
    for output, scores in enumerate(logits):
        first, others = scores.argmax(axis=1), scores.copy()
        others[rows, first] = -np.inf
        second = others.argmax(axis=1)
        first_won = np.full(len(rows), np.nan)
        if truth is not None:
            true = truth[:, output]
            second = np.where((true >= 0) & (true != first), true, second)
            first_won = np.where(true >= 0, true == first, np.nan)
        if pairwise is None:
            gap = scores[rows, first] - scores[rows, second]
        else:
            gap = np.abs(pairwise[rows, pair_column(first, second, scores.shape[1])])
        contests.append(Contest(first + offset, second + offset, gap, first_won))
        margins.append(np.where(first_won == 0, -gap, gap))
        offset += scores.shape[1]
    return Contest.joined(contests).take(np.argmin(margins, axis=0) * len(rows) + rows)


def smallest_gaps(logits: Sequence[NDArray[Any]], pairwise: NDArray[Any] | None) -> NDArray[np.floating]:
    """`contest_of(...).gap`, faster: numpy reduces short rows slowly, so go column by column."""
    if pairwise is not None or logits[0].shape[1] > _FEW_CLASSES:
        return contest_of(logits, None, pairwise).gap
    gaps = []
    for scores in logits:
        best, *others = np.array(scores.T, order="C")
        runner_up = np.full_like(best, -np.inf)
        for column in others:
            np.maximum(runner_up, np.minimum(best, column), out=runner_up)
            np.maximum(best, column, out=best)
        gaps.append(best - runner_up)
    return np.asarray(np.min(gaps, axis=0))
