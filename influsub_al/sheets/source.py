"""A file and its batches as the source of a `Labeller`."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from influsub_al.errors import InputError
from influsub_al.features import Featurizer
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.finishing.terms import goal_of
from influsub_al.labelling.kinds import Label
from influsub_al.labelling.labeller import Labeller
from influsub_al.labelling.results import as_records
from influsub_al.labelling.state import State
from influsub_al.sheets.batches import (
    KEY,
    LABEL,
    OWN_COLUMNS,
    SUGGESTION,
    BatchFile,
    batches_folder,
    read_batches,
    write_batch,
)
from influsub_al.sheets.input_file import InputFile
from influsub_al.sheets.settings import Settings
from influsub_al.sheets.typed_labels import NONE_APPLY, SKIPPED
from influsub_al.tables.files import reading_file
from influsub_al.tables.grid import counted

RESULT_COLUMNS = ("label", "confidence", "source")


class SheetSource:
    def __init__(self, rows: InputFile, answers: Mapping[int, Answer], state: State) -> None:
        self.rows, self.folder, settings = rows, batches_folder(rows.table.path), rows.settings
        # The labeller's keys outlive a re-sort of the input, and a new row never takes an old one's.
        known = state.get("row keys", [])
        numbers = {key: number for number, key in enumerate(dict.fromkeys([*known, *rows.keys]))}
        if len(numbers) > len(known):
            state.put("row keys", list(numbers))
        self._keys = [numbers[key] for key in rows.keys]
        featurizer = Featurizer(settings.text_encoder)
        pool = Pool.of(
            rows.features, featurizer, keys=self._keys, cache=state, may_be_blank=bool(rows.guesses)
        )
        self.labeller = Labeller.over(
            pool,
            rows.kind,
            state=state,
            precision=settings.precision,
            tolerance=settings.tolerance,
            random_state=settings.seed,
        )
        self.labeller.record({self._keys[position]: answers[position] for position in sorted(answers)})
        self.labeller.advise({self._keys[position]: one for position, one in rows.guesses.items()})

    def problems(self) -> list[str]:
        """The rows that the model cannot read, by cause."""
        causes, rows = self.labeller.pool.problems, defaultdict(list)
        for position, key in enumerate(self._keys):
            if key in causes:
                rows[causes[key]].append(position)
        return [
            f"The model cannot read {counted(len(some), 'row')}, first on "
            f"{self.rows.table.parsed.place(some[0]).lower()}: {cause}."
            for cause, some in rows.items()
        ]

    def next_batch(self) -> tuple[Path, bool] | None:
        """The batch to fill in, and whether it is new. None once the file is finished."""
        labeller, state = self.labeller, self.labeller.state
        facts = (self.rows.settings, sorted(self._keys), sorted(labeller.answers.all.items()))
        digest, last = hashlib.sha256(ascii(facts).encode()).hexdigest(), state.get("last batch", {})
        if last.get("digest") == digest and (self.folder / last["name"]).exists():
            return self.folder / last["name"], False
        if not (count := len(labeller.next(self.rows.settings.size))):
            return None
        picks, position = labeller.picks[:count], {key: at for at, key in enumerate(self._keys)}
        positions = [position[pick.key] for pick in picks]
        # A guess reaches the batch only as a suggestion, which a random pick does not have.
        records = [
            {
                KEY: self.rows.keys[at],
                **fields,
                LABEL: None,
                SUGGESTION: pick.suggestion and self._typed(pick.suggestion[0]),
            }
            for pick, at, fields in zip(
                picks,
                positions,
                self.rows.fields(positions, OWN_COLUMNS, self.rows.guess_columns),
                strict=True,
            )
        ]
        path = write_batch(self.folder, self.rows.table, records, labeller.kind)
        state.put("last batch", {"name": path.name, "digest": digest})
        return path, True

    def _typed(self, label: Label) -> Any:
        """As a person would type it, so that a suggestion can be copied into the label column."""
        if isinstance(label, tuple):
            return "|".join(map(str, label)) or (
                "[]" if NONE_APPLY in self.labeller.kind.classes else NONE_APPLY
            )
        has_commas = any(measure.marks == "," for measure in self.rows.table.measured.values())
        return str(label).replace(".", ",") if has_commas else label

    def records(self, results: pd.DataFrame, *, typed: bool) -> list[dict[str, Any]]:
        """Every row in the input's order, with its best label. With `typed`, a plain number is no text."""
        best, table = as_records(results), self.rows.table
        records = self.rows.fields(range(len(self._keys)), RESULT_COLUMNS)
        for name, measure in table.measured.items() if typed else ():
            if measure.note == "numbers" and name in records[0]:
                for record, number in zip(records, table.frame[name].tolist(), strict=True):
                    record[name] = number
        return [record | best[key] for record, key in zip(records, self._keys, strict=True)]


@contextmanager
def open_sheet(file: Path, options: Mapping[str, Any], tell: Callable[[str], None]) -> Iterator[SheetSource]:
    """`options` replace the stored settings, once they have proved usable."""
    folder = batches_folder(file)
    rows = InputFile(file, replace(Settings.load(folder), **options))
    goal_of(rows.kind, rows.settings.precision, rows.settings.tolerance)
    answers = _all_answers(rows, folder, notes := list(rows.notes))
    for note in notes:
        tell(note)
    with closing(State(folder / ".state")) as state:
        try:
            lock = FileLock(folder / ".state" / "lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another influsub command is at work on {file}. Wait for it.") from error
        with lock:
            source = SheetSource(rows, answers, state)
            rows.settings.save(folder)
            yield source


def _all_answers(rows: InputFile, folder: Path, notes: list[str]) -> dict[int, Answer]:
    """The batches' answers and the input's, by position."""
    answers: dict[int, Answer] = {}
    origins: dict[int, tuple[BatchFile, int]] = {}
    for batch in read_batches(folder, notes):
        with reading_file(batch.path):
            typed = rows.typed_labels.read(batch.columns[LABEL], LABEL, batch.parsed)
        lost = []
        for row, (position, answer) in enumerate(zip(rows.positions_of(batch), typed, strict=True)):
            if answer and position is None:
                lost.append(row)
            elif answer and position is not None and answers.get(position, SKIPPED) == SKIPPED:
                answers[position], origins[position] = answer, (batch, row)
            elif answer and position is not None and answer not in (SKIPPED, answers[position]):
                first, first_row = origins[position]
                raise InputError(
                    f"{first.parsed.place(first_row)} of {first.path} and "
                    f"{batch.parsed.place(row).lower()} of {batch.path} give one row two different labels. "
                    "Correct or empty one of them."
                )
        if lost:
            notes.append(
                f"Left out {counted(len(lost), 'label')} of {batch.path}, first on "
                f"{batch.parsed.place(lost[0]).lower()}: the input no longer has those rows as they were."
            )
    answers = {at: answer for at, answer in answers.items() if answer != SKIPPED or at not in rows.answers}
    if overruled := sum(rows.answers.get(at, answer) != answer for at, answer in answers.items()):
        notes.append(f"Took a batch's label over the input's for {counted(overruled, 'row')}.")
    notes += rows.typed_labels.notes
    return rows.answers | answers
