"""TF-IDF of words and word pairs, beside pieces of words, which survive inflection and typing errors."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from influsub_al.features.blocks import COMMON, Vocabulary

Unit = Literal["words", "pieces"]

TFIDF_CHARACTERS = 20_000
MAX_TERMS = 10_000
RARE_BUCKETS = 4_096
RARE_WEIGHT = 0.6  # most rare terms never come again, and only make a text look far from all others
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"


@dataclass(frozen=True, eq=False)
class Words:
    column: str
    unit: Unit
    vocabulary: Vocabulary
    idf: NDArray[np.float32]

    @classmethod
    def fit(cls, column: str, unit: Unit, texts: Sequence[str]) -> Self:
        rows_with = Counter(chain.from_iterable(map(set, map(_analyzer(unit), texts))))
        vocabulary = Vocabulary.of(rows_with, MAX_TERMS, RARE_BUCKETS)
        # In steps, or the counts would give away the words of a last unlabelled row.
        counts = [rows_with[term] // COMMON * COMMON + COMMON // 2 for term in vocabulary.places]
        idf = 1 + np.log((len(texts) + COMMON) / (1 + np.array(counts + [COMMON // 2] * vocabulary.buckets)))
        idf[len(counts) :] *= RARE_WEIGHT
        return cls(column, unit, vocabulary, idf.astype(np.float32))

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        counts = self.vocabulary.count(map(_analyzer(self.unit), texts))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return normalize(counts, copy=False) * np.float32(0.5**0.5) if counts.nnz else counts


@cache
def _analyzer(unit: Unit) -> Callable[[str], list[str]]:
    # Where a script has no spaces, each character counts as a word. So do signs and emoji.
    words = {"token_pattern": rf"[^\W{UNSPACED_SCRIPTS}]+|\S", "ngram_range": (1, 2)}
    options = words if unit == "words" else {"analyzer": "char_wb", "ngram_range": (4, 4)}
    vectorizer = CountVectorizer(preprocessor=lambda text: text[:TFIDF_CHARACTERS].lower(), **options)
    analyzer: Callable[[str], list[str]] = vectorizer.build_analyzer()
    return analyzer
