"""Files of named arrays: which one holds the samples, and which their ids, labels and coordinates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError, arrange
from mwee_dask.storage.readers.files import File, blaming, some
from mwee_dask.storage.readers.groups import OBS_NAMES, join, zarr_members
from mwee_dask.storage.readers.hdf5_files import hdf5_members
from mwee_dask.storage.readers.inputs import ArrayInput, Origin, as_text
from mwee_dask.storage.readers.labels import Labels
from mwee_dask.storage.readers.locate import KINDS, format_of
from mwee_dask.storage.readers.matlab_files import hopkins_name, hopkins_tracks, mat_members
from mwee_dask.storage.readers.raw_arrays import npy_members, npz_members
from mwee_dask.storage.readers.samples import Decoding
from mwee_dask.storage.readers.stored import InMemory, Stored, Unreadable

READERS: dict[str, Callable[[File], dict[str, Stored]]] = {
    "zarr": lambda file: zarr_members(file.location),
    "npy": npy_members,
    "npz": npz_members,
    "mat": mat_members,
    "mat73": hdf5_members,
    "hdf5": hdf5_members,
}


class Container:
    """``members`` are the arrays by their paths. The one array of a .npy file has the path ""."""

    def __init__(self, file: File, format: str, options: ReadOptions) -> None:
        self.file, self.options = file, options
        with blaming(file.location, KINDS[format]):
            self.format = format_of(file) if format == "mat" else format
            self.members = READERS[self.format](file)
        self.matlab = self.format.startswith("mat")

    def contents(self) -> list[tuple[str, str]]:
        """Each member's name, and what it is."""
        return [(name or "array", _summary(member)) for name, member in self.members.items()]

    def find(self, name: str) -> str | None:
        """The member that ``name`` means: its path, with / or MATLAB's dot, or the end of only one path."""
        for path in (name.strip("/"), name.replace(".", "/"), f"obs/{name}"):
            if path in self.members:
                return path
        ends = [path for path in self.members if path.endswith(f"/{name}")]
        return ends[0] if len(ends) == 1 else None

    def _named(self, name: str, option: str) -> str:
        path = self.find(name)
        if path is None:
            held = some(filter(None, self.members), 12) or "one array, with no name"
            raise InputError(f"{option} {name} is not in it; it holds {held}")
        return path

    def _values(self, path: str, gaps_are_meant: bool) -> np.ndarray:
        member = self.members[path]
        with blaming(join(self.file.location, path) if self.format == "zarr" else self.file.location):
            if not member.is_numeric:
                member.verify(gaps_are_meant, ())
                return member.read_all()
            decoding = Decoding.of(member, None)
            member.verify(gaps_are_meant, decoding.nodata)
            return decoding(member.read_all())

    def labels(self, name: str | None) -> Labels:
        if name is not None:
            path = self._named(name, "--truth")
        else:
            paths = [path for path, member in self.members.items() if _long_axes(member)]
            vectors = [path for path in paths if _long_axes(self.members[path]) == 1]
            if len(paths) != 1 and len(vectors) != 1:
                raise InputError(
                    f"say which array has the labels, as --truth FILE:NAME: it holds {some(paths, 12)}"
                )
            path = paths[0] if len(paths) == 1 else vectors[0]
        if _long_axes(self.members[path]) > 2 and self.members[path].nbytes > 2**28:
            raise InputError(
                f"--truth {name} has shape {list(self.members[path].shape)}, too large for labels"
            )
        labels = Labels.of(self._values(path, self.options.missing_chunks == "fill"))
        return replace(labels, dims=self.members[path].dims, column_major=self.matlab)

    def open(self, label_shape: tuple[int, ...] | None) -> ArrayInput:
        options = self.options
        if self.matlab and (name := hopkins_name(self.members, options.array)):
            stored, options = (
                hopkins_tracks(self.members[name]),
                replace(options, layout=options.layout or "tracks"),
            )
        else:
            name = self._choose() if options.array is None else self._named(options.array, "--array")
            stored = self.members[name]
        if isinstance(stored, Unreadable):
            raise InputError(stored.reason)
        arrangement = arrange(
            stored.shape, options, dims=stored.dims, label_shape=label_shape, matlab=self.matlab
        )
        origin = Origin(self.file.location, self.format, details={"array": name} if name else {})
        if self.format == "zarr":
            origin.folders.append(join(self.file.location, name))
        else:
            origin.files.append(self.file)
        source = ArrayInput(origin, stored, arrangement, options)
        if len(self.members) > 1 and options.array is None:
            source.notes.insert(0, f"the samples are the array {name}")
        source.names = self._ids(name, source)
        if len(source.grid) > 1:
            origin.details["grid"] = self._grid(name, source)
        return source

    def _choose(self) -> str:
        members = self.members
        if OBS_NAMES in members and "X" in members:
            return "X"
        aside = {self.find(name) for name in (self.options.truth, self.options.id) if name}
        for member in members.values():
            aside |= {
                self.find(name)
                for key in ("coordinates", "bounds")
                for name in str(member.attrs.get(key, "")).split()
            }
        numeric = [path for path, member in members.items() if member.is_numeric and path not in aside]
        paths = [path for path in numeric if _long_axes(members[path]) > 1]
        cubes = [members[path].shape for path in paths if len(members[path].shape) == 3]
        if len(cubes) == 1:  # Beside a cube, an array with one value for each pixel is a map of it.
            paths = [path for path in paths if members[path].shape not in (cubes[0][:2], cubes[0][1:])]
        paths = (
            paths
            or [path for path in numeric if len(members[path].shape) > 1]
            or list(members)[: len(members) == 1]
        )
        if len(paths) > 1:
            choices = [(f"--array {path}", _summary(members[path])) for path in paths[:12]]
            raise AmbiguousInputError(f"{len(paths):,} arrays could hold the samples", choices)
        if not paths:
            reasons = [member.reason for member in members.values() if isinstance(member, Unreadable)]
            raise InputError(
                reasons[0]
                if reasons
                else f"holds no array of samples and features ({some(members) or 'no arrays at all'})"
            )
        return paths[0]

    def _coordinate(self, array: str, dim: str, length: int) -> str | None:
        path = (
            OBS_NAMES if dim == "obs" and OBS_NAMES in self.members else join(array.rpartition("/")[0], dim)
        )
        return path if path in self.members and self.members[path].shape == (length,) else None

    def _ids(self, array: str, source: ArrayInput) -> Stored | None:
        path = None
        if self.options.id is not None:
            path = self._named(self.options.id, "--id")
        elif source.sample_dims and len(source.grid) == 1:
            path = self._coordinate(array, source.sample_dims[0], source.n_samples)
        if path is None:
            return None
        values = self._values(path, True).ravel()
        if len(values) != source.n_samples:
            raise InputError(f"--id {path} has {len(values):,} values for {source.n_samples:,} samples")
        return InMemory(values)

    def _grid(self, array: str, source: ArrayInput) -> dict[str, Any]:
        unnamed = ("y", "x") if len(source.grid) == 2 else [f"dim_{axis}" for axis in range(len(source.grid))]
        dims = list(source.sample_dims or unnamed)
        grid: dict[str, Any] = {"dims": dims, "shape": list(source.grid), "coords": {}, "coord_attrs": {}}
        for dim, length in zip(dims, source.grid, strict=True):
            if path := self._coordinate(array, dim, length):
                values, attrs = self._values(path, True), self.members[path].attrs
                grid["coords"][dim] = (values if values.dtype.kind in "iuf" else as_text(values)).tolist()
                kept = ("units", "calendar", "long_name", "standard_name")
                grid["coord_attrs"][dim] = {key: str(attrs[key]) for key in kept if key in attrs}
        return grid


def _long_axes(member: Stored) -> int:
    return sum(length > 1 for length in member.shape)


def _summary(member: Stored) -> str:
    dims = f" ({', '.join(member.dims)})" if member.dims else ""
    return f"{member.type_name} {list(member.shape)}{dims}"
