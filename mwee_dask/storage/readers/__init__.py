"""Users' files and arrays, read as rows of samples."""

from typing import Any

from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.memory import open_memory
from mwee_dask.storage.source import Input


def open_input(location: str, options: ReadOptions) -> Input:
    import zarr

    from mwee_dask.storage.readers.arrangement import arrange
    from mwee_dask.storage.readers.files import blaming, files_under
    from mwee_dask.storage.readers.inputs import ArrayInput, Origin
    from mwee_dask.storage.readers.zarr_arrays import ZarrArray
    from mwee_dask.storage.stores import absolute, open_store

    location = absolute(location)
    with blaming(location, "a zarr array"):
        array = zarr.open_array(open_store(location, read_only=True), path=options.array or "", mode="r")
        stored = ZarrArray(array, location)
        origin = Origin(location, "zarr", list(files_under(location).values()))
        return ArrayInput(origin, stored, arrange(stored.shape, options, dims=stored.dims), options)


def from_array(X: Any, options: ReadOptions) -> Input:
    """An array or a data frame with samples on its first axis. It is never modified."""
    return open_memory(X, options)
