"""The `influsub` command. Commands import the heavy libraries themselves, so that help is instant."""

import sys
from typing import Annotated

import typer

from influsub_al import __version__
from influsub_al.cli import label_studio, local, sheets, tables
from influsub_al.errors import InputError

# Plain output: Rich is slow to import, and its tracebacks can print local variables such as the token.
app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
app.add_typer(sheets.app)
app.add_typer(local.app)
app.add_typer(label_studio.app)
app.add_typer(tables.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"influsub {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Label less: pick the rows that most influence validation loss."""


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(f"influsub: {error}")
