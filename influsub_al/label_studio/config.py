"""What a project's labelling config shows to the annotator, and which answer it asks for."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal
from xml.etree.ElementTree import Element, ParseError, fromstring

from influsub_al.errors import InputError
from influsub_al.features.columns import as_vector
from influsub_al.label_studio.labels import Control
from influsub_al.label_studio.options import Options

Form = Literal["value", "html", "image", "table", "paragraphs", "embedding"]
Row = dict[str, Any]

CONTROLS = ("choices", "taxonomy", "rating", "number")
FORMS: dict[str, Form] = {
    "text": "value",
    "header": "value",
    "markdown": "value",
    "hypertext": "html",
    "paragraphs": "paragraphs",
    "image": "image",
    "table": "table",
}
SUPPORTED_CONTROLS = "Supported: Choices, Taxonomy, Rating and Number, for a whole task, with fixed options."
SUPPORTED_INPUTS = (
    "Supported: Text, HyperText, Paragraphs, Header, Table and a single Image. "
    "For anything else, put a ready embedding in each task and name its field with --embedding."
)
VARIABLE = re.compile(r"\$(\w+(?:\.\w+|\[\d+\])*)")


@dataclass(frozen=True)
class Field:
    name: str
    form: Form
    by_url: bool = False
    text_key: str = "text"

    def columns(self, data: Mapping[str, Any]) -> Row:
        value = _look_up(data, self.name)
        if self.form == "embedding":
            return {self.name: as_vector(_from_json(value))}
        if self.form == "table" and isinstance(cells := _from_json(value), dict | list):
            return dict(_flatten(self.name, cells))
        if self.form == "paragraphs" and isinstance(value, list):
            value = "\n".join(str(part.get(self.text_key, "")) for part in value if isinstance(part, dict))
        return {self.name: str(value) if isinstance(value, dict | list) else value}


@dataclass(frozen=True)
class Config:
    fields: tuple[Field, ...]
    control: Control

    def row(self, data: Mapping[str, Any]) -> Row:
        """A task's data as the columns that the model sees."""
        return {name: value for field in self.fields for name, value in field.columns(data).items()}


def read_config(xml: str, options: Options) -> Config:
    try:
        root = fromstring(xml.strip())
    except ParseError as error:
        raise InputError(f"The project's labelling config cannot be read: {error}") from error
    for element in root.iter():  # Label Studio ignores the case of attribute names
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    control = _read_control(_choose_control(root, options.control))
    if options.embedding:
        return Config((Field(options.embedding, "embedding"),), control)
    fields = {field.name: field for field in _read_fields(root, options.fields)}
    if unknown := [name for name in options.fields if name not in fields]:
        raise InputError(f"The labelling config shows no field called {unknown[0]!r}.")
    if not fields:
        raise InputError(f"The labelling config shows no field of the task. {SUPPORTED_INPUTS}")
    return Config(tuple(fields.values()), control)


def _choose_control(root: Element, name: str | None) -> Element:
    controls = [element for element in root.iter() if {"name", "toname"} <= element.attrib.keys()]
    named = [element for element in controls if name in (None, element.get("name"))]
    usable = [element for element in named if not _obstacle(element)]
    if len(usable) == 1:
        return usable[0]
    if usable:
        raise InputError(f"The project has several controls. Pick one with --control: {_names(usable)}.")
    if named:
        raise InputError(f"Cannot learn {', '.join(map(_obstacle, named))}. {SUPPORTED_CONTROLS}")
    if controls:
        raise InputError(f"The project has no control called {name!r}. It has: {_names(controls)}.")
    raise InputError(f"The project's labelling config asks for no label yet. {SUPPORTED_CONTROLS}")


def _names(elements: list[Element]) -> str:
    return ", ".join(element.attrib["name"] for element in elements)


def _obstacle(control: Element) -> str:
    """The tag as the user wrote it, if we cannot learn it."""
    tag = f'{control.tag} name="{control.get("name")}"'
    if control.tag.lower() not in CONTROLS:
        return f"<{tag}>"
    for flag in ("perRegion", "perItem", "allowNested", "labeling"):
        if control.get(flag.lower(), "").lower() == "true":
            return f'<{tag} {flag}="true">'
    has_options = control.tag.lower() in ("choices", "taxonomy")
    if has_options and (control.get("value", "").startswith("$") or not _paths(control)):
        return f"<{tag}>, whose options are not listed in the config"
    return ""


def _paths(parent: Element) -> dict[tuple[str, ...], str]:
    """Each option's path as annotations store it (aliases applied), with its name as people see it."""
    paths: dict[tuple[str, ...], str] = {}
    for child in parent:
        below = _paths(child)
        if child.tag.lower() != "choice":
            paths |= below
            continue
        shown = child.get("value", "")
        stored = child.get("alias") or shown
        paths[(stored,)] = shown
        paths |= {(stored, *path): f"{shown} > {name}" for path, name in below.items()}
    return paths


def _read_control(element: Element) -> Control:
    tag = element.tag.lower()
    low, high, step = _number(element, "min", -math.inf), _number(element, "max", math.inf), 0.0
    if tag == "rating":
        low, high, step = 1, _number(element, "maxrating", 5), 1
    return Control(
        tag=tag,
        name=element.attrib["name"],
        to_name=element.attrib["toname"].split(",")[0].strip(),
        multiple=element.get("choice") == "multiple",
        paths=_paths(element),
        low=low,
        high=high,
        step=step or _number(element, "step", 0.0),
    )


def _number(element: Element, attribute: str, default: float) -> float:
    try:
        return float(element.get(attribute, ""))
    except ValueError:
        return default


def _read_fields(root: Element, only: list[str]) -> Iterator[Field]:
    for element in root.iter():
        names = VARIABLE.findall(element.get("value", "") + " " + element.get("valuelist", ""))
        names = [name for name in names if not only or name in only]
        form = FORMS.get(element.tag.lower())
        if not names or "toname" in element.attrib or not (form or "name" in element.attrib):
            continue
        by_url = element.get("valuetype", "").lower() == "url"
        if not form or "valuelist" in element.attrib or (by_url and form in ("table", "paragraphs")):
            raise InputError(f'Cannot read <{element.tag} name="{element.get("name")}">. {SUPPORTED_INPUTS}')
        for name in names:
            yield Field(name, form, by_url, element.get("textkey", "text"))


def _look_up(data: Any, name: str) -> Any:
    if name in data:
        return data[name]
    for key in re.findall(r"\w+", name):
        if isinstance(data, list):
            data = data[int(key)] if key.isdecimal() and int(key) < len(data) else None
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def _from_json(value: Any) -> Any:
    """Tasks imported from a CSV file hold their lists and tables as text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{name}.{key}", inner)
    else:
        yield name, value
