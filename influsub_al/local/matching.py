"""Finds each row's task by what both hold, so that rows may be added, sorted or saved in another way."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from influsub_al.local.dataset import Dataset
from influsub_al.local.placement import Placement
from influsub_al.tables.cells import spell

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
NEARLY_ALL = 0.9


def tasks_of_rows(
    dataset: Dataset, placement: Placement, tasks: Mapping[int, Mapping[str, Any]]
) -> dict[int, int]:
    """The task of each row that has one, by the row's position. Copies of a row pair off in order."""
    imported = {task: placement.row(tasks[task]) for task in sorted(tasks)}
    shared = [name for name in dataset.identity or placement.columns if name in dataset.rows[0]]
    columns = [name for name in shared if not _is_read_anew(name, dataset.rows, list(imported.values()))]
    if not columns:
        return {}
    waiting = defaultdict[tuple[Any, ...], deque[int]](deque)
    for task, row in imported.items():
        waiting[tuple(_plain(row.get(name)) for name in columns)].append(task)
    queues = (waiting.get(tuple(_plain(row[name]) for name in columns)) for row in dataset.rows)
    return {position: queue.popleft() for position, queue in enumerate(queues) if queue}


def _plain(cell: Any) -> str | Decimal:
    """One value for a cell however its column is typed: a new row can turn 1 into 1.0 or "1"."""
    text = (spell(cell) or "").strip()
    return Decimal(text) if NUMBER.fullmatch(text) else text.removesuffix("T00:00:00.000")


def _is_read_anew(
    name: str, rows: Sequence[Mapping[str, Any]], imported: Sequence[Mapping[str, Any]]
) -> bool:
    """Whether a column has changed its type in a way that `_plain` cannot undo, as from "12 kg" to 12."""
    now, before = (
        [row[name] for row in part if row.get(name) not in (None, "")] for part in (rows, imported)
    )
    if not now or not before or _type_of(now[0]) == _type_of(before[0]):
        return False
    values = set(map(_plain, now))
    return sum(_plain(cell) in values for cell in before) < NEARLY_ALL * len(before)


def _type_of(cell: Any) -> str:
    if not isinstance(cell, str):
        return "number"
    return "date" if re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]{12}", cell) else "text"
