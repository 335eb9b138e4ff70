"""What each column of a pool holds, and which encoder it goes through."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from influsub_al.features.blocks import COMMON
from influsub_al.features.fields import Field
from influsub_al.features.image_encoder import ImageEncoder
from influsub_al.features.text_encoder import TextEncoder
from influsub_al.tables.readings import Reading, infer_readings

TEXT = Reading("text", "text", lenient=True)

Encoder: TypeAlias = TextEncoder | ImageEncoder


@dataclass(frozen=True)
class Column:
    name: str
    reading: Reading
    encoder: Encoder | None = None
    by_url: bool = False  # a text's cell says where the text is
    html: bool = False
    has_gaps: bool = True
    unread: int = 0  # cells that were not understood, and count as empty
    further: tuple[Encoder, ...] = ()  # each gives another view of the same cells
    view: int = 0  # which of them this is, in `views`

    @property
    def views(self) -> list["Column"]:
        """The column once for each of its encoders."""
        others = [replace(self, encoder=one, further=(), view=at) for at, one in enumerate(self.further, 1)]
        return [replace(self, further=()), *others]

    @property
    def key(self) -> str:
        """Under which a view's values are kept."""
        return f"{self.name}\0{self.view}" if self.view else self.name

    @property
    def kind(self) -> str | None:
        """None for a column that is left out."""
        return "image" if isinstance(self.encoder, ImageEncoder) else self.reading.kind

    @property
    def note(self) -> str:
        if not self.unread or self.kind == "vector":  # an odd vector makes its row a problem
            return self.reading.note
        return f"{self.reading.note}; {self.unread:,} cell(s) not understood, taken as empty"

    @property
    def is_file(self) -> bool:
        return self.by_url or self.kind == "image"

    @property
    def is_slow(self) -> bool:
        """Whether its cells need work that is worth a cache."""
        return self.encoder is not None or self.by_url or self.html

    @property
    def recipe(self) -> tuple[Any, ...]:
        """Columns of one recipe turn the same cell into the same value."""
        return (
            self.name,
            replace(self.reading, note=""),
            self.encoder,
            self.by_url,
            self.html,
        )


def views_of(columns: Sequence[Column]) -> list[Column]:
    return [view for column in columns for view in column.views]


def infer_columns(
    cells: pd.DataFrame, fields: Sequence[Field], texts: Sequence[TextEncoder], images: Sequence[ImageEncoder]
) -> list[Column]:
    """Every column, in an order that depends neither on the frame's nor on a table field's name."""
    declared = {field.name: field for field in fields}
    bare = _bare_names(list(cells.columns), fields)
    counts, text, image = cells.count(), next(iter(texts), None), images[0]
    further: dict[Encoder | None, tuple[Encoder, ...]] = {text: tuple(texts[1:]), image: tuple(images[1:])}
    columns: dict[str, Column] = {}
    for name, column in cells.items():
        field = declared.get(name, Field(name, "value"))
        if not counts[name]:
            columns[name] = Column(name, Reading(None, "empty"))
        elif field.form == "image" or _holds_files(column):
            columns[name] = Column(name, Reading(None, "images"), image)
        elif field.by_url or field.form == "html":
            columns[name] = Column(name, TEXT, text, field.by_url, field.form == "html")
        elif counts[name] < min(COMMON, counts.max() / COMMON):  # even its name may be private
            columns[name] = Column(name, Reading(None, f"fewer than {COMMON} rows have it"))
    # Those that are settled stay as blanks, since a column that stands alone is read differently.
    unsettled = {bare[name]: None if name in columns else cells[name] for name in cells if counts[name]}
    readings = infer_readings(pd.DataFrame(unsettled, index=cells.index).infer_objects())
    for name in cells.columns.difference(list(columns)):
        reading = readings[bare[name]]
        encoder = text if reading.kind == "text" else None
        columns[name] = Column(name, reading, encoder, unread=len(reading.unread(cells[name])))
    return [
        replace(one, has_gaps=bool(counts[one.name] < len(cells)), further=further.get(one.encoder, ()))
        for one in sorted(columns.values(), key=lambda one: bare[one.name])
    ]


def _holds_files(column: pd.Series) -> bool:
    return bool(column.dtype == object) and isinstance(column.dropna().iloc[0], Path | bytes)


def _bare_names(names: list[str], fields: Sequence[Field]) -> dict[str, str]:
    """A task's "fields.age" is a file's "age"."""
    bare = {name: name for name in names}
    for field in fields:
        if field.form == "table":
            prefix = f"{field.name}."
            bare |= {name: name.removeprefix(prefix) for name in names if name.startswith(prefix)}
    counts = Counter(bare.values())
    return {name: short if counts[short] == 1 else name for name, short in bare.items()}
