"""The slow step from a task to its features: download it, and run the text or image encoder. It is cached."""

import hashlib
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from influsub_al.errors import InputError
from influsub_al.features.columns import Kind, infer_kinds
from influsub_al.features.images import ImageEncoder, open_image
from influsub_al.features.text import TFIDF, TFIDF_CHARACTERS, SentenceEncoder
from influsub_al.label_studio.api import LabelStudioError
from influsub_al.label_studio.config import Config, Field, Row
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.state import State

Fetch = Callable[[str], bytes]
# A row ready for the assembler, or why the task is unusable, or None if the cache does not have it.
Outcome = Row | str | None

DOWNLOADS = 4
IMAGES_PER_BATCH = 8
MAX_COLUMNS = 10_000


class RowEncoder:
    """Replaces each text or image in a row by its vector, or for TF-IDF by its plain text."""

    def __init__(self, config: Config, options: Options, sample: Sequence[Row]) -> None:
        self.fields = {field.name: field for field in config.fields}
        self.kinds = _kinds(config, sample)
        self.widths = {
            name: statistics.mode(len(row[name]) for row in sample if row[name] is not None)
            for name, kind in self.kinds.items()
            if kind == "vector"
        }
        as_words = options.text_encoder == TFIDF or options.pipeline  # a pipeline has its own way with text
        # Label Studio often runs on the same machine, and annotators wait for it.
        self.text = None if as_words else SentenceEncoder(options.text_encoder, half_the_cores=True)
        self.image = ImageEncoder(options.image_encoder)
        self._slow = [
            name
            for name, kind in self.kinds.items()
            if kind == "image" or (kind == "text" and (self.text or _needs_reading(self.fields.get(name))))
        ]

    @property
    def layout(self) -> tuple[dict[str, Kind], dict[str, int]]:
        return self.kinds, self.widths

    @property
    def encoded_kinds(self) -> dict[str, Kind]:
        return {name: "vector" if self._encoder(name) else kind for name, kind in self.kinds.items()}

    def _encoder(self, name: str) -> SentenceEncoder | ImageEncoder | None:
        return {"text": self.text, "image": self.image}.get(self.kinds[name])

    def load(self) -> None:
        for name in self._slow:
            if encoder := self._encoder(name):
                encoder.load()

    def encode(self, rows: Sequence[Row], cache: State | None, fetch: Fetch | None) -> list[Outcome]:
        """Without `fetch`, nothing is computed: only the cache is asked."""
        encoded = [{name: _or_none(row.get(name)) for name in self.kinds} for row in rows]
        failed: dict[int, str | None] = {}
        for name in self._slow:
            keys = {at: self._key(name, row[name]) for at, row in enumerate(encoded) if row[name] is not None}
            found: dict[bytes, bytes | InputError] = dict(cache.cached(list(keys.values())) if cache else {})
            missing = {key: encoded[at][name] for at, key in keys.items() if key not in found}
            if missing and fetch:
                made = dict(zip(missing, self._compute(name, list(missing.values()), fetch), strict=True))
                found |= made
                if cache:
                    cache.cache({key: value for key, value in made.items() if isinstance(value, bytes)})
            is_vector = self._encoder(name) is not None
            for at, key in keys.items():
                if isinstance(value := found.get(key), bytes):
                    encoded[at][name] = _or_none(np.frombuffer(value, "<f4") if is_vector else value.decode())
                else:
                    failed[at] = f"{name}: {value}" if value else None
        return [failed[at] if at in failed else self._flaw(row) or row for at, row in enumerate(encoded)]

    def frame(self, encoded: Sequence[Row]) -> pd.DataFrame:
        columns = {name: pd.Series([row[name] for row in encoded], dtype=object) for name in self.kinds}
        return pd.DataFrame(columns)

    def _key(self, name: str, value: Any) -> bytes:
        encoder, field = self._encoder(name), self.fields.get(name)
        recipe = (encoder and encoder.name, field and field.form, field and field.by_url, value)
        return hashlib.blake2b(ascii(recipe).encode(), digest_size=16).digest()

    def _compute(self, name: str, values: list[Any], fetch: Fetch) -> list[bytes | InputError]:
        def read(value: Any) -> Any:
            try:
                return _read(self.fields.get(name), value, fetch)
            except LabelStudioError:
                raise
            except InputError as error:
                return error

        with ThreadPoolExecutor(DOWNLOADS) as threads:
            contents = list(threads.map(read, values))
        usable = [
            at for at, content in enumerate(contents) if content and not isinstance(content, InputError)
        ]
        results = [content if isinstance(content, InputError) else b"" for content in contents]
        encoder = self._encoder(name)
        step = IMAGES_PER_BATCH if isinstance(encoder, ImageEncoder) else len(values)
        for start in range(0, len(usable), step):
            batch = usable[start : start + step]
            if encoder:
                for at, vector in zip(batch, encoder.encode([contents[at] for at in batch]), strict=True):
                    results[at] = vector.astype("<f4").tobytes()
            else:
                for at in batch:
                    results[at] = contents[at][:TFIDF_CHARACTERS].encode(errors="replace")
        return results

    def _flaw(self, row: Row) -> str | None:
        for name, usual in self.widths.items():
            if row[name] is None:
                return f"{name}: it is not a list of numbers"
            if len(row[name]) != usual:
                return f"{name}: it has {len(row[name])} numbers where the others have {usual}"
        if all(value is None for value in row.values()):
            return f"{', '.join(self.fields)}: empty"
        return None


def _kinds(config: Config, sample: Sequence[Row]) -> dict[str, Kind]:
    declared: dict[str, Kind] = {}
    for field in config.fields:
        if field.form == "embedding" and any(row[field.name] is not None for row in sample):
            declared[field.name] = "vector"
        elif _needs_reading(field):
            declared[field.name] = "image" if field.form == "image" else "text"
    if len(names := {name for row in sample for name in row}) > MAX_COLUMNS:
        raise InputError(
            f"The tasks' tables have {len(names):,} different fields; the limit is {MAX_COLUMNS:,}."
        )
    frame = pd.DataFrame(sample, columns=sorted(names), dtype=object)
    for name in declared:
        frame[name] = None
    return infer_kinds(frame.infer_objects()) | declared


def _needs_reading(field: Field | None) -> bool:
    return field is not None and (field.by_url or field.form in ("html", "image"))


def _or_none(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip() or None
    return None if isinstance(value, np.ndarray) and not value.size else value


def read_file(value: Any, fetch: Fetch) -> bytes:
    """Tasks give URLs. Only the caller of a saved model can give a Path or bytes."""
    if isinstance(value, Path):
        return value.read_bytes()
    return value if isinstance(value, bytes) else fetch(str(value))


def _read(field: Field | None, value: Any, fetch: Fetch) -> Any:
    if field and field.form == "image":
        return open_image(read_file(value, fetch))
    text = read_file(value, fetch).decode("utf-8-sig", "replace") if field and field.by_url else str(value)
    return visible_text(text) if field and field.form == "html" else text.strip()


def visible_text(html: str) -> str:
    parser = _VisibleText()
    parser.feed(html)
    parser.close()
    return " ".join("".join(parser.parts).split())


class _VisibleText(HTMLParser):
    INLINE = ("a", "b", "i", "u", "em", "strong", "span", "mark", "sub", "sup")

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._hidden = tag in ("script", "style")
        self.parts.append("" if tag in self.INLINE else " ")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        self.parts.append("" if tag in self.INLINE else " ")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # as a browser does; the inherited one asserts on "<![x"
