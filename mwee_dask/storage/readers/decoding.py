"""From stored numbers to values: missing entries become NaN, and xarray undoes CF's packing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from mwee_dask.storage.readers.files import require

_MARKS = ("_FillValue", "missing_value", "nodata", "_NoData")
_NEUTRAL = {"scale_factor": 1, "add_offset": 0}
#: The attributes that say how an array is decoded.
ATTRIBUTES = (*_MARKS, *_NEUTRAL, "_Unsigned", "valid_range", "valid_min", "valid_max")


@dataclass(frozen=True)
class Decoding:
    stored_type: np.dtype
    nodata: tuple[float, ...] = ()
    #: ``_Unsigned``, where it changes the stored type.
    sign: Mapping[str, Any] = field(default_factory=dict)
    #: ``scale_factor`` and ``add_offset``, where they change anything.
    packing: Mapping[str, Any] = field(default_factory=dict)
    #: Entries outside these bounds are missing. xarray leaves that to its callers.
    valid: tuple[float, float] | None = None
    #: The bounds are of unpacked values, which files tell by giving floats for packed integers.
    valid_unpacked: bool = False

    @classmethod
    def of(cls, dtype: np.dtype, attrs: Mapping[str, Any], nodata: float | None) -> Self:
        """What ``attrs`` declare, and ``nodata`` too. With NaN for it, only NaN is missing."""
        dtype = dtype.newbyteorder("=")
        flips = {"i": "true", "u": "false"}.get(dtype.kind) == str(attrs.get("_Unsigned")).lower()
        sign = {"_Unsigned": str(attrs["_Unsigned"]).lower()} if flips else {}
        packing = {key: np.ravel(attrs[key])[0] for key in _NEUTRAL if key in attrs}
        if all(value == _NEUTRAL[key] for key, value in packing.items()):
            packing = {}
        if nodata is not None and math.isnan(nodata):
            return cls(dtype, (), sign, packing)

        def numbers(key: str) -> list[float]:
            values = np.ravel(attrs.get(key, []))
            if sign and values.dtype.kind in "iu":
                values = _by_xarray(values.astype(dtype), sign)
            return [value for value in values.tolist() if isinstance(value, int | float) and value == value]

        marks = [mark for key in _MARKS for mark in numbers(key)] + ([] if nodata is None else [nodata])
        low = numbers("valid_min") or numbers("valid_range")[:1]
        high = numbers("valid_max") or numbers("valid_range")[1:]
        valid = (min(low, default=-math.inf), max(high, default=math.inf)) if low or high else None
        unpacked = bool(packing) and dtype.kind != "f" and any(isinstance(end, float) for end in low + high)
        return cls(dtype, tuple(dict.fromkeys(marks)), sign, packing, valid, unpacked)

    @cached_property
    def dtype(self) -> np.dtype:
        return self(np.empty(0, self.stored_type)).dtype

    @property
    def notes(self) -> list[str]:
        notes = [f"entries equal to {mark:g} are missing" for mark in self.nodata]
        if self.valid:
            notes.append("entries outside {:g} to {:g} are missing".format(*self.valid))
        if self.packing:
            scale, offset = (self.packing.get(key, neutral) for key, neutral in _NEUTRAL.items())
            notes.append(f"stored numbers are scaled by {scale:g} and offset by {offset:g}")
        return notes

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        counts = _by_xarray(rows.astype(self.stored_type, copy=False), self.sign)
        values = _by_xarray(counts, self.packing)
        if not (self.nodata or self.valid):
            return values
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=values is counts)
        with np.errstate(over="ignore"):
            for mark in self.nodata:
                values[counts == mark] = np.nan
            if self.valid:
                bounded = values if self.valid_unpacked else counts
                values[(bounded < self.valid[0]) | (bounded > self.valid[1])] = np.nan
        return values


def _by_xarray(values: np.ndarray, attrs: Mapping[str, Any]) -> np.ndarray:
    if not attrs:
        return values
    xarray = require("xarray", "netcdf")
    # Without a float among the factors, xarray would unpack into integers.
    attrs = {key: float(value) if isinstance(value, np.integer) else value for key, value in attrs.items()}
    packed = xarray.Dataset({"values": ("entry", values.ravel(), attrs)})
    return xarray.decode_cf(packed, decode_times=False)["values"].to_numpy().reshape(values.shape)
