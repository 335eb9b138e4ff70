"""A text file, gzipped or not, whose size is known before it is held in memory."""

import codecs
import gzip
import io
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO, cast

from influsub_al.errors import InputError
from influsub_al.tables.limits import MAX_LINE_CHARACTERS, check_bytes

BYTE_ORDER_MARK = "\ufeff"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


class TextFile:
    def __init__(self, path: Path, encoding: str, errors: str) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError as error:
            raise InputError(f"There is no text encoding named {encoding!r}.") from error
        self.path, self.encoding, self._errors = path, encoding, errors
        self._is_utf8 = codecs.lookup(encoding).name == "utf-8" and errors == "strict"
        self._stored: bytes | None = None
        if is_gzipped(path):
            with self._open() as file:
                while file.read(2**18):
                    check_bytes(file.tell())

    def _open(self) -> IO[bytes]:
        if self._stored is not None:
            return io.BytesIO(self._stored)
        return cast(IO[bytes], gzip.open(self.path)) if is_gzipped(self.path) else self.path.open("rb")

    def _open_text(self) -> IO[str]:
        return io.TextIOWrapper(self._open(), self.encoding, self._errors, newline="")

    def count_lines(self, *, up_to: int) -> int:
        count = 0
        with self._open() as file:
            while count <= up_to and (chunk := file.read(2**20)):
                count += chunk.count(b"\n") or chunk.count(b"\r")
        return count

    def load(self) -> bytes:
        """The text as UTF-8. From now on a change to the file does not show."""
        with self._open() as file:
            self._stored = self._stored or file.read()
        return self._stored if self._is_utf8 else self._stored.decode(self.encoding, self._errors).encode()

    def lines(self) -> Iterator[str]:
        """With their line ends, and without byte-order marks, which joined files have further down too."""
        with self._open_text() as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"Line {number} is past the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                yield line.removeprefix(BYTE_ORDER_MARK)

    def first_character(self) -> str:
        with self._open_text() as file:
            return file.read(4096).lstrip(BYTE_ORDER_MARK).lstrip()[:1]

    @cached_property
    def mark(self) -> str:
        with self._open_text() as file:
            return BYTE_ORDER_MARK * (file.read(1) == BYTE_ORDER_MARK)

    def join(self, records: Iterable[str]) -> bytes:
        """A file like this one that holds these lines. Only a file's last one can lack its line end."""
        first = next(self.lines())
        end = first[len(first.rstrip("\r\n")) :] or "\n"
        text = "".join(record if record.endswith(("\r", "\n")) else record + end for record in records)
        return (self.mark + text).encode(self.encoding)

    def wrong_encoding(self) -> InputError:
        with io.TextIOWrapper(self._open(), self.encoding, "replace") as file:
            try:
                line = next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)
            except UnicodeError:  # UTF-16 with no byte-order mark
                line = 1
        return InputError(
            f"Line {line} is not {self.encoding} text. Name the file's encoding with --encoding, "
            "such as cp1252 or utf-16, or save it as UTF-8."
        )
