"""A scripted annotator: it asks for the next task, as a person does, and gives the known label."""

import time
from collections.abc import Iterator, Mapping

from demo.datasets import KEY
from influsub_al.label_studio.api import Api, LabelStudioError
from influsub_al.label_studio.labels import Control, Label
from influsub_al.label_studio.queue import ROUND

ROUND_PATIENCE_SECONDS = 30


def queue_version(api: Api) -> str:
    version = api.settings("id,model_version")["model_version"] or ""
    return version if version.startswith(ROUND) else ""


def wait_for_round(api: Api, old_version: str) -> None:
    deadline = time.monotonic() + ROUND_PATIENCE_SECONDS
    while queue_version(api) == old_version and time.monotonic() < deadline:
        time.sleep(0.1)


def annotate(api: Api, control: Control, known: Mapping[str, Label], batch_size: int) -> Iterator[int]:
    """Yields each task that it labels, and skips those with no known label.

    It lets each round finish, as the pace of a person would.
    """
    version, labels = queue_version(api), 0
    while True:
        try:
            task = api.request("GET", f"projects/{api.project}/next/")
        except LabelStudioError as error:
            if error.status == 404:
                return
            raise
        label = known.get(task["data"].get(KEY))
        answer = {"result": [], "was_cancelled": True} if label is None else {"result": control.write(label)}
        api.request("POST", f"tasks/{task['id']}/annotations/", answer)
        if label is not None:
            yield task["id"]
            labels += 1
        if labels == batch_size:
            wait_for_round(api, version)
        if (current := queue_version(api)) != version:
            version, labels = current, 0
