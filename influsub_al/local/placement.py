"""Where a row's columns stand in a task, and the labelling config that shows them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

from influsub_al.errors import InputError
from influsub_al.local.dataset import KEY, Dataset
from influsub_al.tables.cells import spell

CONTROL, TABLE = "label", "fields"


@dataclass(frozen=True)
class Placement:
    """Each column of free text is a field of its own, and the other columns share one table."""

    fields: dict[str, str]  # each field's column
    table: list[str]

    @classmethod
    def for_new(cls, dataset: Dataset) -> Self:
        if dataset.image_width:
            return cls({"image": "image", KEY: KEY}, [])
        fields = {}
        for at, name in enumerate(dataset.texts, start=1):
            is_usable = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in (CONTROL, TABLE, KEY)
            fields[name if is_usable else f"text__{at}"] = name
        return cls(fields, [name for name in dataset.rows[0] if name not in dataset.texts])

    @classmethod
    def of_project(cls, config: str, tasks: Sequence[Mapping[str, Any]], dataset: Dataset) -> Self:
        """As a project has it already. The file may have gained or lost columns since."""
        view = fromstring(config)
        if view.find(".//Image") is not None:
            return cls({"image": "image", KEY: KEY}, [])
        table = list(dict.fromkeys(name for task in tasks for name in _table_of(task)))
        fields = {
            name[1:]: name[1:] for tag in view.iter("Text") if (name := tag.get("value", ""))[:1] == "$"
        }
        for name in fields.keys() - dataset.rows[0].keys():  # a numbered field, or a column that was renamed
            texts = {task.get(name) for task in tasks}
            others = [column for column in dataset.rows[0] if column not in (*table, *fields.values())]
            shared = {one: sum(spell(row[one]) in texts for row in dataset.rows) for one in others}
            if any(shared.values()):
                fields[name] = max(shared, key=shared.__getitem__)
        return cls(fields, table)

    @property
    def columns(self) -> list[str]:
        return [*self.fields.values(), *self.table]

    def task(self, row: Mapping[str, Any]) -> dict[str, Any]:
        data: dict[str, Any] = {name: spell(row.get(column)) or "" for name, column in self.fields.items()}
        return data | {TABLE: {name: row.get(name) for name in self.table}} if self.table else data

    def row(self, task: Mapping[str, Any]) -> dict[str, Any]:
        return {column: task.get(name) for name, column in self.fields.items()} | _table_of(task)


def _table_of(task: Mapping[str, Any]) -> dict[str, Any]:
    return table if isinstance(table := task.get(TABLE), dict) else {}


def new_config(dataset: Dataset) -> str:
    view, placement = Element("View"), Placement.for_new(dataset)
    if width := dataset.image_width:
        SubElement(view, "Image", name="image", value="$image", width="100%", maxWidth=f"{width}px")
    else:
        view.extend(Element("Text", name=name, value=f"${name}") for name in placement.fields)
    if placement.table:
        SubElement(view, "Table", name=TABLE, value=f"${TABLE}")
    control = {"name": CONTROL, "toName": view[-1].attrib["name"]}
    if dataset.kind == "number":
        SubElement(view, "Number", control)
    else:
        choice = "multiple" if dataset.kind == "choices" else "single"
        SubElement(view, "Choices", control, choice=choice, showInline="true")
    return updated_config(tostring(view, encoding="unicode"), dataset)


def updated_config(config: str, dataset: Dataset) -> str:
    """With the classes that it lacks, and with an answer required. All else stays as the user left it."""
    view = fromstring(config)
    before, control = tostring(view), view.find(f".//*[@name='{CONTROL}']")
    if control is None:
        return config
    # A class's key unticks it if it is suggested, and the answer would be stored empty.
    if control.get("choice") != "multiple":
        control.set("required", "true")
    if control.tag == "Choices":
        offered = {tag.get(name) for tag in control.iter("Choice") for name in ("value", "alias")}
        are_digits = all(re.fullmatch(r"\d", name) for name in offered.union(dataset.classes) if name)
        for name in dataset.classes:
            if name not in offered:
                SubElement(control, "Choice", {"hotkey": name} if are_digits else {}, value=name)
    if dataset.labels and (
        (control.tag == "Number") != (dataset.kind == "number")
        or (dataset.kind == "choices" and control.get("choice") != "multiple")
    ):
        raise InputError(
            f"The labels in {dataset.title} are not of the kind that its project asks for. "
            "Say what they are with --task, or give another --dir to start a new project."
        )
    if tostring(view) == before:
        return config
    indent(view)
    return tostring(view, encoding="unicode")
