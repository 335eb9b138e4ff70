"""`influsub label`: a Label Studio on this machine, with the user's file or images in it."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from influsub_al.cli.shared import Precision, Tolerance, log_to_terminal, read_precision
from influsub_al.cli.tables import TARGETS, Header, Ignore, TaskOption
from influsub_al.errors import InputError, needs_extra

if TYPE_CHECKING:
    from influsub_al.local.dataset import Dataset

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
def label(
    context: typer.Context,
    data: Annotated[
        Path | None,
        Argument(metavar="FILE|FOLDER", exists=True, resolve_path=True, help="Rows, or a folder of images."),
    ] = None,
    classes: Annotated[str, Option(metavar="A,B", help="The classes, beside those that the data has.")] = "",
    column: Annotated[
        str | None, Option("--label", metavar="COLUMN", help="The column of labels. Default: label.")
    ] = None,
    task: TaskOption = None,
    precision: Precision = "0.95",
    tolerance: Tolerance = None,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write the labels so far, and end.")] = None,
    save_model: Annotated[Path | None, Option(metavar="FILE", help="With --export, save the model.")] = None,
    ignore: Ignore = None,
    encoding: Annotated[str | None, Option(help="The file's text encoding. Default: utf-8.")] = None,
    header: Header = None,
    hide_labels: Annotated[
        bool, Option("--hide-labels", help="Do not count the data's own labels as answers.")
    ] = False,
    annotate: Annotated[
        int, Option(min=0, metavar="N", help="Hide the data's labels, and let a script give N of them.")
    ] = 0,
    exit_after: Annotated[
        bool, Option("--exit", help="After --annotate, compare with random picks and end.")
    ] = False,
    batch_size: Annotated[int, Option(help="Labels between rounds.")] = 10,
    text_encoder: Annotated[str, Option(help="english, multilingual or tfidf (no download).")] = "english",
    image_encoder: Annotated[str | None, Option(help="dinov2 (the default) or pixels (no download).")] = None,
    port: Annotated[int, Option(help="Label Studio's port, if it is free.")] = 8080,
    status_port: Annotated[int, Option(help="The status page's port, if it is free.")] = 9090,
    folder: Annotated[Path | None, Option("--dir", file_okay=False, help="Where the work is kept.")] = None,
) -> None:
    """Label a file or a folder of images in a Label Studio on this machine."""
    # The demo passes a function that makes its digits as the context's object.
    if data is None and context.obj is None:
        raise InputError("Name the file, or the folder of images, to label.")
    if exit_after and not annotate:
        raise InputError("--exit needs --annotate N.")
    if save_model and not export:
        raise InputError("--save-model needs --export FILE.")
    with needs_extra("demo"):
        from influsub_al.features.image_encoder import DEFAULT_IMAGE_ENCODER, PIXELS, image_encoders
        from influsub_al.local import joining
        from influsub_al.local.session import Session
        from influsub_al.local.work_folder import WorkFolder
        from influsub_al.server.options import Options
    options = Options(
        batch_size=batch_size,
        text_encoder=text_encoder,
        image_encoder=image_encoder or (DEFAULT_IMAGE_ENCODER if data else PIXELS),
        precision=None
        if exit_after
        else read_precision(precision),  # a check's draws would blur the comparison
        tolerance=tolerance,
    )
    names = list(dict.fromkeys(name.strip() for name in classes.split(",") if name.strip()))
    given = {"classes": names, "label": column, "ignore": ignore, "header": header, "encoding": encoding}
    work = WorkFolder(data, folder)
    reading = work.reading_with(given | {"target": TARGETS.get(task)})
    dataset = _read(data, reading) if data else context.obj()
    _stop_on_signals()
    if export:
        joining.export(dataset, work, export, save_model, typer.echo)
        return
    for note in dataset.notes:
        typer.echo(note)
    if dataset.image_folder:
        image_encoders(options.image_encoder)[0].load()  # a missing extra is better heard of before the wait
    log_to_terminal()
    with suppress(KeyboardInterrupt):
        Session(
            dataset=dataset,
            folder=work,
            options=options,
            say=typer.echo,
            reading={"target": dataset.target} | reading,
            port=port,
            status_port=status_port,
            hide_labels=hide_labels,
            scripted=annotate,
            exit_after=exit_after,
        ).run()


def export_work(data: Path, out: Path, save_model: Path | None = None) -> None:
    """For `influsub export FILE`, when the work on it was done with `influsub label`."""
    with needs_extra("demo"):
        from influsub_al.local import joining
        from influsub_al.local.work_folder import WorkFolder
    work = WorkFolder(data := data.resolve())
    _stop_on_signals()
    joining.export(_read(data, work.reading_with({})), work, out, save_model, typer.echo)


def _read(data: Path, reading: dict[str, Any]) -> "Dataset":
    from influsub_al.local.dataset import from_file, from_folder

    return from_folder(data, reading.get("classes", ())) if data.is_dir() else from_file(data, **reading)


def _stop_on_signals() -> None:
    """As on Ctrl-C, so that Label Studio is stopped too."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
