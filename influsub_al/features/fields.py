"""The parts of a task that a person is shown, and the row of named cells that they make."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Form = Literal["value", "html", "image", "table", "paragraphs", "embedding"]
Row = dict[str, Any]

VARIABLE = re.compile(r"\$(\w+(?:\.\w+|\[\d+\])*)")


@dataclass(frozen=True)
class Field:
    """`template` is the whole location of a file, where the field gives only a part: "photos/$file"."""

    name: str
    form: Form
    by_url: bool = False
    text_key: str = "text"
    template: str | None = None

    def columns(self, data: Mapping[str, Any]) -> Row:
        value = look_up(data, self.name)
        if self.template and isinstance(value, str | int | float) and value != "":
            return {self.name: VARIABLE.sub(lambda found: _part(data, found[1]), self.template)}
        if self.form == "embedding":
            from influsub_al.tables.cells import as_vector  # which brings pandas along

            return {self.name: as_vector(_from_json(value))}
        if self.form == "table" and isinstance(cells := _from_json(value), dict | list):
            return dict(_flatten(self.name, cells))
        if self.form == "paragraphs" and isinstance(value, list):
            value = "\n".join(str(part.get(self.text_key, "")) for part in value if isinstance(part, dict))
        return {self.name: str(value) if isinstance(value, dict | list) else value}


def row_of(fields: Iterable[Field], data: Mapping[str, Any]) -> Row:
    """A task's data as the columns that the model sees."""
    return {name: value for field in fields for name, value in field.columns(data).items()}


def digest(row: Row) -> str:
    """Changes when the row does. Stored audits hold these, so the recipe must stay."""
    hashed = hashlib.blake2b(digest_size=8)
    for name, value in sorted(row.items()):
        hashed.update(value.tobytes() if isinstance(value, np.ndarray) else ascii((name, value)).encode())
    return hashed.hexdigest()


def look_up(data: Any, name: str) -> Any:
    """The value at a name such as "user.photos[0]", or None."""
    if name in data:
        return data[name]
    for key in re.findall(r"\w+", name):
        if isinstance(data, list):
            data = data[int(key)] if key.isdecimal() and int(key) < len(data) else None
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def _part(data: Mapping[str, Any], name: str) -> str:
    value = look_up(data, name)
    return "" if value is None else str(value)


def _from_json(value: Any) -> Any:
    """Tasks imported from a CSV file hold their lists and tables as text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{name}.{key}", inner)
    else:
        yield name, value
