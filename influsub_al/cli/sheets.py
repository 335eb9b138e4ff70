"""The commands for labelling in a spreadsheet: next, and export of a file."""

import csv
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from influsub_al.cli.shared import Tolerance, read_precision
from influsub_al.cli.tables import (
    TARGETS,
    File,
    GuessConfidence,
    GuessOption,
    Header,
    Ignore,
    LabelsAre,
    TaskOption,
    TextEncoderOption,
    progress_bars,
)
from influsub_al.errors import InputError

if TYPE_CHECKING:
    from influsub_al.sheets.source import SheetSource

app = typer.Typer()


@app.command("next")
def next_batch(
    file: File,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The classes, with commas between.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column that holds some labels already.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=1, max=100_000, metavar="N", help="Rows in a batch. Default: 50.")
    ] = None,
    guess: GuessOption = None,
    guess_confidence: GuessConfidence = None,
    task: TaskOption = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="P", help="The share of accepted labels that must be right, or none. Default: 0.95."
        ),
    ] = None,
    tolerance: Tolerance = None,
    ignore: Ignore = None,
    text_encoder: TextEncoderOption = None,
    encoding: Annotated[str | None, typer.Option(help="The file's text encoding. Default: utf-8.")] = None,
    header: Header = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The same seed gives the same batches.")] = None,
) -> None:
    """Write the next batch of a file's rows to label in a spreadsheet. Options are remembered."""
    options = {
        "classes": [] if task == LabelsAre.numbers and not classes else _class_names(classes),
        "target": TARGETS.get(task),
        "label": label,
        "guess": guess,
        "guess_confidence": guess_confidence,
        "size": size,
        "tolerance": tolerance,
        "ignore": None if ignore is None else [name for name in ignore if name],
        "text_encoder": text_encoder,
        "encoding": encoding,
        "header": header,
        "seed": seed,
    }
    with _opened(file, options, precision) as source:
        batch = source.next_batch()
        status = source.labeller.status()
    from influsub_al.labelling.prior_facts import describe_priors, describe_unused

    for line in filter(
        None, (status["encoders"]["hint"], *describe_unused(status), *describe_priors(status))
    ):
        typer.echo(line, err=True)
    for line in filter(None, (status["finish"]["voided"], status["finish"]["text"])):
        typer.echo(line)
    if latest := status["trend"]["latest"]:
        style = ".3g" if status["kind"] == "number" else ".0%"
        value, low, high = (format(latest[part], style) for part in ("value", "low", "high"))
        typer.echo(
            f"The model's {status['trend']['metric']} on random picks is {value} (likely {low} to {high})."
        )
    if not batch:
        typer.echo(f"Write the labels with: influsub export {shlex.quote(str(file))} --out labels.csv")
        return
    path, is_new = batch
    if not is_new:
        typer.echo("No label has changed since the last batch was written. Is it saved?")
    typer.echo("Fill in the label column of this file, save it, and run the command again:")
    typer.echo(path)


def export_sheet(
    file: Path,
    out: Path,
    save_model: Path | None = None,
    precision: str | None = None,
    tolerance: float | None = None,
) -> None:
    """Write every row of `file` with its best label. `precision` is as typed; None keeps the stored one."""
    from influsub_al import saved
    from influsub_al.labelling.results import describe_sources
    from influsub_al.sheets.batches import batches_folder
    from influsub_al.tables.writing import RECORD_SUFFIXES, check_destination, write_records

    check_destination(out, file, suffixes=RECORD_SUFFIXES)
    if save_model:
        check_destination(save_model, file, out)
    for path in filter(None, (out, save_model)):
        if batches_folder(file).resolve() in path.resolve().parents:
            raise InputError(f"{path} is among the batches, which hold your labels. Write it elsewhere.")
    with _opened(file, {"tolerance": tolerance}, precision) as source:
        results = source.labeller.results()
        model = source.labeller.learner.own
        if save_model and not model:
            raise InputError("There is no model to save yet: label until at least two answers differ.")
        write_records(source.records(results, typed=out.suffix.lower() not in (".csv", ".tsv")), out)
        typer.echo(f"Wrote {len(results):,} rows to {out}: {describe_sources(results)}.")
        if save_model and model:
            saved.save_model(model, save_model)
            typer.echo(f"Wrote the model to {save_model}.")


def _class_names(classes: str | None) -> list[str] | None:
    from influsub_al.tables.cells import tidy_text

    if classes is None:
        return None
    cells = (name for row in csv.reader(classes.splitlines(), skipinitialspace=True) for name in row)
    return list(dict.fromkeys(tidy_text(name) for name in cells if name.strip()))


@contextmanager
def _opened(file: Path, options: dict[str, Any], precision: str | None) -> Iterator["SheetSource"]:
    from influsub_al.sheets.source import open_sheet

    given = {name: value for name, value in options.items() if value is not None}
    if precision is not None:
        given["precision"] = read_precision(precision)
    with open_sheet(file, given, lambda note: typer.echo(note, err=True)) as source:
        pool = source.labeller.pool
        if pool.unencoded:
            typer.echo(
                f"Encoding {max(len(pool.backlog), len(pool.late)):,} rows. This is done once.", err=True
            )
            with progress_bars() as stage:
                pool.encode_all(stage("Encoding"))
        for note in source.problems():
            typer.echo(note, err=True)
        yield source
