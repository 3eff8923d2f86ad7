"""Arrays as files hold them: a shape, a type, and a way to read a box of entries."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import File

MB = 2**20
Box = tuple[slice, ...]


class Stored(ABC):
    """An array of any number of axes. Unless it is ``in_memory``, it pickles without its data."""

    shape: tuple[int, ...]
    dtype: np.dtype
    #: The boxes that are decoded whole; None if any box is read at the cost of its own size.
    chunks: tuple[int, ...] | None = None
    dims: tuple[str, ...] | None = None
    attrs: Mapping[str, Any] = MappingProxyType({})
    in_memory = False
    #: Other files on which its entries depend. `verify` may find more.
    files: Sequence[File] = ()
    #: Equal for the names that a file's links give to one array.
    identity: object = None

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """The entries in ``box``, which has a start and a stop for every axis."""

    def read_all(self) -> np.ndarray:
        return self.read(whole(self.shape))

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"

    @property
    def is_record(self) -> bool:
        return not self.is_numeric and self.dtype.names is not None

    @property
    def type_name(self) -> str:
        return self.dtype.name if self.dtype.kind not in "OSUT" else "text"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def chunk_bytes(self) -> int:
        return math.prod(map(min, self.chunks, self.shape)) * self.dtype.itemsize if self.chunks else 0

    @property
    def decode_bytes(self) -> int:
        return 3 * self.chunk_bytes

    def chunk_rows(self, sample_axes: Sequence[int]) -> int:
        """How many consecutive samples are decoded together."""
        rows = 1
        for axis in sample_axes:
            rows = (
                rows * self.shape[axis]
                if rows > 1
                else min(self.chunks[axis] if self.chunks else 1, self.shape[axis])
            )
        return max(rows, 1)

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        """Whether ranges of a few thousand samples are read about as fast as from a copy."""
        tiny = self.chunk_bytes < 32_768 and self.nbytes > 256 * self.chunk_bytes
        return self.chunks is None or not (tiny or self.has_tall_chunks(sample_axes))

    def has_tall_chunks(self, sample_axes: Sequence[int]) -> bool:
        """Whether a few samples can only be had by decoding a great many."""
        rows = self.chunk_rows(sample_axes)
        row_bytes = self.nbytes / max(1, math.prod(self.shape[axis] for axis in sample_axes))
        return (rows > 4096 and rows * row_bytes > 32 * MB) or self.chunk_bytes > 64 * MB

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        """Refuse an array that is not all there. Returns notes for the user."""
        return []


def is_missing(fill: Any, nodata: Sequence[float]) -> bool:
    return np.asarray(fill).dtype.kind in "fiu" and bool(np.isnan(fill) or fill in nodata)


def judge_gaps(gaps: str, fill: Any, are_meant: bool, nodata: Sequence[float]) -> list[str]:
    """What is not stored may be meant or lost. ``gaps`` says what it is, and is empty if all is there."""
    if gaps and not (are_meant or is_missing(fill, nodata)):
        raise InputError(
            f"{gaps}. If they are meant to hold only the fill value, {fill}, add --missing-chunks fill"
        )
    meaning = "missing entries" if is_missing(fill, nodata) else f"the fill value, {fill}"
    return [f"{gaps}, and read as {meaning}"] if gaps else []


class InMemory(Stored):
    in_memory = True

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.shape, self.dtype = values.shape, values.dtype

    def read(self, box: Box) -> np.ndarray:
        return self.values[box]


class Unreadable(Stored):
    """A member of a file that is listed, but is refused with ``reason`` if anyone asks for it."""

    is_numeric = False
    type_name = "unreadable"

    def __init__(self, reason: str, shape: tuple[int, ...] = ()) -> None:
        self.reason, self.shape, self.dtype = reason, shape, np.dtype(object)

    def read(self, box: Box) -> np.ndarray:
        raise InputError(self.reason)


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def within(part: Box, box: Box) -> Box:
    """Where ``part`` lies in an array that holds just ``box``."""
    return tuple(slice(p.start - b.start, p.stop - b.start) for p, b in zip(part, box, strict=True))


def tiles(box: Box, tile: Sequence[int]) -> Iterator[Box]:
    """``box`` cut along the lines of a grid that starts at the origin, in C order."""
    return itertools.product(
        *(
            [
                slice(max(edge, part.start), min(edge + step, part.stop))
                for edge in range(part.start - part.start % step, part.stop, step)
            ]
            for part, step in zip(box, tile, strict=True)
        )
    )


def grow(unit: Sequence[int], shape: Sequence[int], axes: Sequence[int], entries: int) -> tuple[int, ...]:
    """The largest box of whole ``unit`` boxes with at most so many entries, filling ``axes`` in turn."""
    tile = [max(1, min(pair)) for pair in zip(unit, shape, strict=True)]
    for axis in axes:
        tile[axis] = min(max(1, shape[axis]), tile[axis] * max(1, entries // math.prod(tile)))
    return tuple(tile)
