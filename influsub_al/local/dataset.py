"""What there is to label: a file of texts or table rows, or a folder of images."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from influsub_al.errors import InputError
from influsub_al.labelling.kinds import Label
from influsub_al.rows.targets import FEW_CLASSES
from influsub_al.tables import read_table
from influsub_al.tables.cells import loose_name
from influsub_al.tables.examples import useful_columns
from influsub_al.tables.labels import LabelTarget, loose_label, read_labels
from influsub_al.tables.readings import infer_readings
from influsub_al.tables.table import Table

KEY = "row_key"  # an image's name, which is in its task but not in the config, so the model never sees it
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp"}


@dataclass(frozen=True, kw_only=True)
class Dataset:
    title: str
    path: Path | None = None  # None for the demo's digits
    rows: list[dict[str, Any]]  # as JSON values, without the label
    kind: str = "choice"  # or "choices" or "number"
    classes: list[str]
    labels: dict[int, Label]  # those that came with the data, by position
    texts: list[str] = field(default_factory=list)  # the columns of free text
    image_width: int = 0  # if the rows are images, each under "image"
    identity: list[str] | None = None  # the columns that tell rows apart, if not all of them do
    table: Table | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def target(self) -> LabelTarget | None:
        """What the file's labels were taken for. More rows could turn that guess, so a project keeps it."""
        if not (self.table and self.labels):
            return None
        return "number" if self.kind == "number" else "set" if self.kind == "choices" else "class"

    @property
    def image_folder(self) -> Path | None:
        return self.path if self.image_width else None


def from_folder(folder: Path, classes: Sequence[str] = ()) -> Dataset:
    """Subfolders name the classes and label their images, unless `classes` are others."""
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    files = sorted(name for name in found if not any(part.startswith(".") for part in name.parts))
    names = [name for name in files if name.suffix.lower() in IMAGE_SUFFIXES]
    suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
    if not names:
        raise InputError(f"{folder} holds no images ({suffixes}).")
    subfolders = {at: name.parts[0] for at, name in enumerate(names) if len(name.parts) > 1}
    classes = list(classes) or sorted(set(subfolders.values()))
    spelling = _as_named(set(subfolders.values()), classes)
    notes = []
    if others := len(files) - len(names):
        notes.append(f"Left out {others:,} of {len(files):,} files: they do not end in {suffixes}.")
    paths = [name.as_posix() for name in names]
    return Dataset(
        title=folder.name,
        path=folder,
        rows=[
            {"image": f"/data/local-files/?d={quote(f'{folder.name}/{path}')}", KEY: path} for path in paths
        ],
        classes=classes,
        labels={at: (spelling[name],) for at, name in subfolders.items() if spelling[name] in classes},
        image_width=640,
        identity=["image"],
        notes=notes,
    )


def from_file(
    path: Path,
    classes: Sequence[str] = (),
    *,
    label: str | None = None,
    target: LabelTarget | None = None,
    ignore: Sequence[str] = (),
    encoding: str = "utf-8",
    header: bool | None = None,
) -> Dataset:
    table = read_table(path, encoding=encoding, ignore=ignore, header=header, label=label or "label")
    named = (name for name in table.frame if loose_name(name) == "label")
    column = table.column(label) if label else next(named, None)
    frame = table.frame.drop(
        columns=[name for name in table.frame if name in (column, *table.parsed.answers)]
    )
    _, notes = useful_columns(table, frame)
    unlabelled = "number" if target == "number" else "choice"
    kind, labels = _labels(table, column, target, classes, notes) if column else (unlabelled, {})
    seen = sorted({name for one in labels.values() if isinstance(one, tuple) for name in one})
    if classes and (added := [name for name in seen if name not in classes]):
        notes.append(f"Column {column!r} adds these to the classes: {', '.join(added)}.")
    return Dataset(
        title=path.name,
        path=path,
        rows=json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15)),
        kind=kind,
        classes=list(dict.fromkeys([*classes, *seen])),
        labels=labels,
        texts=[name for name, reading in infer_readings(frame).items() if reading.kind == "text"],
        table=table,
        notes=notes,
    )


def _labels(
    table: Table, name: str, target: LabelTarget | None, classes: Sequence[str], notes: list[str]
) -> tuple[str, dict[int, Label]]:
    column = read_labels(table, name, target)
    if classes and column.target == "number":
        column = read_labels(table, name, "class")
    notes += column.notes
    given = {at: value for at, value in enumerate(column.values) if value is not None}
    if column.target == "number" and (given or target):
        return "number", given
    sets = {at: value if isinstance(value, tuple) else (str(value),) for at, value in given.items()}
    spelling = _as_named({name for names in sets.values() for name in names}, classes)
    if len(set(spelling.values()) - set(classes)) > max(FEW_CLASSES, len(sets) / 2):
        raise InputError(
            f"Column {name!r} has {len(spelling):,} different values in {len(sets):,} rows, "
            "too many to be classes. Is it the label?"
        )
    notes += [f"Took {found!r} as {meant!r}." for found, meant in sorted(spelling.items()) if found != meant]
    labels: dict[int, Label] = {
        at: tuple(sorted({spelling[one] for one in names})) for at, names in sets.items()
    }
    return "choices" if column.target == "set" else "choice", labels


def _as_named(found: set[str], classes: Sequence[str]) -> dict[str, str]:
    """Each name as `classes` spell it, where that can mean only one thing."""

    def meant(name: str) -> str:
        ours, theirs = (
            [one for one in names if loose_label(one) == loose_label(name)] for names in (classes, found)
        )
        return ours[0] if len(ours) == len(theirs) == 1 else name

    return {name: meant(name) if classes else name for name in found}
