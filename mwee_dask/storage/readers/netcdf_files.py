"""netCDF of any version, opened by xarray. The numbers stay packed until `Decoding` gets them."""

import threading
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers import hdf5_storage
from mwee_dask.storage.readers.files import File, blaming, join, open_file, require
from mwee_dask.storage.readers.stored import MB, Box, InMemory, Stored, judge_gaps
from mwee_dask.storage.stores import is_local

#: What the netCDF library keeps of a variable's decoded chunks.
_CACHE_BYTES = 16 * MB
#: That library must never be called by two threads at once.
_lock = threading.RLock()
_RAW = {"mask_and_scale": False, "decode_times": False, "decode_timedelta": False, "decode_coords": False}


def _is_classic(location: str) -> bool:
    with open_file(location) as stream:
        return stream.read(3) == b"CDF"


def _groups(location: str) -> dict[str, Any]:
    """Each group by its path. Nothing but coordinates is read, unless it is netCDF-3 behind a URL."""
    xarray = require("xarray", "netcdf")
    if is_local(location):
        require("netCDF4", "netcdf")
        return xarray.open_groups(location, engine="netcdf4", cache=False, **_RAW)
    if _is_classic(location):
        return {"/": xarray.open_dataset(open_file(location), engine="scipy", **_RAW)}
    require("h5netcdf", "netcdf")
    return xarray.open_groups(open_file(location), engine="h5netcdf", cache=False, **_RAW)


def _close(file: Any) -> None:
    with _lock:
        file.close()


class NetcdfArray(Stored):
    """The file stays open from the first read on, for as long as this object lives."""

    def __init__(self, location: str, group: str, name: str, variable: Any) -> None:
        self.location, self.group, self.name = location, group, name
        self.shape, self.dtype, self.dims = variable.shape, variable.dtype, variable.dims or None
        self.chunks = variable.encoding.get("chunksizes")
        self.attrs = dict(variable.attrs)
        self.in_memory = not is_local(location) and _is_classic(location)
        # What was never written holds its type's default. Bytes have none, nor can it be told among unsigned.
        if self.dtype.kind in "iuf" and self.dtype.itemsize > 1 and "_Unsigned" not in self.attrs:
            self.attrs.setdefault(
                "_FillValue", require("netCDF4", "netcdf").default_fillvals[self.dtype.str[1:]]
            )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("attrs", "variable")}

    @cached_property
    def variable(self) -> Any:
        if not (self.is_numeric and is_local(self.location)):
            return _groups(self.location)[self.group].variables[self.name]
        # Packed numbers come straight from xarray's engine, which opens a file in a fraction of the time.
        file = require("netCDF4", "netcdf").Dataset(self.location)
        weakref.finalize(self, _close, file)
        variable = file[join(self.group.strip("/"), self.name)]
        variable.set_auto_maskandscale(False)
        if self.chunks:
            variable.set_var_chunk_cache(_CACHE_BYTES)
        return variable

    def read(self, box: Box) -> np.ndarray:
        with blaming(self.location, "a netCDF file"), _lock:
            return np.asarray(self.variable[box], self.dtype)

    @property
    def decode_bytes(self) -> int:
        return super().decode_bytes + min(self.nbytes, _CACHE_BYTES)

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return is_local(self.location) and super().serves_rows(sample_axes)

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        if not self.is_numeric or _is_classic(self.location):
            return []
        with hdf5_storage.opened(self.location, "netcdf") as file:
            storage, dataset = hdf5_storage.Storage(), file.get(join(self.group.strip("/"), self.name))
            if dataset is None:
                return []
            storage.add(dataset, self.location)
            gaps = " and ".join(storage.gaps)
            return judge_gaps(gaps and f"{gaps} never written", dataset.fillvalue, gaps_are_meant, nodata)


def netcdf_members(file: File) -> dict[str, Stored]:
    members: dict[str, Stored] = {}
    for path, group in _groups(file.location).items():
        with group:
            for name, variable in group.variables.items():
                member: Stored = NetcdfArray(file.location, path, name, variable)
                if name in group.indexes:
                    member = InMemory(variable.to_numpy())
                    member.dims, member.attrs = variable.dims, variable.attrs
                members[join(path.strip("/"), name)] = member
    needed = sum(member.nbytes for member in members.values() if member.is_numeric)
    if file.size < needed and _is_classic(file.location):  # The library would read the rest as zeros.
        raise InputError(f"is truncated: its variables need {needed:,} bytes, and it has {file.size:,}")
    return members
