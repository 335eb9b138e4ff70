"""The rows of one project under integer keys, with their features as far as they are encoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from influsub_al.errors import InputError
from influsub_al.estimators.unwrap import Estimator
from influsub_al.features.blocks import Vectors
from influsub_al.features.encoding import Cache, Encoded, Encoding, Fetch, MemoryCache, Values, read_values
from influsub_al.features.fields import Field, Row, digest
from influsub_al.features.fitted import Fitted, as_raw, emptiness
from influsub_al.features.given import (
    NOT_FINITE,
    as_float32,
    finite_rows,
    frame_of,
    matrix_or_frame,
    plain_rows,
)
from influsub_al.features.image_encoder import image_encoders
from influsub_al.features.jobs import Job, LateJob
from influsub_al.features.layout import Column, infer_columns, views_of
from influsub_al.features.matrix import Assembly, Features
from influsub_al.features.previews import preview
from influsub_al.features.text_encoder import text_encoders
from influsub_al.models import Task, head_for
from influsub_al.models.pool_geometry import PoolGeometry
from influsub_al.models.priors import NameVectors
from influsub_al.rows.containers import OnProgress, Rows, stack_rows

if TYPE_CHECKING:
    from PIL.Image import Image

    from influsub_al.features.featurizer import Featurizer

Keys: TypeAlias = Sequence[int] | NDArray[np.int64]

TEXTS_PER_JOB, FILES_PER_JOB = 512, 32


class Pool:
    """Every key is ready, or in the `backlog`, or has a cause in `problems`.

    At first a row is ready with its column's first encoder. The further, slower ones then work through
    `late`, and join all at once. From then on, a new row needs them all.

    With `raw`, the model is a user's pipeline, which takes the fields themselves.
    """

    def __init__(
        self,
        featurizer: "Featurizer",
        *,
        fields: Sequence[Field] = (),
        cache: Cache | None = None,
        fetch: Fetch | None = None,
        raw: bool = False,
    ) -> None:
        self._text_encoders = () if raw else text_encoders(featurizer.text_encoder)
        self._image_encoders = image_encoders(featurizer.image_encoder)[: 1 if raw else None]
        self.fields, self.raw = tuple(fields), raw
        self._cache, self._fetch = MemoryCache() if cache is None else cache, fetch
        self.keys = np.empty(0, np.int64)
        self.columns: dict[str, Column] = {}
        self.backlog: set[int] = set()
        self.late: dict[int, LateJob | None] = {}  # with the job that has taken the row
        self.late_failure: str | None = None
        self.has_joined = False
        self.problems: dict[int, str] = {}
        self.encoded_here = 0
        self.fitted = Fitted()
        self._cells = pd.DataFrame(index=self.keys)
        self._digests: dict[int, str] = {}
        self._slow: dict[str, dict[int, Any]] = {}
        self._waiting: dict[int, None] = {}  # the backlog in its order, less what jobs have taken
        self._taken: dict[int, Job] = {}
        self._rng = np.random.default_rng(0)
        self._assembly: Assembly | None = None
        self._matrix: Rows = None
        self._places = pd.Series(dtype=np.int64)  # each key's row in the matrix
        self._fitted_rows, self._changed = 0, False
        self._geometry: PoolGeometry | None = None

    @staticmethod
    def of(
        rows: Rows,
        featurizer: "Featurizer",
        *,
        keys: Keys | None = None,
        cache: Cache | None = None,
        raw: bool = False,
        may_be_blank: bool = False,
    ) -> "Pool":
        """A pool of texts, a DataFrame's rows, `Path`s of images, or ready features.

        With `may_be_blank`, rows that hold nothing to learn from all get the same one feature.
        """
        given = matrix_or_frame(rows)
        index = pd.Index(np.arange(given.shape[0]) if keys is None else keys, dtype=np.int64)
        if not given.shape[0]:
            raise InputError("There are no rows.")
        if len(index) != given.shape[0] or not index.is_unique:
            raise InputError(f"Each of the {given.shape[0]:,} rows needs a key of its own.")
        blank = np.zeros((len(index), 1), np.float32)
        if not isinstance(given, pd.DataFrame):
            return _ReadyPool(featurizer, blank if may_be_blank and not given.shape[1] else given, index)
        pool = Pool(featurizer, cache=cache, raw=raw)
        pool._take_in(given.set_axis(index), index)
        if not pool._used and may_be_blank:
            return _ReadyPool(featurizer, blank, index)
        if not pool._used:
            causes = "; ".join(f"{name}: {column.note}" for name, column in islice(pool.columns.items(), 10))
            raise InputError(f"No column holds anything to learn from ({causes}).")
        return pool

    @property
    def ready(self) -> NDArray[np.int64]:
        unready = np.fromiter(chain(self.backlog, self.problems), np.int64)
        return self.keys[~np.isin(self.keys, unready)]

    @property
    def is_text(self) -> bool:
        return {column.kind for column in self._used} == {"text"}

    @property
    def _used(self) -> list[Column]:
        used = [column for column in self.columns.values() if column.kind]
        return used if self.has_joined else [replace(column, further=()) for column in used]

    @property
    def _late_views(self) -> list[Column]:
        if self.has_joined or self.late_failure:
            return []
        return [view for view in views_of(list(self.columns.values())) if view.view]

    @property
    def unencoded(self) -> int:
        """The work that is left, in rows. Until it is done, the features will change."""
        return len(self.backlog) + len(self.late)

    def update(self, rows: Mapping[int, Row], removed: Iterable[int] = ()) -> None:
        """Takes in new, edited and deleted rows."""
        stale = [*removed, *rows]
        if not stale:
            return
        new = frame_of(list(rows.values())).set_axis(pd.Index(list(rows), dtype=np.int64))
        kept = self._cells.drop(index=stale, errors="ignore")
        cells = pd.concat([kept, new]) if len(kept) else new
        self._take_in(cells, new.index, stale)
        for key in stale:
            self._digests.pop(key, None)
        self._digests |= {key: digest(row) for key, row in rows.items()}

    def _take_in(self, cells: pd.DataFrame, new: pd.Index, stale: Sequence[int] = ()) -> None:
        cells, before = cells.sort_index(), [column.recipe for column in self._used]
        columns = infer_columns(cells, self.fields, self._text_encoders, self._image_encoders)
        self._cells, self.keys = cells, cells.index.to_numpy(np.int64)
        self.columns, self._changed = {column.name: column for column in columns}, True
        self._forget(stale)
        if before != [column.recipe for column in self._used]:  # new rows can change what a column holds
            self._forget([*self.backlog, *self.problems, *self.late])
            self._slow, self._assembly, self.has_joined, new = {}, None, False, cells.index
        self._look_up(new.sort_values().to_numpy())

    def _forget(self, keys: Sequence[int]) -> None:
        self.backlog.difference_update(keys)
        self._places = self._places.drop(keys, errors="ignore")
        records: list[dict[int, Any]] = [self.problems, self.late, self._waiting, self._taken]
        for known in [*records, *self._slow.values()]:
            for key in keys:
                known.pop(key, None)

    def _look_up(self, keys: NDArray[np.int64]) -> None:
        encoded = self._encoding().encode(self._cells.loc[keys], cached_only=True)
        waiting = encoded.uncached.difference(encoded.problems)
        self._record(keys, encoded, waiting)
        # In random order, so that what is ready is always a fair sample.
        self._waiting |= dict.fromkeys(self._rng.permutation(keys[sorted(waiting)]).tolist())
        self.backlog.update(self._waiting)
        if views := self._late_views:
            uncached = Encoding(views, self._cache).encode(self._cells.loc[keys], cached_only=True).uncached
            self.late |= {key: None for key in keys[sorted(uncached)].tolist() if key not in self.problems}
            self._join_if_done()

    def _join_if_done(self) -> None:
        if self._late_views and not self.late and len(self.problems) < len(self.keys):
            self.has_joined, self._assembly = True, None
            self._look_up(self.ready)

    def _record(self, keys: Keys, encoded: Encoded, but: set[int]) -> None:
        causes = encoded.problems | dict.fromkeys(encoded.empty, emptiness(self.fields))
        self.problems |= {int(keys[at]): cause for at, cause in causes.items() if at not in but}
        for name, values in encoded.values.items():
            found = {int(keys[at]): value for at, value in enumerate(values) if at not in but}
            self._slow.setdefault(name, {}).update(found)

    def _encoding(self, *, half_the_cores: bool = False) -> Encoding:
        return Encoding(self._used, self._cache, self._fetch, half_the_cores)

    def load_encoders(self) -> None:
        """For a server that wants to hear of a missing encoder at its start, and not from a job."""
        self._encoding(half_the_cores=True).load()

    def take(self, size: int, first: Iterable[int] = (), *, half_the_cores: bool = True) -> Job | None:
        """The next rows to encode. Half of the cores are left to Label Studio, for which people wait."""
        hurried = sorted(key for key in set(first) if key in self._waiting)
        keys = list(dict.fromkeys(chain(hurried[:size], islice(self._waiting, size))))[:size]
        if not keys:
            return None if self.backlog else self._take_late(size, half_the_cores)
        job = Job(keys, self._cells.loc[keys], self._encoding(half_the_cores=half_the_cores))
        for key in keys:
            del self._waiting[key]
            self._taken[key] = job
        return job

    def _take_late(self, size: int, half_the_cores: bool) -> Job | None:
        if not (keys := list(islice((key for key, job in self.late.items() if not job), size))):
            return None
        encoding = Encoding(self._late_views, self._cache, self._fetch, half_the_cores)
        job = LateJob(keys, self._cells.loc[keys], encoding)
        self.late |= dict.fromkeys(keys, job)
        return job

    def finish(self, job: Job) -> None:
        """Takes in a job's result, but for rows that changed meanwhile. If it has none, they wait again."""
        if isinstance(job, LateJob):
            self._finish_late(job)
        else:
            self._finish_first(job)
        self._join_if_done()

    def _finish_late(self, job: LateJob) -> None:
        for key in (key for key in job.keys if self.late.get(key) is job):
            self.late[key] = None
            if job.encoded:
                del self.late[key]
        if job.failure:
            self.late, self.late_failure = {}, job.failure

    def _finish_first(self, job: Job) -> None:
        keys = [key for key in job.keys if self._taken.get(key) is job]
        for key in keys:
            del self._taken[key]
        if job.encoded is None:
            self._waiting |= dict.fromkeys(keys)
        elif keys:
            current = set(keys)
            self._record(job.keys, job.encoded, {at for at, key in enumerate(job.keys) if key not in current})
            self.backlog -= current
            for key in current.intersection(self.problems):
                self.late.pop(key, None)
            encoded = sum(key not in self.problems for key in keys)
            self.encoded_here += encoded
            self._changed |= encoded > 0

    def retry(self) -> None:
        """Tries the rows with problems again: a file may have come back."""
        if keys := sorted(self.problems):
            self._forget(keys)
            self._look_up(np.array(keys))
            self._changed |= any(key not in self.problems and key not in self.backlog for key in keys)

    def encode_all(self, progress: OnProgress | None = None) -> None:
        total = self.unencoded
        size = FILES_PER_JOB if any(column.is_file for column in self._used) else TEXTS_PER_JOB
        while job := self.take(size, half_the_cores=False):
            try:
                job.run()
            finally:
                self.finish(job)
            if progress:
                progress(total - self.unencoded, total)

    def assemble(self) -> None:
        """Brings the matrix up to date. While rows are still to come, it is fitted anew as it doubles."""
        ready = self.ready
        is_due = len(ready) > 2 * self._fitted_rows if self.backlog else self._changed
        if len(ready) and (self._assembly is None or is_due):
            self._assembly, self._matrix = Assembly.fit(self._used, self._values(self._used, ready))
            self._places = pd.Series(np.arange(len(ready)), ready)
            self._fitted_rows, self._changed, self._geometry = len(ready), False, None
            columns = [as_raw(column) for column in self._used] if self.raw else self._used
            self.fitted = Fitted(self.fields, columns, None if self.raw else self._assembly)
        elif self._assembly and len(added := ready[~np.isin(ready, self._places.index)]):
            places = pd.Series(self._matrix.shape[0] + np.arange(len(added)), added)
            self._matrix = stack_rows(
                [self._matrix, self._assembly.transform(self._values(self._used, added))]
            )
            self._places = pd.concat([self._places, places])

    def _values(self, columns: Sequence[Column], keys: Keys) -> Values:
        slow = {
            name: [values[key] for key in np.asarray(keys).tolist()] for name, values in self._slow.items()
        }
        return read_values(columns, self._cells.loc[keys], slow)

    def has_features(self, keys: Keys) -> bool:
        """Whether the last `assemble` covers these rows, as they are now."""
        return bool((self._places.index.get_indexer(keys) >= 0).all())

    def features(self, keys: Keys) -> Features:
        found = self._places.index.get_indexer(keys)
        if (found < 0).any():
            raise KeyError(f"Row {keys[int(found.argmin())]} is not in the assembled matrix.")
        return as_float32(self._matrix[self._places.to_numpy()[found]])

    def inputs(self, keys: Keys) -> Rows:
        """What the model takes: the features, or with `raw` the fields."""
        return (
            self.fitted.inputs(self._values(self.fitted.columns, keys)) if self.raw else self.features(keys)
        )

    def default_model(self, task: Task) -> Estimator:
        return head_for(task, self.geometry)

    @property
    def geometry(self) -> PoolGeometry:
        if self._geometry is None:
            views = self.fitted.assembly.views if self.fitted.assembly else None
            self._geometry = PoolGeometry.of(self._matrix, self._places.to_numpy(), views)
        return self._geometry

    @property
    def is_blank(self) -> bool:
        """Whether all rows have the same features."""
        sample = self.geometry.sample
        return not sparse.issparse(sample) and bool(
            (sample[0] == sample[-1]).all() and (sample == sample[0]).all()
        )

    def name_vectors(self, names: Sequence[str]) -> list[NameVectors]:
        """Where each view would put rows that these names describe, if its encoder reads text."""
        assembly, found = self.fitted.assembly, []
        encoders = {view.key: view.encoder for view in views_of(self.fitted.columns)}
        for block, span in zip(assembly.blocks, assembly.spans, strict=True) if assembly else ():
            if isinstance(block, Vectors) and (encoder := encoders[block.column]):
                vectors = self._encoding().encode_names(encoder, names)
                if vectors.shape[1] == block.width:
                    found.append(NameVectors(slice(*span), block.transform(list(vectors))))
        return found

    def digests(self, keys: Keys) -> list[str]:
        if self._digests:
            return [self._digests[key] for key in keys]
        return [digest(row) for row in plain_rows(self._cells.loc[keys])]

    def preview(self, key: int) -> str:
        return preview(plain_rows(self._cells.loc[[key]])[0], self.columns)

    def image(self, key: int) -> "Image | None":
        """The row's first image, read anew. None if it has none that can be read."""
        images = [column for column in self._used if column.kind == "image"]
        if not images or key not in self._cells.index:
            return None
        (content,) = self._encoding().read_files(images[0], self._cells.loc[[key], images[0].name])
        return None if isinstance(content, InputError) else content


class _ReadyPool(Pool):
    """Rows that are features already. The matrix stays where it is, which may be on disk."""

    def __init__(self, featurizer: "Featurizer", matrix: Rows, index: pd.Index) -> None:
        super().__init__(featurizer)
        finite = finite_rows(matrix)
        self.keys = np.sort(index.to_numpy())
        self.problems = dict.fromkeys(index[~finite].tolist(), NOT_FINITE)
        self.fitted = Fitted(ready_width=matrix.shape[1])
        self._matrix, self._index = matrix, index
        self._places = pd.Series(np.flatnonzero(finite), index[finite]).sort_index()

    def update(self, rows: Mapping[int, Row], removed: Iterable[int] = ()) -> None:
        raise InputError("A pool of ready features cannot change.")

    def retry(self) -> None:
        pass

    def assemble(self) -> None:
        pass

    def digests(self, keys: Keys) -> list[str]:
        rows = (as_float32(self._matrix[place : place + 1]) for place in self._index.get_indexer(keys))
        return [
            digest({"at": row.indices, "is": row.data} if sparse.issparse(row) else {"is": row})
            for row in rows
        ]

    def preview(self, key: int) -> str:
        return ""
