"""Repairs to stock modAL, made when `influence_query` is imported.

modAL 0.4.2 cannot `teach` on scikit-learn 1.8 or later, nor with pandas input, and `query` can return
the wrong rows of a DataFrame. Each repair rebinds one name inside modAL, and only if a probe shows the
fault. scikit-learn and pandas are left as they are.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import base, learners
from sklearn.utils import check_X_y

from influsub_al.rows.containers import Rows, is_dask, stack_rows, take_rows

_stock_stack = learners.data_vstack
_stock_retrieve = base.retrieve_rows


def repair_modal() -> None:
    frame = pd.DataFrame([[0, 1], [2, 3]])
    first = np.array([0])
    if _fails(lambda: learners.check_X_y([[0]], [0], force_all_finite=True)):
        learners.check_X_y = _check_X_y
    if _fails(lambda: learners.data_vstack((frame, frame))):
        learners.data_vstack = _stack
    if base.retrieve_rows(frame, first).shape != (1, 2):
        base.retrieve_rows = _retrieve


def _fails(probe: Callable[[], object]) -> bool:
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):
            probe()
    except (AttributeError, TypeError, FutureWarning):
        return True
    return False


def _check_X_y(X: Rows, y: Any, *, force_all_finite: bool = True, **options: Any) -> Any:
    return check_X_y(X, y, ensure_all_finite=force_all_finite, **options)


def _stack(blocks: Sequence[Rows]) -> Rows:
    if isinstance(blocks[0], pd.DataFrame | pd.Series):
        return stack_rows(blocks)
    return _stock_stack(blocks)


def _retrieve(rows: Rows, positions: Any) -> Rows:
    # Stock modAL reads pandas by label, and copies a whole list of texts into a padded array.
    by_position = isinstance(rows, pd.DataFrame | pd.Series | list | tuple) or is_dask(rows)
    if by_position and np.ndim(positions) == 1:
        return take_rows(rows, positions)
    return _stock_retrieve(rows, positions)
