"""Ranges of samples from a stored array: gathered, turned upright and decoded."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mwee_dask.storage.readers.arrangement import Arrangement
from mwee_dask.storage.readers.stored import Box, Stored, whole
from mwee_dask.storage.source import Samples


@dataclass(frozen=True)
class Decoding:
    """From stored numbers to values, by the CF conventions that xarray and netCDF follow."""

    stored_type: np.dtype
    nodata: tuple[float, ...] = ()
    #: (scale_factor, add_offset), in the type that they decode to.
    packing: tuple[np.floating, np.floating] | None = None

    @classmethod
    def of(cls, stored: Stored, nodata: float | None) -> Self:
        """What ``stored`` declares, with ``nodata`` in place of its own marks if given."""
        attrs, packing = stored.attrs, None
        declared: list[Any] = [attrs.get(key) for key in ("_FillValue", "missing_value", "nodata", "_NoData")]
        marks = [
            mark
            for value in (declared if nodata is None else [nodata])
            for mark in np.ravel(value).tolist()
            if isinstance(mark, int | float) and not math.isnan(mark)
        ]
        given = {key: np.ravel(attrs[key])[0] for key in ("scale_factor", "add_offset") if key in attrs}
        scale, offset = given.get("scale_factor", 1), given.get("add_offset", 0)
        if (scale, offset) != (1, 0):
            real = np.result_type(np.float32, stored.dtype, *given.values()).type
            packing = real(scale), real(offset)
        return cls(stored.dtype.newbyteorder("="), tuple(dict.fromkeys(marks)), packing)

    @property
    def dtype(self) -> np.dtype:
        if self.packing:
            return self.packing[0].dtype
        return np.promote_types(self.stored_type, np.float32) if self.nodata else self.stored_type

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if not (self.nodata or self.packing):
            return rows.astype(self.dtype, copy=False)
        values = rows.astype(self.dtype)
        with np.errstate(over="ignore"):
            for mark in self.nodata:
                values[rows == mark] = np.nan
        if self.packing:
            values *= self.packing[0]
            values += self.packing[1]
        return values


class ArraySamples(Samples):
    def __init__(self, stored: Stored, arrangement: Arrangement, decoding: Decoding) -> None:
        self.stored, self.arrangement, self.decoding = stored, arrangement, decoding
        self.chunk_rows = stored.chunk_rows(arrangement.sample_axes)
        self.decode_bytes = stored.decode_bytes
        self.in_memory = stored.in_memory

    def read(self, start: int, stop: int) -> np.ndarray:
        layout = self.arrangement.layout
        grid = [self.stored.shape[axis] for axis in self.arrangement.sample_axes]
        parts = [self._gather(box) for box in _boxes(start, min(stop, math.prod(grid)), grid)]
        if not parts:
            return np.empty((0, layout.size), self.decoding.dtype)
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.arrangement.column_major:
            pictures = rows.reshape(-1, *layout.shape[::-1])
            rows = pictures.transpose(0, *range(len(layout.shape), 0, -1)).reshape(-1, layout.size)
        return self.decoding(np.ascontiguousarray(rows))

    def _gather(self, samples: Box) -> np.ndarray:
        arrangement, box = self.arrangement, list(whole(self.stored.shape))
        for axis, part in zip(arrangement.sample_axes, samples, strict=True):
            box[axis] = part
        values = self.stored.read(tuple(box)).transpose(arrangement.sample_axes + arrangement.feature_axes)
        return values.reshape(-1, arrangement.layout.size)


def _boxes(start: int, stop: int, grid: Sequence[int]) -> Iterator[Box]:
    """The boxes of ``grid`` that hold its cells from ``start`` to ``stop`` in C order."""
    line = math.prod(grid[1:])
    while start < stop:
        index, within = divmod(start, line)
        if within or stop - start < line:
            end = min(line, within + stop - start)
            yield from ((slice(index, index + 1), *box) for box in _boxes(within, end, grid[1:]))
            start += end - within
        else:
            yield (slice(index, stop // line), *whole(grid[1:]))
            start = stop // line * line
