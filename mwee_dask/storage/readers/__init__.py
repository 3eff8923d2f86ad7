"""Users' files and arrays, read as rows of samples."""

from typing import Any

from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError
from mwee_dask.storage.readers.files import blaming
from mwee_dask.storage.readers.inspection import inspect_input
from mwee_dask.storage.readers.memory import open_memory
from mwee_dask.storage.readers.opening import find_input, open_located, truth_file
from mwee_dask.storage.source import Input
from mwee_dask.storage.stores import absolute

__all__ = ["AmbiguousInputError", "from_array", "inspect_input", "open_input", "truth_file"]


def open_input(location: str, options: ReadOptions) -> Input:
    """A file, a folder, a glob or a URL. Raises `InputError` if it is bad or can be read in two ways."""
    location = absolute(location)
    with blaming(location):
        return open_located(find_input(location, options), options)


def from_array(X: Any, options: ReadOptions) -> Input:
    """An array or a data frame with samples on its first axis. It is never modified."""
    return open_memory(X, options)
