"""HDF5 files, with their links followed, and MATLAB 7.3's column-major arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mwee_dask.storage.readers.decoding import ATTRIBUTES
from mwee_dask.storage.readers.files import File, blaming, file_at, join, require
from mwee_dask.storage.readers.hdf5_storage import NOT_LOCAL, Storage, opened
from mwee_dask.storage.readers.matlab_files import cell_members
from mwee_dask.storage.readers.raw_arrays import RawArray
from mwee_dask.storage.readers.single_cell import decode_group
from mwee_dask.storage.readers.stored import Box, InMemory, Stored, Unreadable, judge_gaps
from mwee_dask.storage.readers.views import Reversed, Vectors, sparse_matrix
from mwee_dask.storage.stores import absolute, is_local

_TEXT = (
    "coordinates",
    "bounds",
    "units",
    "calendar",
    "long_name",
    "standard_name",
    "grid_mapping",
    "crs_wkt",
)


class BrokenLink(Unreadable):
    type_name = "broken link"


class Hdf5Array(Stored):
    def __init__(self, dataset: Any, location: str) -> None:
        self.location, self.path = location, dataset.name
        # An entry may itself be an array, whose axes h5py puts last.
        self.axes, inner = dataset.ndim, dataset.dtype.shape
        self.shape, self.dtype = dataset.shape + inner, dataset.dtype.base
        self.chunks = dataset.chunks and dataset.chunks + inner
        self.needs_plugins = False
        self.folder: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("attrs", "files")}

    def read(self, box: Box) -> np.ndarray:
        if self.needs_plugins:
            require("hdf5plugin", "hdf5")
        with blaming(self.location, "an HDF5 file"), opened(self.location) as file:
            values = np.asarray(self._dataset(file)[box[: self.axes]])
        return values[(slice(None),) * self.axes + box[self.axes :]] if len(box) > self.axes else values

    def _dataset(self, file: Any) -> Any:
        import h5py

        if self.folder is None:
            return file[self.path]
        access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        access.set_efile_prefix(self.folder.encode())
        return h5py.Dataset(h5py.h5d.open(file.id, self.path.encode(), access))

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        with opened(self.location) as file:
            storage, dataset = Storage(), file[self.path]
            storage.add(dataset, self.location)
            self.needs_plugins, self.folder = storage.needs_plugins, storage.folder
            self.files = [*self.files, *storage.files]
            if not storage.gaps:
                return []
            fill = dataset.fillvalue if dataset.dtype.kind in "biuf" else "zero or empty"
            return judge_gaps(f"{' and '.join(storage.gaps[:3])} never written", fill, gaps_are_meant, nodata)


def hdf5_members(file: File) -> dict[str, Stored]:
    with opened(file.location) as root:
        return _members(root, file.location, ())


def is_netcdf(file: File) -> bool:
    with opened(file.location) as root:
        return "_NCProperties" in root.attrs or "_nc3_strict" in root.attrs


def _child(group: Any, name: str, location: str, above: tuple[Any, ...]) -> dict[str, Stored]:
    """What a link leads to. h5py gives None for one that leads nowhere."""
    link = group.get(name, getlink=True)
    target = ":".join(getattr(link, part) for part in ("filename", "path") if hasattr(link, part))
    if hasattr(link, "filename") and not is_local(location):
        return {"": BrokenLink(f"{name} is a link to {target}: {NOT_LOCAL}")}
    try:
        child = group.get(name)
    except RuntimeError:  # Links that go round in a circle.
        child = None
    if child is None:
        return {"": BrokenLink(f"{name} is a link to {target}, which is missing")}
    if not (target and is_local(location)) or child.file == group.file:
        return _members(child, location, above)
    home = absolute(child.file.filename)
    members = _members(child, home, above)
    for member in members.values():
        member.files = [*member.files, *filter(None, [file_at(home)])]
    return members


def _members(node: Any, location: str, above: tuple[Any, ...]) -> dict[str, Stored]:
    if hasattr(node, "shape"):
        if node.shape is None:
            return {}
        return _matlab(node, location) if "MATLAB_class" in node.attrs else {"": _array(node, location)}
    members: dict[str, Stored] = {}
    if not hasattr(node, "keys") or node in above:
        return members
    for name in node:
        inner = {} if name.startswith("#") else _child(node, name, location, (*above, node))
        members |= {join(name, key): member for key, member in inner.items()}
    if "MATLAB_sparse" in node.attrs and "data" in members:
        parts = {"data": members["data"], "indices": members["ir"], "indptr": members["jc"]}
        return {
            "": sparse_matrix("csc", parts, (int(node.attrs["MATLAB_sparse"]), members["jc"].shape[0] - 1))
        }
    return decode_group(node.attrs, members)


def _array(dataset: Any, location: str) -> Stored:
    import h5py

    # Numbers of an unusual width or layout need HDF5 to convert them.
    plain = dataset.dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    whole = plain and not (dataset.chunks or dataset.external or dataset.is_virtual)
    offset = dataset.id.get_offset() if whole and dataset.id.get_storage_size() else None
    array = (
        Hdf5Array(dataset, location)
        if offset is None
        else RawArray(location, offset, dataset.shape, dataset.dtype)
    )
    array.identity = location, h5py.h5o.get_info(dataset.id).addr
    entry = h5py.check_vlen_dtype(dataset.dtype)
    if isinstance(entry, np.dtype) and entry.kind in "biuf" and dataset.ndim == 1:
        return Vectors(array, next(filter(None, map(len, dataset)), 0), entry)
    kept = {key: dataset.attrs[key] for key in (*ATTRIBUTES, *_TEXT) if key in dataset.attrs}
    array.attrs = {key: _text(value) if isinstance(value, bytes) else value for key, value in kept.items()}
    dims = tuple(
        axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "") for axis in dataset.dims
    )
    array.dims = dims if dims and all(dims) and len(dims) == len(array.shape) else None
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
