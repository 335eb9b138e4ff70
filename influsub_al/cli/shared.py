"""Options that several commands share."""

import logging
from typing import Annotated

from typer import Option

from influsub_al.errors import InputError

Precision = Annotated[
    str,
    Option(
        metavar="P", help="The share of accepted labels that must be right, or none to only train a model."
    ),
]
Tolerance = Annotated[
    float | None,
    Option(metavar="T", help="How far off a number may be and still be right. Numbers need it to finish."),
]


def read_precision(text: str) -> float | None:
    try:
        return None if text.strip().lower() == "none" else float(text)
    except ValueError:
        raise InputError(f"--precision must be a share such as 0.95, or none, not {text!r}.") from None


def log_to_terminal() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("influsub").setLevel(logging.INFO)
