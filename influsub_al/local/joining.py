"""The labels of a local project, written beside the rows that the user gave."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import Timeout

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api
from influsub_al.labelling.results import as_records, describe_sources
from influsub_al.local.dataset import KEY, Dataset
from influsub_al.local.importing import Say, find_project
from influsub_al.local.studio import Studio, private_settings, read_login
from influsub_al.local.work_folder import WorkFolder
from influsub_al.saved import save_model
from influsub_al.server.commands import open_project
from influsub_al.server.folder import open_state
from influsub_al.tables.grid import counted
from influsub_al.tables.writing import RECORD_SUFFIXES, check_destination, write_records

RESULT_COLUMNS = ("label", "confidence", "source")


def export(dataset: Dataset, folder: WorkFolder, out: Path, model_file: Path | None, say: Say) -> None:
    """Writes every row in the data's order, and then the tasks whose rows the data no longer has."""
    check_destination(out, dataset.path, model_file, suffixes=RECORD_SUFFIXES)
    if model_file:
        check_destination(model_file, dataset.path)
    nothing = InputError(
        f"{folder.path} holds no work on {dataset.title}. If you gave a --dir, give it again."
    )
    if not folder.has_work:
        raise nothing
    with _reaching(dataset, folder, say) as api:
        if not (found := find_project(api, dataset, folder)):
            raise nothing
        with closing(open_state(api, folder.state)) as state:
            project = open_project(api, state, keep_data=True)
            project.encode_all()
            results, gaps = project.labeller.results(), project.describe_gaps()
    model = project.labeller.learner.own
    if model_file and not model:
        raise InputError("There is no model to save yet: label until at least two answers differ.")

    imported, by_task = found[1], as_records(results)
    records = [
        _record(row, by_task.pop(imported.tasks.get(position, 0), {"source": "none"}))
        for position, row in enumerate(_rows_as_given(dataset))
    ]
    if new := len(records) - len(imported.tasks):
        gaps.append(f"No label for {counted(new, 'new row')}: resume the project to add what is new.")
    if by_task:
        gaps.append(f"It ends with {counted(len(by_task), 'row')} that {dataset.title} no longer has.")
    for task, result in by_task.items():
        data = project.mirror.tasks[task].data
        records.append(
            _record({"file": data.get(KEY)} if dataset.image_width else imported.placement.row(data), result)
        )
    write_records(records, out)
    if model_file and model:
        save_model(model, model_file)
    say("\n".join([f"Wrote {len(records):,} rows to {out}: {describe_sources(results)}.", *gaps]))


@contextmanager
def _reaching(dataset: Dataset, folder: WorkFolder, say: Say) -> Iterator[Api]:
    """The folder's Label Studio: the one that is running, or else one that is started for the moment."""
    with ExitStack() as stack:
        try:
            stack.enter_context(folder.lock())
        except Timeout:
            if not (beginning := folder.read()):
                raise InputError("Label Studio is still starting. Try again in a minute.") from None
            yield Api(beginning.url, read_login(folder.path)[1])
            return
        studio = stack.enter_context(Studio(folder.path, settings=private_settings(dataset.image_folder)))
        say("Starting Label Studio to read the labels.")
        studio.wait()
        yield studio.api()


def _rows_as_given(dataset: Dataset) -> list[dict[str, Any]]:
    """A file's cells as they stand, the ignored columns too; or the name of each image."""
    if dataset.table is None:
        return [{"file": row[KEY]} for row in dataset.rows]
    columns = {
        name: cells.astype(object).where(cells.notna(), None).tolist()
        for name, cells in dataset.table.cells.items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _record(row: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    cells = {f"data.{name}" if name in RESULT_COLUMNS else name: cell for name, cell in row.items()}
    return cells | {name: result.get(name) for name in RESULT_COLUMNS}
