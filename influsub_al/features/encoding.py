"""The slow step from cells to values: read the files, and run the text or image encoder. It is cached."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.features.image_encoder import ImageEncoder
from influsub_al.features.layout import Column, Encoder, views_of
from influsub_al.features.markup import visible_text
from influsub_al.features.text_encoder import TextEncoder
from influsub_al.features.words import TFIDF_CHARACTERS

Fetch = Callable[[list[str]], Sequence[bytes | InputError]]
# For each view, a value for each row: floats, strings ("" for a gap) or vectors (None for a gap).
Values = dict[str, Any]

RECIPE = 2  # part of each cache key: raise it when the same cell and encoder begin to give another vector
FILES_AT_ONCE = 16
DECODERS = 4


class Cache(Protocol):
    def cached(self, keys: list[bytes], /) -> dict[bytes, bytes]: ...

    def cache(self, values: dict[bytes, bytes], /) -> None: ...


class MemoryCache:
    """Spares encoding a repeated text twice. The vectors are views of these bytes, so it costs little."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def cached(self, keys: list[bytes]) -> dict[bytes, bytes]:
        return {key: self._values[key] for key in keys if key in self._values}

    def cache(self, values: dict[bytes, bytes]) -> None:
        self._values.update(values)


@dataclass
class Encoded:
    """What became of some rows. Rows count by position."""

    values: Values = field(default_factory=dict)  # of the slow columns
    problems: dict[int, str] = field(default_factory=dict)
    uncached: set[int] = field(default_factory=set)
    empty: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Encoding:
    columns: Sequence[Column]
    cache: Cache
    fetch: Fetch | None = None
    half_the_cores: bool = False

    def load(self) -> None:
        for column in views_of(self.columns):
            self._load(column)

    def encode(self, cells: pd.DataFrame, *, cached_only: bool = False) -> Encoded:
        encoded = Encoded()
        for column in views_of(self.columns):
            if column.is_slow:
                outcomes = self._outcomes(column, cells[column.name], cached_only)
                encoded.values[column.key] = [_value(column, outcome) for outcome in outcomes]
                for at, outcome in enumerate(outcomes):
                    if outcome is None:
                        encoded.uncached.add(at)
                    elif isinstance(outcome, InputError):
                        encoded.problems[at] = f"{column.name}: {outcome}"
            elif column.kind == "vector":
                cause = f"{column.name}: it is not a list of {column.reading.width:,} numbers"
                encoded.problems |= dict.fromkeys(column.reading.unread(cells[column.name]).tolist(), cause)
        empty = np.setdiff1d(np.arange(len(cells)), [*encoded.uncached, *encoded.problems])
        for column in self.columns:
            slow = encoded.values.get(column.key)
            values = (
                [slow[at] for at in empty] if slow else column.reading.read(cells[column.name].iloc[empty])
            )
            if not len(empty := empty[_are_gaps(values)]):
                break
        encoded.empty = empty.tolist()
        return encoded

    def _outcomes(
        self, column: Column, cells: pd.Series, cached_only: bool
    ) -> list[bytes | InputError | None]:
        """Empty bytes for a gap, and None for what was not computed."""
        sources = [_source(cell) for cell in cells] if column.is_file else column.reading.read(cells)
        recipe = ascii((RECIPE, column.encoder, column.by_url, column.html))
        keys = {source: _key(recipe, source) for source in dict.fromkeys(sources) if source}
        found: dict[bytes, bytes | InputError] = dict(self.cache.cached(list(keys.values())))
        if not cached_only and (missing := [source for source, key in keys.items() if key not in found]):
            self._load(column)
            step = FILES_AT_ONCE if column.is_file else len(missing)
            for start in range(0, len(missing), step):
                some = missing[start : start + step]
                made = dict(zip([keys[source] for source in some], self._compute(column, some), strict=True))
                self.cache.cache({key: value for key, value in made.items() if isinstance(value, bytes)})
                found |= made
        return [found.get(keys[source]) if source else b"" for source in sources]

    def _load(self, column: Column) -> None:
        if column.encoder:
            column.encoder.load(half_the_cores=self.half_the_cores)

    def encode_names(self, encoder: Encoder, names: Sequence[str]) -> NDArray[np.float32]:
        """A vector for each class name, in the encoder's space; empty ones if it has no place for text."""
        keys = {name: _key(ascii((RECIPE, encoder, "name")), name) for name in names}
        found = self.cache.cached(list(keys.values()))
        if missing := [name for name, key in keys.items() if key not in found]:
            vectors = encoder.encode_names(missing, half_the_cores=self.half_the_cores).astype("<f4")
            made = {keys[name]: vector.tobytes() for name, vector in zip(missing, vectors, strict=True)}
            self.cache.cache(made)
            found |= made
        return np.array([np.frombuffer(found[keys[name]], "<f4") for name in names])

    def read_files(self, column: Column, cells: Iterable[Any]) -> list[Any]:
        """For each cell its image or text, or the InputError that says why there is none."""
        sources: list[Any] = [_source(cell) for cell in cells]
        if (urls := [source for source in sources if source and isinstance(source, str)]) and self.fetch:
            fetched = dict(zip(urls, self.fetch(urls), strict=True))
            sources = [fetched.get(source, source) for source in sources]
        with ThreadPoolExecutor(DECODERS) as threads:
            return list(threads.map(lambda source: _content(column, source), sources))

    def _compute(self, column: Column, sources: list[Any]) -> list[bytes | InputError]:
        if column.is_file:
            contents = self.read_files(column, sources)
        else:
            contents = [_content(column, source) for source in sources]
        usable = [content for content in contents if content and not isinstance(content, InputError)]
        results = iter(self._run(column, usable) if usable else [])
        return [one if isinstance(one, InputError) else next(results) if one else b"" for one in contents]

    def _run(self, column: Column, contents: list[Any]) -> list[bytes | InputError]:
        if column.encoder is None:
            return [text[:TFIDF_CHARACTERS].encode(errors="replace") for text in contents]
        try:
            if isinstance(column.encoder, TextEncoder):
                vectors = column.encoder.encode(contents, half_the_cores=self.half_the_cores)
            else:
                vectors = column.encoder.encode(contents)
            np.asarray_chkfinite(vectors)
        except Exception as error:  # one odd item must not stop the rest, so find out which it is
            if len(contents) == 1:
                return [InputError(f"the encoder failed on it ({error})")]
            half = len(contents) // 2
            return self._run(column, contents[:half]) + self._run(column, contents[half:])
        return [vector.astype("<f4").tobytes() for vector in vectors]


def read_values(columns: Sequence[Column], cells: pd.DataFrame, slow: Mapping[str, Any]) -> Values:
    return {
        column.key: slow[column.key] if column.is_slow else column.reading.read(cells[column.name])
        for column in views_of(columns)
    }


def _source(cell: Any) -> Path | bytes | str:
    """Only a caller can give a Path or bytes. A task's string is a URL, and never opens a local file."""
    return cell if isinstance(cell, Path | bytes) else "" if pd.isna(cell) is True else str(cell).strip()


def _key(recipe: str, source: Path | bytes | str) -> bytes:
    named: Any = source
    if isinstance(source, Path):
        with suppress(OSError, ValueError):  # reading it will name the cause
            status = source.stat()
            named = str(source.resolve()), status.st_size, status.st_mtime_ns
    content = b"\0" + source if isinstance(source, bytes) else ascii(named).encode()
    return hashlib.blake2b(recipe.encode() + content, digest_size=16).digest()


def _content(column: Column, source: Any) -> Any:
    if isinstance(source, InputError):
        return source
    if column.is_file and isinstance(source, str):
        return InputError("it is a string; give a file as a pathlib.Path")
    try:
        content: Any = source.read_bytes() if isinstance(source, Path) else source
        if isinstance(column.encoder, ImageEncoder):
            return column.encoder.open(content)
        text = content.decode("utf-8-sig", "replace") if column.by_url else content
        return visible_text(text) if column.html else text.strip()
    except InputError as error:
        return error
    except Exception as error:  # whatever one file raises is that row's problem alone
        return InputError(f"it cannot be read ({error})")


def _value(column: Column, outcome: bytes | InputError | None) -> Any:
    content = outcome if isinstance(outcome, bytes) else b""
    if column.encoder is None:
        return content.decode()
    return np.frombuffer(content, "<f4") if content else None


def _are_gaps(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return np.isnan(values)
    return np.array([value is None or not len(value) for value in values], dtype=bool)
