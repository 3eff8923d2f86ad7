"""Where a cube's pixels lie, and which pixel of one grid is which of another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.features import is_counter
from mwee_dask.storage.readers.inputs import as_text

_SAME_AXIS = {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x", "northing": "y", "easting": "x"}


def axis_name(dim: str) -> str:
    return _SAME_AXIS.get(dim.lower(), dim.lower())


def matches(wanted: np.ndarray, offered: np.ndarray, subject: str) -> np.ndarray | None:
    """The index in ``offered`` of each wanted coordinate, or -1; None if they go by position."""
    if len(wanted) == len(offered) and (as_text(wanted) == as_text(offered)).all():
        return None
    order = np.argsort(offered if offered.dtype.kind != "O" else as_text(offered))
    if {wanted.dtype.kind, offered.dtype.kind} <= set(
        "iuf"
    ) and "f" in wanted.dtype.kind + offered.dtype.kind:
        ordered = offered[order].astype(float)
        nearest = np.searchsorted((ordered[1:] + ordered[:-1]) / 2, wanted)
        step = np.diff(ordered).min() if len(ordered) > 1 else 0
        found, repeats = np.where(abs(ordered[nearest] - wanted) <= step / 4, order[nearest], -1), not step
    else:
        place = {name: index for index, name in enumerate(as_text(offered).tolist())}
        found = np.array([place.get(name, -1) for name in as_text(wanted).tolist()])
        repeats = len(place) < len(offered)
    counters = is_counter(as_text(wanted).tolist()) + is_counter(as_text(offered).tolist())
    if len(wanted) == len(offered) and counters and (found < 0).any():
        return None
    if (repeats and len(offered) > 1) or (found < 0).all():
        raise InputError(f"{subject} do not match those of the samples")
    return found


def georeference(attrs: Mapping[str, Any], dims: Sequence[str], coords: Mapping[str, np.ndarray]) -> dict:
    """The CRS as WKT, and the affine transform from a pixel's corner (column, row) to (x, y)."""
    found: dict[str, Any] = {}
    if crs := attrs.get("crs_wkt") or attrs.get("spatial_ref"):
        found["crs"] = str(crs)
    if "affine" in attrs:
        found["transform"] = list(attrs["affine"])
    elif sorted(map(axis_name, dims)) == ["x", "y"] and all(_is_even(coords.get(dim)) for dim in dims):
        lines = {}
        for position, dim in enumerate(dims):
            values = coords[dim].astype(float)
            step = float(values[-1] - values[0]) / (len(values) - 1)
            lines[axis_name(dim)] = [step * position, step * (1 - position), float(values[0]) - step / 2]
        found["transform"] = lines["x"] + lines["y"]
    return found


def _is_even(values: np.ndarray | None) -> bool:
    if values is None or values.dtype.kind not in "iuf" or len(values) < 2:
        return False
    even = np.linspace(float(values[0]), float(values[-1]), len(values))
    return bool(np.abs(values - even).max() < abs(even[1] - even[0]) / 10)
