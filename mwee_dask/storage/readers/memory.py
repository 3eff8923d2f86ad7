"""Arrays and data frames that the estimator is handed."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import arrange
from mwee_dask.storage.readers.frames import as_numbers, frame_features
from mwee_dask.storage.readers.inputs import ArrayInput, Origin
from mwee_dask.storage.readers.stored import Box, InMemory, Stored
from mwee_dask.storage.readers.views import from_sparse
from mwee_dask.storage.readers.zarr_arrays import ZarrArray


class DaskArray(Stored):
    """Computed a few of its own chunks at a time, and only once: it is always copied."""

    in_memory = True

    def __init__(self, array: Any) -> None:
        self.array = array.compute_chunk_sizes() if np.isnan(array.shape).any() else array
        self.shape, self.dtype, self.chunks = self.array.shape, self.array.dtype, self.array.chunksize

    def read(self, box: Box) -> np.ndarray:
        return _as_stored(self.array[box].compute()).read_all()

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return False


def open_memory(X: Any, options: ReadOptions) -> ArrayInput:
    names, notes = None, list[str]()
    if _is(X, "pandas", "DataFrame") or _is(X, "polars", "DataFrame"):
        stored, options, names, notes = frame_features(X, options)
    else:
        stored = _as_stored(X)
    if options.sample_axis is None and options.feature_axis is None:
        options = replace(options, sample_axis="0")
    source = ArrayInput(Origin(), stored, arrange(stored.shape, options, dims=stored.dims), options)
    source.feature_names = names
    source.notes += notes
    return source


def _is(value: Any, module: str, name: str) -> bool:
    """A library that nobody has imported cannot have made ``value``."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _as_stored(X: Any) -> Stored:
    if isinstance(X, zarr.Array):
        stored = ZarrArray(X, str(X.store))
        if isinstance(X.store, LocalStore):
            stored.store = LocalStore(X.store.root.absolute(), read_only=True)
        # A remote store that the caller opened may hold secrets, which must not travel in tasks.
        stored.in_memory = not isinstance(X.store, LocalStore) and not _is_plain_url(X.store)
        return stored
    if _is(X, "xarray", "DataArray"):
        return _as_stored(X.data)
    if _is(X, "dask.dataframe", "DataFrame"):
        return DaskArray(X.to_dask_array(lengths=True))
    if _is(X, "dask.array", "Array"):
        return DaskArray(X.copy())
    if _is(X, "scipy.sparse", "sparray") or _is(X, "scipy.sparse", "spmatrix"):
        return from_sparse(X) if X.ndim == 2 else InMemory(X.toarray())
    if isinstance(X, np.ma.MaskedArray):
        return InMemory(np.ma.filled(X.astype(np.promote_types(X.dtype, np.float32)), np.nan))
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise InputError("the samples differ in length") from error
    return InMemory(as_numbers(values) if values.dtype.kind in "OSUT" and values.ndim > 1 else values)


def _is_plain_url(store: Any) -> bool:
    return isinstance(store, FsspecStore) and set(store.fs.storage_options) <= {"asynchronous", "anon"}
