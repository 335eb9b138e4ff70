"""Errors that the command line shows as a message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user gave is unusable. The message names the cause."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports of optional packages, so that a missing one names the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{error.name} is not installed. In the influsub-al checkout, run: pip install ".[{extra}]"'
        ) from error
