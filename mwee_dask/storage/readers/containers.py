"""Files of named arrays: finding them by name, and reading labels and coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.decoding import Decoding
from mwee_dask.storage.readers.files import File, blaming, join, some
from mwee_dask.storage.readers.groups import zarr_members
from mwee_dask.storage.readers.hdf5_files import hdf5_members, is_netcdf
from mwee_dask.storage.readers.labels import Labels
from mwee_dask.storage.readers.locate import KINDS, format_of
from mwee_dask.storage.readers.matlab_files import mat_members
from mwee_dask.storage.readers.names import ID_NAME, LABEL_NAME
from mwee_dask.storage.readers.netcdf_files import netcdf_members
from mwee_dask.storage.readers.rasters import raster_members
from mwee_dask.storage.readers.raw_arrays import npy_members, npz_members
from mwee_dask.storage.readers.single_cell import mtx_members
from mwee_dask.storage.readers.stored import Stored
from mwee_dask.storage.readers.views import Fields

READERS: dict[str, Callable[[File], dict[str, Stored]]] = {
    "zarr": lambda file: zarr_members(file.location),
    "npy": npy_members,
    "npz": npz_members,
    "mat": mat_members,
    "mat73": hdf5_members,
    "hdf5": hdf5_members,
    "netcdf": netcdf_members,
    "raster": raster_members,
    "mtx": mtx_members,
}


class Container:
    """``members`` are the arrays by their paths. The one array of a .npy file or a raster has the path ""."""

    def __init__(
        self, file: File, format: str, options: ReadOptions, members: dict[str, Stored] | None = None
    ) -> None:
        self.file, self.options = file, options
        with blaming(file.location, KINDS[format]):
            self.format = format_of(file) if format == "mat" else format
            if format == "hdf5" and is_netcdf(file):
                self.format = "netcdf"
            self.members = members or READERS[self.format](file)
        self.matlab = self.format.startswith("mat")
        #: The names of the options that give an array another role than that of the samples.
        self.roles = [name for name in (options.truth, options.known, options.id, options.text) if name]
        for path, member in list(self.members.items()):
            if member.is_record:
                self.members |= self._fields(path, member)

    def _fields(self, path: str, records: Stored) -> dict[str, Stored]:
        """Each field is a member. Those of one number each are also features, as a table's columns are."""
        types = {name: records.dtype[name] for name in records.dtype.names or ()}
        members: dict[str, Stored] = {join(path, name): Fields(records, name) for name in types}
        features = [
            name
            for name, type in types.items()
            if type.kind in "biuf" and name not in self.roles and join(path, name) not in self.roles
            if type.kind == "f" or not (ID_NAME.fullmatch(name.lower()) or LABEL_NAME.fullmatch(name.lower()))
        ]
        if path in ("obs", "var") and "index" in types:  # AnnData before 0.7.
            members[f"{path}/_index"] = members[f"{path}/index"]
        elif len(features) > 1 and features != ["real", "imag"] and not any(t.shape for t in types.values()):
            members[path] = Fields(records, features)
        return members

    def contents(self) -> list[tuple[str, str]]:
        """Each member's name, and what it is."""
        return [(name or "array", summary(member)) for name, member in self.members.items()]

    def find(self, name: str) -> str | None:
        """The member that ``name`` means: its path, with / or MATLAB's dot, or the end of only one path."""
        for path in (name.strip("/"), name.replace(".", "/"), f"obs/{name}"):
            if path in self.members:
                return path
        ends = [path for path in self.members if path.endswith(f"/{name}")]
        return ends[0] if len(ends) == 1 else None

    def named(self, name: str, option: str) -> str:
        path = self.find(name)
        if path is None:
            held = some(filter(None, self.members), 12) or "one array, with no name"
            raise InputError(f"{option} {name} is not in it; it holds {held}")
        return path

    def values(self, path: str, gaps_are_meant: bool) -> np.ndarray:
        member = self.members[path]
        with blaming(join(self.file.location, path) if self.format == "zarr" else self.file.location):
            if not member.is_numeric:
                member.verify(gaps_are_meant, ())
                return member.read_all()
            decoding = Decoding.of(member.dtype, member.attrs, None)
            member.verify(gaps_are_meant, decoding.nodata)
            values = decoding(stored := member.read_all())
            # Whole numbers stay so unless one is missing.
            return values if decoding.packing or decoding.sign or np.isnan(values).any() else stored

    def labels(self, name: str | None, option: str) -> Labels:
        if name is not None:
            path = self.named(name, option)
        else:
            paths = [path for path, member in self.members.items() if long_axes(member)]
            paths = [path for path in paths if not self._is_coordinate(path)] or paths
            vectors = [path for path in paths if long_axes(self.members[path]) == 1]
            if len(paths) != 1 and len(vectors) != 1:
                raise InputError(
                    f"say which array has the labels, as {option} FILE:NAME: it holds {some(paths, 12)}"
                )
            path = paths[0] if len(paths) == 1 else vectors[0]
        member = self.members[path]
        if long_axes(member) > 2 and member.nbytes > 2**28:
            raise InputError(f"{option} {name} has shape {list(member.shape)}, too large for labels")
        labels = Labels.of(self.values(path, self.options.missing_chunks == "fill"))
        axes = {
            dim: length for dim, length in zip(member.dims or (), member.shape, strict=False) if length > 1
        }
        return replace(labels, dims=tuple(axes), column_major=self.matlab, coords=self.coords(path, axes))

    def _is_coordinate(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return any(name in (member.dims or ()) for member in self.members.values()) or name == "wavelength"

    def beside(self, array: str, names: Sequence[str], shape: tuple[int, ...]) -> str | None:
        """The nearest member with one of these names and this shape, in the array's group or above it."""
        groups = array.split("/")[:-1]
        paths = (join(*groups[:depth], name) for depth in range(len(groups), -1, -1) for name in names)
        return next(
            (path for path in paths if path in self.members and self.members[path].shape == shape), None
        )

    def coordinate(self, array: str, dim: str, length: int) -> str | None:
        return self.beside(array, (f"{dim}/_index", dim), (length,))

    def coords(self, array: str, axes: dict[str, int]) -> dict[str, np.ndarray]:
        paths = {dim: self.coordinate(array, dim, length) for dim, length in axes.items()}
        return {dim: self.values(path, True) for dim, path in paths.items() if path}


def long_axes(member: Stored) -> int:
    return sum(length > 1 for length in member.shape)


def summary(member: Stored) -> str:
    dims = f" ({', '.join(member.dims)})" if member.dims else ""
    return f"{member.type_name} {list(member.shape)}{dims}"
