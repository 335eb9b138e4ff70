"""A scripted annotator: it goes down the queue, as a person does, and gives each task its known label."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from influsub_al.label_studio.api import Api, where

ROUND_PATIENCE_SECONDS = 30
TASKS_READ = 2_000


def annotate(
    api: Api, answers: Mapping[int, Any], batch_size: int, is_finished: Callable[[], bool]
) -> Iterator[int]:
    """Yields each task that it gives its result in `answers`. Tasks that have none stay open for people.

    It lets each round finish, as the pace of a person would.
    """
    while not is_finished():
        version = _queue_version(api)
        ranked = [task for task in _open_tasks(api, TASKS_READ) if task in answers]
        if len(ranked) < batch_size:
            ranked = [task for task in _open_tasks(api, None) if task in answers]
        if not ranked:
            return
        for task in ranked[:batch_size]:
            api.request("POST", f"tasks/{task}/annotations/", {"result": answers[task]})
            yield task
        deadline = time.monotonic() + ROUND_PATIENCE_SECONDS
        while len(ranked) > batch_size and _queue_version(api) == version and time.monotonic() < deadline:
            time.sleep(0.1)


def _queue_version(api: Api) -> Any:
    return api.settings("id,model_version")["model_version"]


def _open_tasks(api: Api, limit: int | None) -> list[int]:
    """In the queue's order. Asking for the next task would lock it, until it is answered or skipped."""
    unanswered = [where(count, "equal", 0) for count in ("total_annotations", "cancelled_annotations")]
    query = {"filters": {"conjunction": "and", "items": unanswered}, "ordering": ["tasks:predictions_score"]}
    page = api.request(
        "GET", "tasks/", project=api.project, include="id", page_size=limit or 2**31, query=json.dumps(query)
    )
    return [task["id"] for task in page["tasks"]]
