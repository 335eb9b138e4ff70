"""The demo's command line."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from influsub_al.cli.label_studio import log_to_terminal
from influsub_al.errors import InputError, needs_extra

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
def main(
    data: Annotated[
        Path | None, Option(exists=True, resolve_path=True, help="A file of rows, or a folder of images.")
    ] = None,
    label: Annotated[str | None, Option(help="The column of known labels. Default: label.")] = None,
    classes: Annotated[str, Option(help="The classes, with commas between, if the data has none.")] = "",
    ignore: Annotated[list[str] | None, Option(help="A column to leave out. Can be repeated.")] = None,
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8",
    annotate: Annotated[int, Option(min=0, help="Let a script answer this many tasks.")] = 0,
    exit_after: Annotated[
        bool, Option("--exit", help="After --annotate, compare with random selection and end.")
    ] = False,
    batch_size: Annotated[int, Option(help="Labels between rounds.")] = 10,
    text_encoder: Annotated[str, Option(help="english, multilingual or tfidf.")] = "english",
    image_encoder: Annotated[
        str | None, Option(help="dinov2 or pixels. Default: pixels for the digits, else dinov2.")
    ] = None,
    port: Annotated[int, Option(help="Label Studio's port, if it is free.")] = 8080,
    status_port: Annotated[int, Option(help="The status page's port, if it is free.")] = 9090,
    folder: Annotated[Path | None, Option("--dir", file_okay=False, help="Where the work is kept.")] = None,
) -> None:
    """Start a Label Studio and the backend on this machine, with a project to label."""
    if exit_after and not annotate:
        raise InputError("--exit needs --annotate N.")
    with needs_extra("demo"):
        from demo import datasets, session
        from influsub_al.features.images import ImageEncoder
        from influsub_al.label_studio.options import Options
    options = Options(
        batch_size=batch_size,
        text_encoder=text_encoder,
        image_encoder=image_encoder or ("dinov2" if data else "pixels"),
    )
    names = [name.strip() for name in classes.split(",") if name.strip()]
    if data is None:
        dataset = datasets.digits()
    elif data.is_dir():
        dataset = datasets.from_folder(data, names)
        ImageEncoder(options.image_encoder).load()  # a missing extra is better heard of before the long start
    else:
        dataset = datasets.from_file(data, label, names, encoding, ignore or [])
    log_to_terminal()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        session.run(dataset, options, session.Plan(data, folder, port, status_port, annotate, exit_after))


if __name__ == "__main__":
    try:
        app()
    except InputError as error:
        sys.exit(f"demo: {error}")
