"""Which array of a file holds the samples, and which their ids, texts and feature names."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.arrangement import AmbiguousInputError, arrange
from mwee_dask.storage.readers.containers import Container, long_axes, summary
from mwee_dask.storage.readers.coordinates import georeference
from mwee_dask.storage.readers.files import count, join, some
from mwee_dask.storage.readers.hdf5_files import BrokenLink
from mwee_dask.storage.readers.inputs import ArrayInput, Origin, as_text
from mwee_dask.storage.readers.labels import Labels
from mwee_dask.storage.readers.names import LABEL_NAME, WAVELENGTH_NAME
from mwee_dask.storage.readers.single_cell import OBS_NAMES
from mwee_dask.storage.readers.stored import InMemory, Stored, Unreadable, tiles, whole
from mwee_dask.storage.readers.track_arrays import find_tracks
from mwee_dask.storage.readers.views import Fields

_TEXT_ROWS = 4096


class NoSamplesError(InputError):
    """An array with no rows, which among shards is no fault."""


class ArrayFile(Container):
    def open(self, label_shape: tuple[int, ...] | None) -> ArrayInput:
        options = self.options
        if tracks := find_tracks(self, label_shape):
            (name, stored), options = tracks, replace(options, layout=options.layout or "tracks")
        else:
            name = self._choose() if options.array is None else self.named(options.array, "--array")
            stored = self.members[name]
        if isinstance(stored, Unreadable):
            raise InputError(stored.reason)
        if stored.shape[:1] == (0,) or (0 in stored.shape and (self.matlab or stored.dims)):
            raise NoSamplesError(
                f"found 0 sample(s) (shape={stored.shape}) while a minimum of 1 is required."
            )
        if self.format == "raster" and stored.shape[0] == 1:
            raise InputError("has one band: give the folder that holds all the images, or all the bands")
        arranged = partial(arrange, stored.shape, options, dims=stored.dims, matlab=self.matlab)
        reasons = []
        try:
            arrangement = arranged(label_shape=label_shape)
        except AmbiguousInputError:
            if not (vector := self._label_vector(stored.shape)):
                raise
            length = max(self.members[vector].shape)
            arrangement = arranged(label_shape=(length,))
            reasons.append(
                f"the samples are on axis {arrangement.sample_axes[0]}, since {vector} has a label for "
                f"each of its {length:,} entries; --sample-axis says otherwise"
            )
        origin = Origin(self.file.location, self.format, details={"array": name} if name else {})
        if self.format == "zarr":
            origin.folders.append(join(self.file.location, name))
        else:
            origin.files.append(self.file)
        source = ArrayInput(origin, stored, arrangement, options)
        source.notes[:0] = reasons
        if name and len(self.members) > 1 and options.array is None:
            source.notes.insert(0, f"the samples are the array {name}")
        if not stored.dims:
            by_sample = len(arrangement.sample_axes) == 1
            axis = (arrangement.sample_axes if by_sample else arrangement.feature_axes)[0]
            origin.details["axes"] = {"sample_axis" if by_sample else "feature_axis": str(axis)}
        source.coords = self.coords(name, dict(zip(source.sample_dims or (), source.grid, strict=False)))
        source.names = self._ids(source)
        self._name_features(name, source)
        if options.text is not None:
            source.text = self._text(options.text, source.n_samples)
        if len(source.grid) > 1:
            origin.details["grid"] = self._grid(name, source)
        return source

    def _label_vector(self, shape: tuple[int, ...]) -> str | None:
        """A vector of a MATLAB file that looks like labels and fits one axis, unless another fits another."""
        found = {}
        for path, member in self.members.items() if self.matlab else ():
            if long_axes(member) == 1 and shape.count(length := max(member.shape)) == 1:
                values = member.read_all()
                is_whole = values.dtype.kind not in "fc" or bool((values == values.round()).all())
                classes = len(Labels.of(values).names) if is_whole else 0
                named = bool(LABEL_NAME.fullmatch(path.rpartition("/")[2].lower()))
                # Two values under another name may as well be a mask of the features.
                if (1 if named else 3) <= classes <= length / 2:
                    found[path] = length
        return next(iter(found)) if len(set(found.values())) == 1 else None

    def _choose(self) -> str:
        members = self.members
        if "X" in members and (OBS_NAMES in members or members["X"].dims == ("obs", "var")):
            return "X"
        for member in members.values():
            if isinstance(member, BrokenLink):
                raise InputError(member.reason + ". If the samples are elsewhere, add --array NAME")
        aside = {self.find(name) for name in self.roles}
        for member in members.values():
            aside |= {
                self.find(name)
                for key in ("coordinates", "bounds")
                for name in str(member.attrs.get(key, "")).split()
            }
        numeric = [path for path, member in members.items() if member.is_numeric and path not in aside]
        numeric = list({members[path].identity or path: path for path in numeric[::-1]}.values())[::-1]
        paths = [path for path in numeric if long_axes(members[path]) > 1]
        cubes = [members[path].shape for path in paths if len(members[path].shape) == 3]
        if len(cubes) == 1:  # Beside a cube, an array with one value for each pixel is a map of it.
            paths = [path for path in paths if members[path].shape not in (cubes[0][:2], cubes[0][1:])]
        paths = (
            paths
            or [path for path in numeric if len(members[path].shape) > 1]
            or list(members)[: len(members) == 1]
        )
        if len(paths) > 1:
            choices = [(f"--array {path}", summary(members[path])) for path in paths[:12]]
            raise AmbiguousInputError(f"{len(paths):,} arrays could hold the samples", choices)
        if not paths:
            reasons = [member.reason for member in members.values() if isinstance(member, Unreadable)]
            raise InputError(
                reasons[0]
                if reasons
                else f"holds no array of samples and features ({some(members) or 'no arrays at all'})"
            )
        return paths[0]

    def _of_each_sample(self, name: str, option: str, n_samples: int) -> str:
        path = self.named(name, option)
        if (size := math.prod(self.members[path].shape)) != n_samples:
            raise InputError(f"{option} {path} has {count(size, 'value')} for {n_samples:,} samples")
        return path

    def _ids(self, source: ArrayInput) -> Stored | None:
        if self.options.id is not None:
            path = self._of_each_sample(self.options.id, "--id", source.n_samples)
            return InMemory(self.values(path, True).ravel())
        return InMemory(*source.coords.values()) if source.coords and len(source.grid) == 1 else None

    def _text(self, name: str, n_samples: int) -> Callable[[], Iterator[np.ndarray]]:
        member = self.members[self._of_each_sample(name, "--text", n_samples)]
        if isinstance(member, Unreadable):
            raise InputError(f"--text {name}: {member.reason}. Save it as numpy.array(texts, dtype=str)")
        member.verify(True, ())
        piece = (_TEXT_ROWS, *member.shape[1:])
        return lambda: (member.read(box).ravel() for box in tiles(whole(member.shape), piece))

    def _name_features(self, array: str, source: ArrayInput) -> None:
        stored, (axis, *more), size = source.stored, source.arrangement.feature_axes, source.layout.size
        if more:
            return
        if isinstance(stored, Fields) and isinstance(stored.names, list):
            source.feature_names = stored.names
        elif stored.dims and (path := self.coordinate(array, stored.dims[axis], size)):
            values = self.values(path, True)
            names = [f"{value:g}" for value in values] if values.dtype.kind == "f" else []
            source.feature_names = names if len(set(names)) == size else as_text(values).tolist()
        for path, member in self.members.items():
            named = WAVELENGTH_NAME.fullmatch(path.rpartition("/")[2].lower())
            if named and member.is_numeric and math.prod(member.shape) == size:
                source.origin.details["wavelengths"] = self.values(path, True).ravel().tolist()
                source.origin.details["wavelength_units"] = str(member.attrs.get("units", "")) or None

    def _grid(self, array: str, source: ArrayInput) -> dict[str, Any]:
        unnamed = ("y", "x") if len(source.grid) == 2 else [f"dim_{axis}" for axis in range(len(source.grid))]
        dims = list(source.sample_dims or unnamed)
        grid: dict[str, Any] = {"dims": dims, "shape": list(source.grid), "coords": {}, "coord_attrs": {}}
        for dim, length in zip(dims, source.grid, strict=True):
            if path := self.coordinate(array, dim, length):
                values, attrs = self.values(path, True), self.members[path].attrs
                grid["coords"][dim] = (values if values.dtype.kind in "iuf" else as_text(values)).tolist()
                kept = ("units", "calendar", "long_name", "standard_name")
                grid["coord_attrs"][dim] = {key: str(attrs[key]) for key in kept if key in attrs}
        attrs = source.stored.attrs
        if mapping := self.beside(array, (str(attrs.get("grid_mapping")), "spatial_ref", "crs"), ()):
            attrs = self.members[mapping].attrs
        return grid | georeference(attrs, dims, source.coords)
