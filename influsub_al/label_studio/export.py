"""Every task with its best label, as a file; and the trained model, for use elsewhere."""

import csv
import io
import json
from collections import Counter
from pathlib import Path
from typing import Any

import joblib
import pyarrow as pa
from pyarrow import parquet

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api, Json
from influsub_al.label_studio.audit import Audit
from influsub_al.label_studio.commands import open_project
from influsub_al.label_studio.model import Guess
from influsub_al.label_studio.project import Project
from influsub_al.label_studio.state import State
from influsub_al.tables.files import replace_file

OWN_COLUMNS = ("id", "label", "confidence", "source")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_destinations(out: Path, model_file: Path | None) -> None:
    """Before the long work."""
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"--out must end in {', '.join(WRITERS)}, which {out.name} does not.")
    if model_file and model_file.resolve() == out.resolve():
        raise InputError("--out and --save-model name the same file.")
    for path in filter(None, (out, model_file)):
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")


def export(api: Api, state: State, control: str | None, out: Path, model_file: Path | None) -> Counter[str]:
    """Returns how many labels came from each source."""
    project = open_project(api, state, control, keep_data=True)
    project.encode_all()
    project.train()
    if model_file and not project.model:
        raise InputError("There is no model to save yet: label until at least two answers differ.")
    records = _records(project)
    replace_file(out, WRITERS[out.suffix.lower()](records))
    if model_file:
        joblib.dump(project.model, pickled := io.BytesIO())
        replace_file(model_file, pickled.getvalue())
    return Counter(record["source"] for record in records)


def _records(project: Project) -> list[Json]:
    mirror, control = project.mirror, project.config.control
    audit = Audit.load(project.state, control)
    # Accepted labels are the frozen model's: the audit says nothing about a later one.
    by_source: dict[str, dict[int, Guess]] = {
        "guess": project.guess([key for key in project.pool.ready if key not in mirror.answers]),
        "accepted": audit.judge(mirror).accepted if audit else {},
        "human": {key: (answer.label, None) for key, answer in mirror.answers.items()},
    }
    best = {key: (*guess, source) for source, guesses in by_source.items() for key, guess in guesses.items()}
    records = []
    for key, task in sorted(mirror.tasks.items()):
        label, confidence, source = best.get(key, (None, None, "none"))
        plain = None if label is None else control.plain(label)
        data = {f"data.{name}" if name in OWN_COLUMNS else name: value for name, value in task.data.items()}
        records.append(dict(zip(OWN_COLUMNS, (key, plain, confidence, source), strict=True)) | data)
    return records


def _columns(records: list[Json]) -> list[str]:
    return list(dict.fromkeys([*OWN_COLUMNS, *(name for record in records for name in record)]))


def _as_text(value: Any) -> str | None:
    text = value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text and text.encode(errors="replace").decode()


def _cell(value: Any) -> str | None:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and (
        value[:1] in FORMULA_STARTS or value.lstrip()[:1] in FORMULA_STARTS
    )
    return _as_text(f"'{value}" if is_formula and not _is_number(value) else value)


def _is_number(text: str) -> bool:
    return text[1:].replace(".", "", 1).isdecimal() and text[0] in "+-"


def _csv(records: list[Json]) -> bytes:
    columns, text = _columns(records), io.StringIO()
    # All quoted: a spreadsheet that splits on semicolons must not find a cell's start inside a text.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(record.get(name)) for name in columns] for record in records)
    return text.getvalue().encode()


def _json_lines(records: list[Json]) -> bytes:
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return lines.encode(errors="backslashreplace")


def _parquet(records: list[Json]) -> bytes:
    columns = {}
    for name in _columns(records):
        values = [record.get(name) for record in records]
        try:
            columns[name] = pa.array(values)
            parquet.write_table(
                pa.table({name: columns[name][:0]}), io.BytesIO()
            )  # an empty dict has no type
        except (pa.ArrowException, OverflowError, UnicodeError):  # tasks may disagree on a field's type
            columns[name] = pa.array([_as_text(value) for value in values], pa.string())
    parquet.write_table(pa.table(columns), output := io.BytesIO())
    return output.getvalue()


WRITERS = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}
