"""Puts a data set into Label Studio, or finds it there from an earlier start."""

from demo.datasets import KEY, Dataset
from influsub_al.label_studio.api import Api

TASKS_PER_IMPORT = 5_000
TAB = "Next to label"


def create_project(api: Api, dataset: Dataset, *, resume: bool) -> None:
    """Leaves `api` pointing at the project. On resuming, only rows that are new are imported."""
    title = f"Demo: {dataset.title}"[:50].strip()
    listed = api.request("GET", "projects/", include="id,title", title=title)["results"]
    earlier = next((project for project in listed if project["title"] == title), None)
    if earlier and not resume:
        api.request("DELETE", f"projects/{earlier['id']}/")
    if earlier and resume:
        api.project = earlier["id"]
    else:
        api.project = api.request("POST", "projects/", {"title": title, "label_config": dataset.config})["id"]
    if dataset.image_folder and not api.request("GET", "storages/localfiles/", project=api.project):
        api.request(
            "POST", "storages/localfiles/", {"project": api.project, "path": str(dataset.image_folder)}
        )
    present = set(row_keys(api).values())
    new = [{"data": task} for task in dataset.tasks if task[KEY] not in present]
    for start in range(0, len(new), TASKS_PER_IMPORT):
        api.request("POST", f"projects/{api.project}/import", new[start : start + TASKS_PER_IMPORT])


def row_keys(api: Api) -> dict[int, str]:
    return {task["id"]: task["data"].get(KEY, "") for task in api.tasks("id,data")}


def labelling_link(api: Api) -> str:
    """A link straight into labelling follows its tab's order, not the sampling. So the tab sorts by rank."""
    tabs = [
        tab for tab in api.request("GET", "dm/views/", project=api.project) if tab["data"]["title"] == TAB
    ]
    layout = {"title": TAB, "type": "list", "target": "tasks", "ordering": ["tasks:predictions_score"]}
    tab = tabs[0] if tabs else api.request("POST", "dm/views/", {"project": api.project, "data": layout})
    return f"{api.link()}?tab={tab['id']}&labeling=1"
