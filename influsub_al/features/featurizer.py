"""The features of the default model, as a scikit-learn transformer."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from influsub_al.errors import InputError
from influsub_al.features.encoding import MemoryCache
from influsub_al.features.image_encoder import DEFAULT_IMAGE_ENCODER
from influsub_al.features.matrix import Features
from influsub_al.features.pool import Pool
from influsub_al.features.text_encoder import DEFAULT_TEXT_ENCODER
from influsub_al.rows.containers import Rows


class Featurizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns texts, a DataFrame or `Path`s of images into a float32 matrix, dense or CSR, with no labels.

    A DataFrame's columns may hold numbers, dates, categories, free text, lists of numbers or `Path`s, with
    gaps. A numeric array or a sparse matrix counts as ready features, and passes through.

    `text_encoder` is "english", "multilingual", "tfidf" (no download) or a Hugging Face model's name.
    `image_encoder` is "dinov2", "siglip", "pixels" (no download) or a Hugging Face vision model's name.
    Several names with commas between them give several views, side by side.
    After `fit`, `columns_` says how each column is read, or why it is left out.
    """

    def __init__(
        self, text_encoder: str = DEFAULT_TEXT_ENCODER, image_encoder: str = DEFAULT_IMAGE_ENCODER
    ) -> None:
        self.text_encoder = text_encoder
        self.image_encoder = image_encoder

    def fit(self, X: Rows, y: Any = None) -> Self:
        self._fit(X, MemoryCache())
        return self

    def fit_transform(self, X: Rows, y: Any = None) -> Features:
        pool = self._fit(X, cache := MemoryCache())
        return self.fitted_.transform(X, cache) if pool.problems else pool.features(pool.keys)

    def transform(self, X: Rows) -> Features:
        check_is_fitted(self)
        return self.fitted_.transform(X)

    def _fit(self, X: Rows, cache: MemoryCache) -> Pool:
        pool = Pool.of(X, self, cache=cache)
        pool.encode_all()
        if not len(pool.ready):
            raise InputError(f"No row is usable. {next(iter(pool.problems.values()), 'There are none')}.")
        pool.assemble()
        self.fitted_ = pool.fitted
        self.columns_ = {name: column.note for name, column in pool.columns.items()}
        return pool
