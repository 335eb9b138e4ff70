"""What a project's labelling config shows to the annotator, and which answer it asks for."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from influsub_al.errors import InputError
from influsub_al.features.fields import VARIABLE, Field, Form, Row, look_up, row_of
from influsub_al.label_studio.controls import Condition, Control
from influsub_al.labelling.guesses import Given
from influsub_al.labelling.kinds import Choice, Choices, Kind, Number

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


@dataclass(frozen=True)
class Config:
    fields: tuple[Field, ...]
    control: Control
    guess: str | None = None  # the fields that hold another model's label, and its confidence
    guess_confidence: str | None = None

    def guess_in(self, data: Mapping[str, Any]) -> Given | None:
        return Given.of(*(name and look_up(data, name) for name in (self.guess, self.guess_confidence)))

    def row(self, data: Mapping[str, Any]) -> Row:
        """A task's data as the columns that the model sees."""
        return row_of(self.fields, data)


def read_config(
    xml: str,
    control: str | None = None,
    only: Sequence[str] = (),
    embedding: str | None = None,
    learnt_before: str | None = None,
) -> Config:
    try:
        root = fromstring(xml.strip())
    except ParseError as error:
        raise InputError(f"The project's labelling config cannot be read: {error}") from error
    for element in root.iter():  # Label Studio ignores the case of attribute names
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    controls = [element for element in root.iter() if {"name", "toname"} <= element.attrib.keys()]
    learnt = _read_control(root, _choose_control(root, controls, control, learnt_before), controls)
    if embedding:
        return Config((Field(embedding, "embedding"),), learnt)
    fields = {field.name: field for field in _read_fields(root, only)}
    if unknown := [name for name in only if name not in fields]:
        raise InputError(f"The labelling config shows no field called {unknown[0]!r}.")
    if not fields:
        raise InputError(f"The labelling config shows no field of the task. {SUPPORTED_INPUTS}")
    return Config(tuple(fields.values()), learnt)


def with_guesses(config: Config, xml: str, guess: str | None, confidence: str | None) -> Config:
    shown = VARIABLE.findall(xml)
    if guess and any(guess == name or guess.startswith((f"{name}.", f"{name}[")) for name in shown):
        raise InputError(
            f"The labelling config shows {guess!r}, so annotators would see the guess on the random picks "
            "that test it. Take it out of the config: the other tasks get a pre-label."
        )
    return replace(config, guess=guess, guess_confidence=confidence)


def _choose_control(
    root: Element, controls: list[Element], name: str | None, learnt_before: str | None
) -> Element:
    named = [element for element in controls if name in (None, element.get("name"))]
    usable = [element for element in named if not _obstacle(root, element)]
    usable = [element for element in usable if element.get("name") == learnt_before] or usable
    if len(usable) == 1:
        return usable[0]
    if usable:
        raise InputError(f"The project has several controls. Pick one with --control: {_names(usable)}.")
    if named:
        obstacles = ", ".join(_obstacle(root, element) for element in named)
        raise InputError(f"Cannot learn {obstacles}. {SUPPORTED_CONTROLS}")
    if controls:
        raise InputError(f"The project has no control called {name!r}. It has: {_names(controls)}.")
    raise InputError(f"The project's labelling config asks for no label yet. {SUPPORTED_CONTROLS}")


def _names(elements: list[Element]) -> str:
    return ", ".join(element.attrib["name"] for element in elements)


def _around(root: Element, control: Element) -> list[Element]:
    """The control, and the tags that hold it."""
    return [element for element in root.iter() if control in element.iter()]


def _obstacle(root: Element, control: Element) -> str:
    """The tag as the user wrote it, if we cannot learn it."""
    tag = f'{control.tag} name="{control.get("name")}"'
    if control.tag.lower() not in CONTROLS:
        return f"<{tag}>"
    if any(element.tag.lower() == "repeater" for element in _around(root, control)):
        return f"<{tag}> inside a <Repeater>"
    for flag in ("perRegion", "perItem", "allowNested", "labeling"):
        if control.get(flag.lower(), "").lower() == "true":
            return f'<{tag} {flag}="true">'
    for option in list(control.iter())[1:]:
        # "$5" is a price, unless the tasks have a field called 5.
        if re.search(r"\$[^\W\d]|\{\{", option.get("value", "")):
            return f'<{tag}>, whose <{option.tag} value="{option.get("value")}"> differs from task to task'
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


def _hints(parent: Element, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each option's name, with the text that people see when they point at it."""
    for child in parent:
        is_option = child.tag.lower() == "choice"
        path = (*above, child.get("alias") or child.get("value", "")) if is_option else above
        if is_option and (hint := child.get("hint")):
            yield " > ".join(path), hint
        yield from _hints(child, path)


def _read_control(root: Element, element: Element, controls: list[Element]) -> Control:
    tag, paths = element.tag.lower(), _paths(element)
    conditional = [one for one in _around(root, element) if one.get("visiblewhen", "").startswith("choice-")]
    conditions = tuple(_condition(root, one) for one in conditional)
    titles = {" > ".join(path): title for path, title in paths.items()}
    optional = bool(conditions)
    kind: Kind
    if tag == "rating":
        kind = Number(optional=optional, low=1, high=_number(element, "maxrating", 5), step=1, whole=True)
    elif tag == "number":
        low, high = _number(element, "min", -math.inf), _number(element, "max", math.inf)
        kind = Number(optional=optional, low=low, high=high, step=_number(element, "step", 0))
    elif element.get("choice") == "multiple":
        kind = Choices(tuple(titles), titles)
    else:
        kind = Choice(tuple(titles), titles, optional or tag == "taxonomy" or len(paths) == 1)
    kind = replace(kind, descriptions=dict(_hints(element)))
    siblings = tuple(other.attrib["name"] for other in controls if other is not element)
    to_name = element.attrib["toname"].split(",")[0].strip()
    return Control(tag, element.attrib["name"], to_name, paths, kind, conditions, siblings)


def _condition(root: Element, element: Element) -> Condition:
    values = {value.strip() for value in element.get("whenchoicevalue", "").split(",")} - {""}
    aliases = {one.attrib["alias"] for one in root.iter() if one.get("value") in values and one.get("alias")}
    selected = element.get("visiblewhen") == "choice-selected"
    return Condition(selected, element.get("whentagname"), frozenset(values | aliases))


def _number(element: Element, attribute: str, default: float) -> float:
    try:
        return float(element.get(attribute, ""))
    except ValueError:
        return default


def _read_fields(root: Element, only: Sequence[str]) -> Iterator[Field]:
    for element in root.iter():
        value = element.get("value", "").strip()
        names = VARIABLE.findall(f"{value} {element.get('valuelist', '')}")
        names = [name for name in names if not only or name in only]
        form = FORMS.get(element.tag.lower())
        if not names or "toname" in element.attrib or not (form or "name" in element.attrib):
            continue
        by_url = element.get("valuetype", "").lower() == "url"
        is_list = "valuelist" in element.attrib or "{{" in value
        if not form or is_list or (by_url and form in ("table", "paragraphs")):
            raise InputError(f'Cannot read <{element.tag} name="{element.get("name")}">. {SUPPORTED_INPUTS}')
        if (by_url or form == "image") and not VARIABLE.fullmatch(value):
            yield Field(names[0], form, by_url, template=value)  # one address, made of several parts
        else:
            yield from (Field(name, form, by_url, element.get("textkey", "text")) for name in names)
