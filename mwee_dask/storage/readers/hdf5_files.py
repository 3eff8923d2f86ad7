"""HDF5 files, with netCDF-4's named axes and MATLAB 7.3's column-major arrays."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from mwee_dask.storage.readers.files import File, blaming, open_file, require
from mwee_dask.storage.readers.groups import decode_group, join
from mwee_dask.storage.readers.matlab_files import cell_members
from mwee_dask.storage.readers.raw_arrays import RawArray
from mwee_dask.storage.readers.stored import Box, InMemory, Reversed, Stored, sparse_matrix
from mwee_dask.storage.stores import is_local

_KEPT_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "scale_factor", "add_offset")
_KEPT_TEXT = ("coordinates", "bounds", "units", "calendar", "long_name", "standard_name")


@contextmanager
def _opened(location: str) -> Iterator[Any]:
    h5py = require("h5py", "hdf5")
    with ExitStack() as stack:
        source = location if is_local(location) else stack.enter_context(open_file(location))
        yield stack.enter_context(h5py.File(source, "r"))


class Hdf5Array(Stored):
    def __init__(self, dataset: Any, location: str) -> None:
        self.location, self.path = location, dataset.name
        self.shape, self.dtype, self.chunks = dataset.shape, dataset.dtype, dataset.chunks

    def read(self, box: Box) -> np.ndarray:
        with blaming(self.location, "an HDF5 file"), _opened(self.location) as file:
            return np.asarray(file[self.path][box])


def hdf5_members(file: File) -> dict[str, Stored]:
    with _opened(file.location) as root:
        return _members(root, file.location, ())


def _members(node: Any, location: str, above: tuple[Any, ...]) -> dict[str, Stored]:
    if hasattr(node, "shape"):
        if node.shape is None or _text(node.attrs.get("NAME", "")).startswith("This is a netCDF dimension"):
            return {}
        return _matlab(node, location) if "MATLAB_class" in node.attrs else {"": _array(node, location)}
    members: dict[str, Stored] = {}
    if not hasattr(node, "keys") or node in above:
        return members
    for name in node:
        child = None if name.startswith("#") else node.get(name)
        inner = {} if child is None else _members(child, location, (*above, node))
        members |= {join(name, key): member for key, member in inner.items()}
    if "MATLAB_sparse" in node.attrs and "data" in members:
        parts = {"data": members["data"], "indices": members["ir"], "indptr": members["jc"]}
        return {
            "": sparse_matrix("csc", parts, (int(node.attrs["MATLAB_sparse"]), members["jc"].shape[0] - 1))
        }
    return decode_group(node.attrs, members)


def _array(dataset: Any, location: str) -> Stored:
    plain = dataset.dtype.kind in "iuf" and not dataset.chunks and not dataset.external
    offset = dataset.id.get_offset() if plain and dataset.id.get_storage_size() else None
    array = (
        Hdf5Array(dataset, location)
        if offset is None
        else RawArray(location, offset, dataset.shape, dataset.dtype)
    )
    array.attrs = {key: dataset.attrs[key] for key in _KEPT_ATTRIBUTES if key in dataset.attrs} | {
        key: _text(dataset.attrs[key]) for key in _KEPT_TEXT if key in dataset.attrs
    }
    dims = tuple(
        axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "") for axis in dataset.dims
    )
    array.dims = dims if dims and all(dims) else None
    return array


def _matlab(dataset: Any, location: str) -> dict[str, Stored]:
    kind = _text(dataset.attrs["MATLAB_class"])
    if dataset.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in dataset.attrs:
        return {}
    if kind == "cell":
        inner = [_members(dataset.file[link], location, ()) for link in dataset[()].ravel()]
        return cell_members([{key: member.read_all() for key, member in cell.items()} for cell in inner])
    if kind == "char":
        lines = [line.astype("<u2").tobytes().decode("utf-16-le") for line in dataset[()].T]
        return {"": InMemory(np.char.rstrip(lines))}
    return {"": Reversed(_array(dataset, location))}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
