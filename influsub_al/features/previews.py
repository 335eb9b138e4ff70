"""A row in one short line, for people."""

from collections.abc import Mapping
from itertools import islice

from influsub_al.features.fields import Row
from influsub_al.features.layout import Column
from influsub_al.features.markup import visible_text

PREVIEW_CHARACTERS = 200
PREVIEW_COLUMNS = 12


def preview(row: Row, columns: Mapping[str, Column]) -> str:
    parts = []
    for name, value in islice(row.items(), PREVIEW_COLUMNS):
        column = columns[name]
        if column.kind in (None, "image", "vector"):
            continue
        text = str(value)[: 20 * PREVIEW_CHARACTERS]
        if column.by_url:
            text = text.partition("?")[0]  # a signed URL's query is a secret
        elif column.html:
            text = visible_text(text)
        parts.append(text if column.kind == "text" else f"{name.rpartition('.')[2]}: {text}")
    text = " · ".join(parts)
    return text if len(text) <= PREVIEW_CHARACTERS else text[:PREVIEW_CHARACTERS] + "…"
