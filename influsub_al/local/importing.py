"""Puts a data set into Label Studio, or finds it there from an earlier start and adds what is new."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api
from influsub_al.label_studio.questions import read_config
from influsub_al.local.dataset import Dataset
from influsub_al.local.matching import tasks_of_rows
from influsub_al.local.placement import CONTROL, Placement, new_config, updated_config
from influsub_al.local.work_folder import Beginning, WorkFolder
from influsub_al.server.folder import open_state
from influsub_al.tables.grid import counted

TASKS_PER_IMPORT = 5_000
TAB = "Next to label"
Say = Callable[[str], None]


@dataclass(frozen=True)
class Imported:
    """A project as it stands, beside the data set."""

    config: str
    placement: Placement
    n_tasks: int
    tasks: dict[int, int]  # the task of each row that has one

    @classmethod
    def of(cls, api: Api, dataset: Dataset) -> "Imported":
        config = api.settings("id,label_config")["label_config"]
        data = {task["id"]: task["data"] for task in api.tasks("id,data")}
        placement = (
            Placement.of_project(config, list(data.values()), dataset) if data else Placement.for_new(dataset)
        )
        return cls(config, placement, len(data), tasks_of_rows(dataset, placement, data))

    def is_of(self, dataset: Dataset) -> bool:
        return 2 * len(self.tasks) > min(self.n_tasks, len(dataset.rows))


def find_project(api: Api, dataset: Dataset, folder: WorkFolder) -> tuple[Beginning, Imported] | None:
    """The folder's project, with `api` pointing at it. Raises InputError if that is about other data."""
    data, recorded = str(dataset.path or ""), folder.read()
    listed = api.request("GET", "projects/", include="id,title", page_size=1000)["results"]
    titles = {one["id"]: one["title"] for one in listed if not recorded or one["id"] == recorded.project}
    for api.project in sorted(titles):
        imported = Imported.of(api, dataset)
        # 0.2.0 kept no record, knew its project by the title, and always hid the labels.
        is_same = (
            recorded.data == data
            if recorded
            else titles[api.project] == f"Demo: {dataset.title}"[:50].strip()
        )
        if is_same or imported.is_of(dataset):
            return recorded or Beginning(api.project, data, hides_labels=True), imported
    if titles and folder.has_work:
        raise InputError(
            f"{folder.path} holds the work on other data, {min(titles.items())[1]!r}. "
            f"Give {dataset.title} a --dir of its own."
        )
    return None


def check_classes(dataset: Dataset) -> None:
    if dataset.kind != "number" and len(dataset.classes) < 2:
        others = (
            "sort some images into a subfolder for each" if dataset.image_width else "give --label COLUMN"
        )
        raise InputError(f"Name at least two classes, as in --classes yes,no, or {others}.")


def fill_project(
    api: Api, dataset: Dataset, folder: WorkFolder, say: Say, *, reading: dict[str, Any], hide_labels: bool
) -> dict[int, int]:
    """Makes or resumes the project. Returns the task of each row."""
    found = find_project(api, dataset, folder)
    if found and not dataset.path and found[0].scripted == annotation_stamps(api) != []:
        api.request(
            "DELETE", f"projects/{api.project}/"
        )  # the digits start afresh if only the script labelled
        found = None
    if not found:
        check_classes(dataset)
        shutil.rmtree(folder.state, ignore_errors=True)  # that of a project which was deleted
        settings = {"title": dataset.title[:50].strip().ljust(3, "_"), "label_config": new_config(dataset)}
        api.project = api.request("POST", "projects/", settings)["id"]
        found = Beginning(api.project, "", hide_labels), Imported.of(api, dataset)
    beginning, imported = found
    open_state(api, folder.state).close()  # 0.2.0 could leave two projects here; this refuses the second
    _check_columns(dataset, imported, say)
    if (config := updated_config(imported.config, dataset)) != imported.config:
        api.change_settings(label_config=config)
    beginning.data, beginning.url, beginning.reading = str(dataset.path or ""), api.url, reading
    folder.write(beginning)

    if images := dataset.image_folder:
        storages = api.request("GET", "storages/localfiles/", project=api.project)
        if not any(storage["path"] == str(images) for storage in storages):
            api.request("POST", "storages/localfiles/", {"project": api.project, "path": str(images)})
    answers = {}
    if dataset.labels and (hide_labels or beginning.hides_labels):
        say(f"Hiding the {counted(len(dataset.labels), 'label')} in {dataset.title}.")
    elif dataset.labels:
        control = read_config(config, CONTROL).control
        answers = {row: control.write(label) for row, label in dataset.labels.items()}
        say(f"Taking the {counted(len(answers), 'label')} in {dataset.title} as answers.")
        _answer_old_tasks(
            api, {task: answers[row] for row, task in imported.tasks.items() if row in answers}, say
        )
    return imported.tasks | _import_new_rows(api, dataset, imported, answers, say)


def _check_columns(dataset: Dataset, imported: Imported, say: Say) -> None:
    ours, theirs = list(dataset.rows[0]), imported.placement.columns
    if set(ours).isdisjoint(theirs):
        raise InputError(f"{dataset.title} has none of its project's columns any more. Give another --dir.")
    if extra := [name for name in ours if name not in theirs]:
        say(f"The project keeps its columns, so it does not show {', '.join(map(repr, extra))}.")
    if lacking := [name for name in theirs if name not in ours]:
        say(f"The project keeps its columns. New tasks leave {', '.join(map(repr, lacking))} empty.")


def _answer_old_tasks(api: Api, answers: dict[int, Any], say: Say) -> None:
    """Labels that were written into the data after their rows were imported."""
    differing = 0
    for task in api.tasks_by_id("id,annotations,result,was_cancelled", list(answers)):
        given = [_values(one["result"]) for one in task["annotations"] if not one["was_cancelled"]]
        if not given:
            api.request("POST", f"tasks/{task['id']}/annotations/", {"result": answers[task["id"]]})
        elif _values(answers[task["id"]]) not in given:
            differing += 1
    if differing:
        say(f"For {differing:,} of them Label Studio has another answer, which stays.")


def _values(result: list[dict[str, Any]]) -> list[Any]:
    values = [part["value"] for part in result if part.get("from_name") == CONTROL]
    return [sorted(value["choices"]) if "choices" in value else value for value in values]


def _import_new_rows(
    api: Api, dataset: Dataset, imported: Imported, answers: dict[int, Any], say: Say
) -> dict[int, int]:
    new, tasks = [row for row in range(len(dataset.rows)) if row not in imported.tasks], list[int]()
    for start in range(0, len(new), TASKS_PER_IMPORT):
        batch = [
            {"data": imported.placement.task(dataset.rows[row])}
            | ({"annotations": [{"result": answers[row]}]} if row in answers else {})
            for row in new[start : start + TASKS_PER_IMPORT]
        ]
        tasks += api.request("POST", f"projects/{api.project}/import", batch, return_task_ids="true")[
            "task_ids"
        ]
    if imported.n_tasks:
        say(f"Resumed {counted(imported.n_tasks, 'task')} and added {len(new):,}.")
    if gone := imported.n_tasks - len(imported.tasks):
        say(f"Kept {counted(gone, 'task')} whose row is changed or gone in {dataset.title}.")
    return dict(zip(new, tasks, strict=True))


def annotation_stamps(api: Api) -> list[str]:
    """They change when any annotation is made, changed or deleted."""
    tasks = api.tasks("id,annotations,updated_at")
    return sorted(f"{one['id']} {one['updated_at']}" for task in tasks for one in task["annotations"])


def labelling_link(api: Api) -> str:
    """A link straight into labelling follows its tab's order, not the sampling. So the tab sorts by rank."""
    views = api.request("GET", "dm/views/", project=api.project)
    tabs = [tab for tab in views if tab["data"].get("title") == TAB]
    layout = {"title": TAB, "type": "list", "target": "tasks", "ordering": ["tasks:predictions_score"]}
    tab = tabs[0] if tabs else api.request("POST", "dm/views/", {"project": api.project, "data": layout})
    return f"{api.link()}?tab={tab['id']}&labeling=1"
