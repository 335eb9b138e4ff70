"""The commands that work on a labelled file: simulate and subsample."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Annotated

import typer

from influsub_al.cli.shared import Precision, Tolerance, read_precision
from influsub_al.errors import InputError

if TYPE_CHECKING:
    from influsub_al.rows.targets import Target
    from influsub_al.simulation.trial import Stages
    from influsub_al.tables import Examples, Table
    from influsub_al.tables.labels import LabelTarget

app = typer.Typer()

ROUNDS_PER_WORKER = 25  # fewer would not repay the second or two that a process takes to start


class LabelsAre(StrEnum):
    classes = "classes"
    numbers = "numbers"
    sets = "sets"


TARGETS: dict[LabelsAre | None, "LabelTarget"] = {
    LabelsAre.classes: "class",
    LabelsAre.numbers: "number",
    LabelsAre.sets: "set",
}

File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV, JSON, Parquet or .xlsx file.")]
LabelOption = Annotated[str, typer.Option(metavar="COLUMN", help="The column that holds the labels.")]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column not to learn from. May be repeated.")
]
TaskOption = Annotated[LabelsAre | None, typer.Option(help="What the labels are. Default: judged from them.")]
MetricOption = Annotated[
    str | None, typer.Option(help="accuracy, balanced-accuracy or r2. Default: judged from the labels.")
]
EncodingOption = Annotated[str, typer.Option(help="The file's text encoding.")]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row names the columns. Default: it must."),
]
TextEncoderOption = Annotated[
    str | None,
    typer.Option(help="english (the default), multilingual, tfidf (no download) or Hugging Face models."),
]
GuessOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column that holds another model's labels.")
]
GuessConfidence = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column that says how sure that model was.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command()
def simulate(
    file: File,
    label: LabelOption,
    as_json: AsJson = False,
    plot: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf to write. Default: NAME-simulation.png here.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Labels a round. Default: 10, more with many classes.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=6, max=1000, help="Batches to label.")] = 20,
    seeds: Annotated[int, typer.Option(min=3, max=1000, help="Repeats, each with its own split.")] = 10,
    model: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Your own scikit-learn estimator.")
    ] = None,
    precision: Precision = "0.95",
    tolerance: Tolerance = None,
    finish_rows: Annotated[
        int, typer.Option(min=100, metavar="N", help="The most rows on which to count the labels to finish.")
    ] = 2000,
    guess: GuessOption = None,
    guess_confidence: GuessConfidence = None,
    task: TaskOption = None,
    metric: MetricOption = None,
    ignore: Ignore = None,
    text_encoder: TextEncoderOption = None,
    encoding: EncodingOption = "utf-8",
    header: Header = None,
) -> None:
    """Replay labelling on a labelled file, and report the labels saved."""
    from influsub_al.tables.writing import check_destination

    plot = plot or Path(f"{file.name.removesuffix('.gz').rsplit('.', 1)[0]}-simulation.png")
    check_destination(plot, file)
    goal = read_precision(precision)
    table, examples, target = _read(file, label, task, ignore, encoding, header, (guess, guess_confidence))

    # Only now, so that a file is refused without a wait for scikit-learn.
    from joblib import cpu_count

    from influsub_al import simulation
    from influsub_al.features.text_encoder import DEFAULT_TEXT_ENCODER
    from influsub_al.models.own import load_estimator
    from influsub_al.simulation.summary import check_plot_format

    check_plot_format(plot)
    guesses, confidence = (
        table.cells[table.column(name)].iloc[examples.positions] if name else None
        for name in (guess, guess_confidence)
    )
    estimator = load_estimator(model, str(Path.cwd())) if model else None
    with progress_bars() as stages:
        result = simulation.simulate(
            examples.features,
            examples.labels,
            target=target,
            guesses=guesses,
            confidence=confidence,
            model=estimator,
            precision=goal,
            tolerance=tolerance,
            finish_rows=finish_rows,
            batch_size=batch_size,
            rounds=rounds,
            seeds=seeds,
            metric=metric,
            text_encoder=text_encoder or DEFAULT_TEXT_ENCODER,
            n_jobs=max(1, min(cpu_count(), seeds * rounds // ROUNDS_PER_WORKER)),
            stages=stages,
        )
    # Print first: if the plot cannot be written, the figures are not lost.
    typer.echo(json.dumps(result.to_dict(), indent=2) if as_json else result)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a file name in a script that the font lacks
        result.plot(plot, title=file.name)
    typer.echo(f"Wrote {plot}", err=as_json)


@app.command()
def subsample(
    file: File,
    label: LabelOption,
    size: Annotated[int, typer.Option(min=1, metavar="N", help="How many rows to choose.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write them, in the input's format.")],
    as_json: AsJson = False,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same rows.")] = 0,
    task: TaskOption = None,
    metric: MetricOption = None,
    ignore: Ignore = None,
    text_encoder: TextEncoderOption = None,
    encoding: EncodingOption = "utf-8",
    header: Header = None,
) -> None:
    """Write the rows of a labelled file that teach a model the most."""
    from influsub_al.tables.files import check_rows_destination, write_rows

    check_rows_destination(out, file)
    table, examples, target = _read(file, label, task, ignore, encoding, header)

    from influsub_al.features.text_encoder import DEFAULT_TEXT_ENCODER
    from influsub_al.simulation.scoring import TITLES
    from influsub_al.simulation.subsample import scored_subsample

    with progress_bars() as stages:
        result = scored_subsample(
            examples.features,
            examples.labels,
            size,
            target=target,
            metric=metric,
            text_encoder=text_encoder or DEFAULT_TEXT_ENCODER,
            seed=seed,
            stages=stages,
        )
    write_rows(table, examples.positions[result.positions], out)
    rows, random = len(examples.labels), result.random_scores
    if as_json:
        scores = {"chosen": result.score, "random": mean(random), "all": result.full_score}
        about = {"rows": rows, "size": size, "held_out": result.held_out, "metric": result.metric}
        typer.echo(json.dumps(about | {"scores": {k: round(v, 4) for k, v in scores.items()}}, indent=2))
        return
    typer.echo(
        f"Wrote {size:,} of {rows:,} rows to {out}, in the order chosen.\n\n"
        f"The default model's {TITLES[result.metric]} on {result.held_out:,} held-out rows, trained on:\n"
        f"  {'the chosen rows':<26}{result.score:7.3f}\n"
        f"  {'as many random rows':<26}{mean(random):7.3f}  "
        f"({min(random):.3f} to {max(random):.3f} in {len(random)} draws)\n"
        f"  {f'all {rows - result.held_out:,} other rows':<26}{result.full_score:7.3f}"
    )
    if result.score <= mean(random):
        typer.echo("On this file the chosen rows do no better than random ones.")


def _read(
    file: Path,
    label: str,
    task: LabelsAre | None,
    ignore: list[str] | None,
    encoding: str,
    header: bool | None,
    guessed: tuple[str | None, ...] = (),
) -> tuple["Table", "Examples", "Target"]:
    from influsub_al.tables import labelled_examples, read_table

    table = read_table(file, encoding=encoding, ignore=ignore or (), header=header, label=label)
    examples = labelled_examples(table, label, TARGETS.get(task), guessed)
    if examples.target == "set":
        raise InputError(
            f"Column {table.column(label)!r} holds several labels a row, which this command does not take. "
            "Pass --task classes to make each combination a class."
        )
    for note in examples.notes:
        typer.echo(note, err=True)
    if task is None and examples.labels.dtype != object and not (examples.labels % 1).any():
        taken, other = ("classes", "numbers") if examples.target == "class" else ("numbers", "classes")
        if len(set(examples.labels)) > 2:
            typer.echo(f"Taking the labels as {taken}. If they are {other}, pass --task {other}.", err=True)
    return table, examples, examples.target


@contextmanager
def progress_bars() -> Iterator["Stages"]:
    """A bar for each stage that reports progress, on standard error if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def stage(name: str) -> Callable[[int, int], None]:
            for earlier in bars.task_ids:
                bars.update(earlier, visible=False)
            bar = bars.add_task(name, total=None)
            return lambda done, total: bars.update(bar, completed=done, total=total)

        yield stage
