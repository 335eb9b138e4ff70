"""JSON: one object a line, an array of objects, or Label Studio's export of tasks."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from influsub_al.errors import InputError
from influsub_al.tables.cells import loose_name
from influsub_al.tables.grid import Parsed, counted
from influsub_al.tables.limits import MAX_CELLS, check_shape
from influsub_al.tables.text_file import TextFile


def parse_json(file: TextFile) -> Parsed:
    if file.first_character() == "[":
        rows = _loads(file.load().decode("utf-8-sig"), 1)

        def place(row: int) -> str:
            return f"Item {row + 1}"

        def excerpt(positions: Sequence[int]) -> bytes:
            items = ",\n".join(json.dumps(rows[row], ensure_ascii=False) for row in positions)
            return f"[\n{items}\n]\n".encode(file.encoding, "backslashreplace")
    else:
        for first in islice(_filled_lines(file), 1):
            width = len(_flat(row)) if isinstance(row := _loads(*first), dict) else 0
            check_shape(file.count_lines(up_to=MAX_CELLS // (width or 1)), width)
        file.load()
        lines = list(_filled_lines(file))
        rows = [_loads(*line) for line in lines]

        def place(row: int) -> str:
            return f"Line {lines[row][1]}"

        def excerpt(positions: Sequence[int]) -> bytes:
            return file.join(lines[row][0] for row in positions)

    if not rows:
        raise InputError("It is empty.")
    for at, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(f"{place(at)} is not a JSON object. Each row must be one.")
    parsed, records = Parsed([], [], excerpt, place), rows
    if all(isinstance(row.get("data"), dict) for row in rows) and any("annotations" in row for row in rows):
        parsed, records = _annotated(parsed, rows)
    records = [_flat(record) for record in records]
    names = list(dict.fromkeys(name for record in records for name in record))
    check_shape(len(records), len(names))
    _refuse_respelled_keys(records, names)
    columns = [pd.Series([record.get(name) for record in records], dtype=object) for name in names]
    return replace(parsed, names=names, columns=columns)


def _filled_lines(file: TextFile) -> Iterable[tuple[str, int]]:
    return ((line, number) for number, line in enumerate(file.lines(), 1) if not line.isspace() and line)


def _loads(text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"Line {line} is not JSON ({getattr(error, 'msg', error)}). "
            "The file must hold one object a line, or one array of objects."
        ) from error


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested object's fields become columns, but for Label Studio's spelling of a set of labels."""
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        is_nested = isinstance(value, dict) and list(value) != ["choices"]
        fields = _flat(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
        for name in (name for name in fields if name in flat):
            raise InputError(f"Two fields of one row would both be the column {name[:40]!r}. Rename one.")
        flat |= fields
    return flat


def _refuse_respelled_keys(records: list[dict[str, Any]], keys: list[str]) -> None:
    """Two spellings that never share a row are one field, which would be read as two half-empty columns."""
    first_spelling: dict[str, str] = {}
    for key in keys:
        first = first_spelling.setdefault(loose_name(key), key)
        if first != key and not any(first in record and key in record for record in records):
            raise InputError(f"Some rows have the key {first!r} and others {key!r}. Use one spelling.")


def _annotated(parsed: Parsed, tasks: list[dict[str, Any]]) -> tuple[Parsed, list[dict[str, Any]]]:
    """Each task's data, and a column for each question: the ground truth, or else the commonest answer."""
    given = []
    for at, task in enumerate(tasks):
        try:
            done = [one for one in task.get("annotations") or [] if not one.get("was_cancelled")]
            given.append([_answers(one) for one in [one for one in done if one.get("ground_truth")] or done])
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{parsed.place(at)} has annotations unlike Label Studio's ({error!r})."
            ) from error
    names = list(dict.fromkeys(name for task in given for answers in task for name in answers))
    taken = {*map(loose_name, names)}
    records = [
        {f"data.{key}" if loose_name(key) in taken else key: value for key, value in task["data"].items()}
        for task in tasks
    ]
    notes = [
        f"Read a Label Studio export, whose annotations are in {', '.join(map(repr, names)) or 'no task'}."
    ]
    for name in names:
        # Where several may be ticked, an annotation with none ticked says that none apply.
        lists = [answers[name] for task in given for answers in task if name in answers]
        takes_several = any(len(one) > 1 or dict in map(type, one) for one in lists)
        outvoted = tied = 0
        for record, people in zip(records, given, strict=True):
            votes = Counter(json.dumps(one.get(name, [])) for one in people if takes_several or name in one)
            ranked = votes.most_common(2)
            is_tied = len(ranked) == 2 and ranked[0][1] == ranked[1][1]
            answer = json.loads(ranked[0][0]) if ranked and not is_tied else None
            record[name] = answer if takes_several else answer[0] if answer else None
            tied, outvoted = tied + is_tied, outvoted + (len(ranked) == 2 and not is_tied)
        if tied or outvoted:
            notes.append(
                f"Annotators disagree on {name!r}: took the commonest answer for "
                f"{counted(outvoted, 'task')}, and no label for {counted(tied, 'tie')}."
            )
    return replace(parsed, notes=notes, answers=names), records


def _answers(annotation: dict[str, Any]) -> dict[str, list[Any]]:
    answers: dict[str, list[Any]] = {}
    for result in annotation.get("result") or []:
        if "from_name" in result:  # a relation has none
            whole = result["value"]
            value = next(iter(whole.values())) if len(whole) == 1 else whole  # a span or a box has more
            if list(whole) == ["taxonomy"]:
                value = [" > ".join(path) for path in value]
            answers.setdefault(result["from_name"], []).extend(value if isinstance(value, list) else [value])
    return {name: sorted(values, key=str) for name, values in answers.items()}
