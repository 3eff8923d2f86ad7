"""Which bands of a raster file hold data, and how their numbers become values."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import count, file_at, some
from mwee_dask.storage.readers.stored import Box
from mwee_dask.storage.stores import is_local


def is_transparency(alphas: Sequence[np.ndarray]) -> bool:
    """GDAL calls a fourth band of bytes alpha, whatever it holds. A real one is mostly clear or opaque."""
    ends = [np.mean((alpha == 0) | (alpha == 255) | (alpha == 65535)) for alpha in alphas]
    return bool(ends) and bool(np.mean(ends) >= 0.5)


def has_alpha(datasets: Iterable[Any]) -> bool:
    alphas = []
    for dataset in datasets:
        if dataset.count > 1 and dataset.colorinterp[-1].name == "alpha":
            alphas.append(
                dataset.read(dataset.count, out_shape=tuple(np.minimum(dataset.shape, 64).tolist()))
            )
    return is_transparency(alphas)


class Bands:
    """What is needed to read one file's bands. With ``alpha``, its last band is a mask and no data."""

    def __init__(self, dataset: Any, location: str, alpha: bool, page: int = 0) -> None:
        self.location, self.page, self.size, self.block = (
            location,
            page,
            dataset.shape,
            dataset.block_shapes[0],
        )
        if dataset.dtypes[0].startswith("complex"):
            raise InputError("Complex data not supported")
        self.dtype, self.nodata = np.dtype(dataset.dtypes[0]), dataset.nodata
        self.alpha = dataset.count if alpha and dataset.colorinterp[-1].name == "alpha" else 0
        self.masked = {flag.name for flag in dataset.mask_flag_enums[0]} == {"per_dataset"}
        self.interleaved = dataset.profile.get("interleave") == "pixel"
        self.georeference: dict[str, Any] = {"crs_wkt": dataset.crs.to_wkt()} if dataset.crs else {}
        if not dataset.transform.is_identity:
            self.georeference["affine"] = [value + 0.0 for value in dataset.transform[:6]]
        header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
        good = _listed(header.get("bbl", "")) or [1] * dataset.count
        if len(good) != dataset.count or not any(good):
            raise InputError(f"its list of bad bands (bbl) does not fit {count(dataset.count, 'band')}")
        self.indexes = [index for index, keep in enumerate(good, 1) if keep and index != self.alpha]
        bad = [index for index, keep in enumerate(good, 1) if not keep]
        self.notes = [f"left out {count(len(bad), 'band')} marked bad: {some(bad)}"] if bad else []
        if self.alpha or self.masked:
            self.notes.append("pixels that its mask or alpha band hides are missing")
        packing = np.array([dataset.scales, dataset.offsets])[:, np.array(self.indexes) - 1]
        self.packing = packing if (packing != [[1], [0]]).any() else None
        if self.packing is not None:
            self.notes.append("stored numbers are scaled and offset as the file says")
        self.needs_floats = bool(self.alpha or self.masked) or self.packing is not None
        beside = dataset.files if is_local(location) and not page else []
        self.files = [file for name in beside if name != location and (file := file_at(name))]
        if dataset.driver == "ENVI":  # GDAL would read what is cut off as zeros.
            needed = (
                int(header.get("header_offset", 0))
                + math.prod(self.size) * dataset.count * self.dtype.itemsize
            )
            if (file := file_at(location)) and file.size < needed and header.get("file_compression") != "1":
                raise InputError(f"is truncated: its header needs {needed:,} bytes, and it has {file.size:,}")

    def wavelengths(self, dataset: Any) -> tuple[list[float] | None, str]:
        """Those of the bands that are read, and their units."""
        tags = [{key.lower(): value for key, value in dataset.tags(index).items()} for index in self.indexes]
        try:
            values = [float(band["wavelength"]) for band in tags]
        except (KeyError, ValueError):
            return None, ""
        return values, tags[0].get("wavelength_units") or dataset.tags().get("wavelength_units", "")

    def names(self, dataset: Any) -> list[str]:
        """Their wavelengths, else their descriptions, else their numbers."""
        wavelengths, descriptions = self.wavelengths(dataset)[0], dataset.descriptions
        names = [f"{value:g}" for value in wavelengths or ()] or [descriptions[at - 1] for at in self.indexes]
        telling = all(name and not re.fullmatch(r"Band \d+", name) for name in names)
        return names if telling and len(set(names)) == len(names) else list(map(str, self.indexes))

    def read(self, dataset: Any, box: Box, grid: Sequence[int], out: np.ndarray, as_floats: bool) -> None:
        """Fill ``out`` with ``box``, whose pixels are those of ``grid``: this file's own, or a finer one."""
        lines = [
            (np.arange(part.start, part.stop) * 2 + 1) * own // (2 * fine)
            for part, own, fine in zip(box[1:], self.size, grid, strict=True)
        ]
        window = tuple((int(line[0]), int(line[-1]) + 1) for line in lines)
        if not as_floats and self.size == tuple(grid):
            dataset.read(self.indexes[box[0]], window=window, out=out)
            return
        stored = dataset.read(self.indexes[box[0]], window=window)
        values = stored.astype(out.dtype)
        if self.packing is not None:
            values *= self.packing[0, box[0], None, None]
            values += self.packing[1, box[0], None, None]
        if as_floats and self.nodata is not None:
            values[stored == self.nodata] = np.nan
        if self.alpha:
            values[:, dataset.read(self.alpha, window=window) == 0] = np.nan
        if self.masked:
            values[:, dataset.read_masks(1, window=window) == 0] = np.nan
        rows, columns = (line - line[0] for line in lines)
        out[:] = values if self.size == tuple(grid) else values[:, rows[:, None], columns]

    def absent_blocks(self, dataset: Any) -> int:
        """A TIFF's tiles or strips that were never written. GDAL reads them as zeros."""
        if dataset.driver != "GTiff":
            return 0
        rows, columns = (-(-side // block) for side, block in zip(self.size, self.block, strict=True))
        return sum(
            dataset.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", bidx=index) is None
            for index in self.indexes[: 1 if self.interleaved else None]
            for row in range(rows)
            for column in range(columns)
        )


def _listed(text: str) -> list[float]:
    return [float(item) for item in re.findall(r"[^\s,{}]+", text)]
