"""Arrays as files hold them: a shape, a type, and a way to read a box of entries."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from mwee_dask.errors import InputError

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

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """The entries in ``box``, which has a start and a stop for every axis."""

    def read_all(self) -> np.ndarray:
        return self.read(whole(self.shape))

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"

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
        if self.chunks is None:
            return True
        rows = self.chunk_rows(sample_axes)
        row_bytes = self.nbytes / math.prod(self.shape[axis] for axis in sample_axes)
        tall = rows > 4096 and rows * row_bytes > 32 * MB
        tiny = self.chunk_bytes < 32_768 and self.nbytes > 256 * self.chunk_bytes
        return not (tall or tiny or self.chunk_bytes > 64 * MB)

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        """Refuse an array that is not all there. Returns notes for the user."""
        return []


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


class Categories(Stored):
    """Values stored as indices into a list of them; -1 is no value."""

    def __init__(self, codes: Stored, categories: Stored) -> None:
        self.codes, self.categories = codes, categories
        self.shape, self.dtype = codes.shape, np.dtype(object)

    def read(self, box: Box) -> np.ndarray:
        return np.array([*self.categories.read_all().tolist(), None], object)[self.codes.read(box)]

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        return self.codes.verify(gaps_are_meant, ()) + self.categories.verify(True, ())


class Reversed(Stored):
    """An array with its axes in the opposite order, as column-major files need."""

    def __init__(self, base: Stored) -> None:
        self.base = base
        self.shape, self.dtype = base.shape[::-1], base.dtype
        self.chunks = base.chunks and base.chunks[::-1]
        self.in_memory = base.in_memory

    def read(self, box: Box) -> np.ndarray:
        return self.base.read(box[::-1]).T

    @property
    def decode_bytes(self) -> int:
        return self.base.decode_bytes

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return self.base.serves_rows([len(self.shape) - 1 - axis for axis in sample_axes])

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        return self.base.verify(gaps_are_meant, nodata)


class SparseRows(Stored):
    """A CSR matrix, made dense a box at a time. A CSC matrix is the `Reversed` of one."""

    def __init__(self, data: Stored, indices: Stored, indptr: Stored, shape: Sequence[int]) -> None:
        self.parts = data, indices, indptr
        self.shape, self.dtype = tuple(map(int, shape)), data.dtype
        self.chunks = (1, self.shape[1])
        self.in_memory = data.in_memory
        if indptr.shape != (self.shape[0] + 1,) or data.shape != indices.shape:
            raise ValueError("the parts of a sparse matrix do not fit its shape")

    def read(self, box: Box) -> np.ndarray:
        from scipy.sparse import csr_array

        data, indices, indptr = self.parts
        starts = indptr.read((slice(box[0].start, box[0].stop + 1),)).astype(np.int64)
        entries = (slice(int(starts[0]), int(starts[-1])),)
        values = data.read(entries).astype(
            np.promote_types(self.dtype, np.float32)
            if self.dtype.kind == "f"
            else self.dtype.newbyteorder("=")
        )
        rows = csr_array(
            (values, indices.read(entries).astype(np.int64), starts - starts[0]),
            shape=(len(starts) - 1, self.shape[1]),
        )
        rows.check_format()  # SciPy trusts the indices, and a damaged one would write out of bounds.
        return rows[:, box[1]].toarray().astype(self.dtype, copy=False)

    @property
    def decode_bytes(self) -> int:
        return max(part.decode_bytes for part in self.parts)

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return list(sample_axes) == [0] and all(part.serves_rows([0]) for part in self.parts)

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        data, indices, indptr = self.parts
        return (
            data.verify(gaps_are_meant, nodata)
            + indices.verify(gaps_are_meant, ())
            + indptr.verify(gaps_are_meant, ())
        )


def sparse_matrix(kind: str, parts: Mapping[str, Stored], shape: Sequence[int]) -> Stored:
    """``kind`` starts with csr or csc."""
    arrays = parts["data"], parts["indices"], parts["indptr"]
    return (
        SparseRows(*arrays, shape) if kind.startswith("csr") else Reversed(SparseRows(*arrays, shape[::-1]))
    )


def from_sparse(matrix: Any) -> Stored:
    rows = matrix.tocsr()
    return SparseRows(InMemory(rows.data), InMemory(rows.indices), InMemory(rows.indptr), rows.shape)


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
