"""What the demo labels: scikit-learn's digits, a file of texts or table rows, or a folder of images."""

import base64
import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

from influsub_al.errors import InputError
from influsub_al.features.columns import as_text, infer_kinds
from influsub_al.label_studio.labels import Label
from influsub_al.tables import labelled_examples, read_table
from influsub_al.tables.table import Table, loose_name

KEY = "row_key"  # in each task's data, but not in the config, so the model never sees it
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp"}
NEEDS_CLASSES = "Name the classes with --classes, as in --classes yes,no"


@dataclass(frozen=True)
class Dataset:
    title: str
    config: str
    tasks: list[dict[str, Any]]
    known: dict[str, Label]  # by each task's KEY, for the scripted annotator
    image_folder: Path | None = None


def labelling_config(inputs: Sequence[Element], classes: Sequence[str] | None) -> str:
    view = Element("View")
    view.extend(inputs)
    shared = {"name": "label", "toName": inputs[-1].attrib["name"]}
    if classes is None:
        SubElement(view, "Number", shared)
    else:
        choices = SubElement(view, "Choices", shared, choice="single", showInline="true")
        for name in classes:
            digit_key = {"hotkey": name} if all(re.fullmatch(r"\d", other) for other in classes) else {}
            SubElement(choices, "Choice", digit_key, value=name)
    indent(view)
    return tostring(view, encoding="unicode")


def digits() -> Dataset:
    """Handwritten digits by E. Alpaydin and C. Kaynak (UCI, CC BY 4.0), which come with scikit-learn."""
    source = load_digits()
    tasks = [{"image": _legible(pixels), KEY: str(row)} for row, pixels in enumerate(source.images)]
    image = Element("Image", name="image", value="$image", width="256px", maxWidth="256px")
    known: dict[str, Label] = {str(row): (str(digit),) for row, digit in enumerate(source.target)}
    return Dataset("Handwritten digits", labelling_config([image], list("0123456789")), tasks, known)


def _legible(pixels: Any) -> str:
    """Eight by eight pixels read far better smoothed, dark on white, with a margin."""
    ink = Image.fromarray(np.pad(255 - pixels * 255 / 16, 1, constant_values=255).astype(np.uint8))
    ink.resize((60, 60), Image.Resampling.BICUBIC).save(png := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def from_folder(folder: Path, classes: list[str]) -> Dataset:
    """Subfolders name the classes and give the known labels, unless `classes` are others."""
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES]
    names = sorted(name for name in found if not any(part.startswith(".") for part in name.parts))
    if not names:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    classes = classes or sorted({name.parts[0] for name in names if len(name.parts) > 1})
    if len(classes) < 2:
        raise InputError(f"{NEEDS_CLASSES}, or sort some of the images into a subfolder for each class.")
    tasks = [
        {"image": f"/data/local-files/?d={quote(f'{folder.name}/{name.as_posix()}')}", KEY: name.as_posix()}
        for name in names
    ]
    known: dict[str, Label] = {name.as_posix(): name.parts[:1] for name in names if name.parts[0] in classes}
    image = Element("Image", name="image", value="$image", maxWidth="640px")
    return Dataset(folder.name, labelling_config([image], classes), tasks, known, folder)


def from_file(path: Path, label: str | None, classes: list[str], encoding: str, ignore: list[str]) -> Dataset:
    table = read_table(path, encoding=encoding, ignore=ignore)
    label = label or next((name for name in table.frame if loose_name(name) == "label"), None)
    if not label and not classes:
        raise InputError(f"{path.name} has no column called label. Name it with --label. Or: {NEEDS_CLASSES}")
    frame = table.frame.drop(columns=table.column(label)) if label else table.frame
    labels = _known_labels(table, label, classes) if label else {}
    inputs, tasks = _as_tasks(frame)
    copies = Counter[str]()
    for task in tasks:  # a key from the content survives rows being added to the file or reordered
        digest = hashlib.sha256(json.dumps(task, sort_keys=True).encode()).hexdigest()[:16]
        copies[digest] += 1
        task[KEY] = f"{digest}-{copies[digest]}"
    seen = sorted({one[0] for one in labels.values() if isinstance(one, tuple)})
    options = list(dict.fromkeys([*classes, *seen])) or None
    known = {tasks[row][KEY]: one for row, one in labels.items()}
    return Dataset(path.name, labelling_config(inputs, options), tasks, known)


def _known_labels(table: Table, label: str, classes: list[str]) -> dict[int, Label]:
    if classes and table.frame[table.column(label)].nunique() < 2:
        return {}
    examples = labelled_examples(table, label, "class" if classes else None)
    return {
        row: float(value) if examples.target == "number" else (str(value),)
        for row, value in zip(examples.positions.tolist(), examples.labels.tolist(), strict=True)
    }


def _as_tasks(frame: pd.DataFrame) -> tuple[list[Element], list[dict[str, Any]]]:
    """A Text tag for each column of free text, and one Table for the others."""
    kinds = infer_kinds(frame)
    if not kinds:
        raise InputError("The file has no column to learn from, apart from the label.")
    texts = [name for name in frame if kinds.get(name) == "text"]
    inputs: list[Element] = []
    columns: dict[str, Any] = {}
    for at, name in enumerate(texts, start=1):
        usable = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in ("label", "fields", KEY)
        key = name if usable else f"text__{at}"
        columns[key] = as_text(frame[name])
        inputs.append(Element("Text", name=key, value=f"${key}"))
    if not (rest := frame.drop(columns=texts)).columns.empty:
        columns["fields"] = json.loads(rest.to_json(orient="records", date_format="iso", double_precision=15))
        inputs.append(Element("Table", name="fields", value="$fields"))
    return inputs, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
