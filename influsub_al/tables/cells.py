"""Cells of any type as text and as vectors, however the table reached us."""

import json
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# These stand for a missing value among numbers and dates. Among words they are words.
GAPS = (
    r"(?i)^(n/?a|n\.a\.|na[nt]|null|none|nil|missing|unknown|\\n|<na>|"
    r"[-+]?inf(inity)?|[-–—?.]+|#[a-z/0]+[!?]|#n/a)$"
)


SAMPLE_ROWS = 300


def loose_name(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def spell(cell: Any) -> str | None:
    """One spelling for a value, whichever type carried it: 3, 3.0 and "3" are all "3"."""
    if isinstance(cell, str) and cell.isascii():
        return cell
    if isinstance(cell, np.ndarray | np.generic) and cell.dtype.kind not in "mM":
        cell = cell.tolist()
    if isinstance(cell, list | tuple | dict | bool):
        cell = json.dumps(cell, ensure_ascii=False, default=spell, skipkeys=True)
    elif pd.isna(cell) is True:
        return None
    elif isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)
    return str(cell).encode(errors="surrogatepass").decode(errors="replace")  # JSON can hold half a character


def untrimmed_texts(column: pd.Series) -> pa.ChunkedArray | None:
    """The column's own memory, if it is one of text."""
    if not isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype) or column.dtype.kind not in "OU":
        return None
    texts = pa.array(column.array)
    return texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])


def as_texts(column: pd.Series) -> pa.ChunkedArray:
    """Trimmed text, with null for an empty cell."""
    if (texts := untrimmed_texts(column)) is None or texts.type not in (pa.string(), pa.large_string()):
        texts = pa.chunked_array([[spell(cell) for cell in column.tolist()]], pa.large_string())
    return pa.chunked_array(map(_trimmed, texts.chunks), texts.type)


def _trimmed(texts: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(texts)
    if not pc.min(lengths := pc.binary_length(trimmed)).as_py():
        return pc.if_else(pc.equal(lengths, 0), None, trimmed)
    return texts if trimmed.equals(texts) else trimmed  # keep one copy in memory


def holds(texts: pa.ChunkedArray, part: str) -> bool:
    """Whether any cell does. Searching the bytes first is ten times as fast where none does."""
    return any(
        (len(chunk) < 100 or part.encode() in bytes(chunk.buffers()[2] or b""))
        and any(pc.any(pc.match_substring(some, part)).as_py() for some in (chunk[:100], chunk))
        for chunk in texts.chunks
    )


def tidy_text(text: str) -> str:
    return str(tidy(as_texts(pd.Series([text])))[0].as_py())


def tidy(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the differences that nobody meant: of accents' encodings, spaces, and TRUE against True."""
    texts = pa.chunked_array(map(_composed, texts.chunks), texts.type)
    is_flag = pc.is_in(texts, pa.array(["TRUE", "True", "FALSE", "False"]))
    return pc.if_else(is_flag, pc.utf8_lower(texts), texts) if pc.any(is_flag).as_py() else texts


def _composed(texts: pa.Array) -> pa.Array:
    is_odd = pc.invert(pc.string_is_ascii(texts).fill_null(True))
    odd = texts.filter(is_odd).to_pylist()
    composed = [unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in odd]
    return texts if composed == odd else pc.replace_with_mask(texts, is_odd, pa.array(composed, texts.type))


def matches(texts: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    """Gaps aside."""
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def sample_of(column: pd.Series) -> pa.ChunkedArray:
    """Cells from all over the column, without the gaps."""
    for step in (len(column) // SAMPLE_ROWS + 1, 1):
        texts = as_texts(column.iloc[::step])
        if len(texts := texts.filter(is_filled(texts))) >= SAMPLE_ROWS // 10 or step == 1:
            break
    return texts


def is_filled(texts: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Where a cell of a column of numbers or dates claims to hold one."""
    return np.asarray(pc.invert(pc.match_substring_regex(texts, GAPS)).fill_null(False))


def as_vector(cell: Any) -> NDArray[np.float32] | None:
    """A flat, finite, non-empty list of numbers, or its JSON text, as an array. None for anything else."""
    try:
        vector = np.asarray(json.loads(cell) if isinstance(cell, str) and cell[:1] == "[" else cell)
    except (ValueError, RecursionError):
        return None
    if vector.ndim != 1 or not vector.size or vector.dtype.kind not in "iuf":
        return None
    with np.errstate(over="ignore"):
        vector = vector.astype(np.float32, copy=False)
    return vector if np.isfinite(vector).all() else None
