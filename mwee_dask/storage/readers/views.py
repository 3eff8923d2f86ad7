"""Arrays that are made of other arrays: transposed, sparse, categorical, or fields of records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import count
from mwee_dask.storage.readers.stored import Box, InMemory, Stored, box_shape


class Categories(Stored):
    """Values stored as indices into a list of them; -1 is no value."""

    def __init__(self, codes: Stored, categories: Stored) -> None:
        self.codes, self.categories = codes, categories
        self.shape, self.dtype = codes.shape, np.dtype(object)

    def read(self, box: Box) -> np.ndarray:
        return np.array([*self.categories.read_all().tolist(), None], object)[self.codes.read(box)]

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        return self.codes.verify(gaps_are_meant, ()) + self.categories.verify(True, ())


class Masked(Stored):
    """Values beside a mask that is true where there is none."""

    def __init__(self, values: Stored, mask: Stored) -> None:
        self.values, self.mask, self.shape, self.dtype = values, mask, values.shape, np.dtype(object)

    def read(self, box: Box) -> np.ndarray:
        return np.where(self.mask.read(box), None, self.values.read(box).astype(object))  # type: ignore[call-overload]

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        return self.values.verify(gaps_are_meant, ()) + self.mask.verify(True, ())


class View(Stored):
    """Another array's entries, presented otherwise."""

    def __init__(self, base: Stored, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.base, self.shape, self.dtype = base, shape, dtype
        self.chunks = base.chunks and (*base.chunks, *shape[len(base.shape) :])
        self.in_memory, self.files = base.in_memory, base.files

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return False

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        notes = self.base.verify(gaps_are_meant, nodata)
        self.files = self.base.files
        return notes


class Fields(View):
    """One field of an array of records, or a list of fields that hold a number each, side by side."""

    def __init__(self, base: Stored, names: str | list[str]) -> None:
        self.names = names
        if isinstance(names, str):
            super().__init__(base, base.shape + base.dtype[names].shape, base.dtype[names].base)
        else:
            dtype = np.result_type(*{base.dtype[name] for name in names})
            super().__init__(base, (*base.shape, len(names)), dtype)
            self.dims = (*(base.dims or ("sample",)), "feature") if len(base.shape) == 1 else None

    def read(self, box: Box) -> np.ndarray:
        axes = len(self.base.shape)
        records = self.base.read(box[:axes])
        if isinstance(self.names, str):
            return records[self.names][(slice(None),) * axes + box[axes:]]
        return np.stack([records[name] for name in self.names[box[-1]]], axis=-1, dtype=self.dtype)


class Vectors(View):
    """A list of vectors that all have one length. An empty one is a wholly missing sample."""

    def __init__(self, base: Stored, length: int, dtype: np.dtype) -> None:
        super().__init__(base, (*base.shape, length), np.promote_types(dtype, np.float32))
        self.dims = ("sample", "feature")

    def read(self, box: Box) -> np.ndarray:
        rows = np.full(box_shape(box), np.nan, self.dtype)
        for row, vector in enumerate(self.base.read(box[:1])):
            if len(vector) == self.shape[1]:
                rows[row] = vector[box[1]]
            elif len(vector):
                raise InputError(
                    f"row {box[0].start + row} has {count(len(vector), 'number')}, "
                    f"where the first row has {self.shape[1]:,}"
                )
        return rows


class Reversed(View):
    """An array with its axes in the opposite order, as column-major files need."""

    def __init__(self, base: Stored) -> None:
        super().__init__(base, base.shape[::-1], base.dtype)
        self.chunks = base.chunks and base.chunks[::-1]

    def read(self, box: Box) -> np.ndarray:
        return self.base.read(box[::-1]).T

    @property
    def decode_bytes(self) -> int:
        return self.base.decode_bytes

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return self.base.serves_rows([len(self.shape) - 1 - axis for axis in sample_axes])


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
        notes = data.verify(gaps_are_meant, nodata)
        notes += indices.verify(gaps_are_meant, ()) + indptr.verify(gaps_are_meant, ())
        self.files = [*self.files, *data.files, *indices.files, *indptr.files]
        return notes


def sparse_matrix(kind: str, parts: Mapping[str, Stored], shape: Sequence[int]) -> Stored:
    """``kind`` starts with csr or csc."""
    arrays = parts["data"], parts["indices"], parts["indptr"]
    return (
        SparseRows(*arrays, shape) if kind.startswith("csr") else Reversed(SparseRows(*arrays, shape[::-1]))
    )


def from_sparse(matrix: Any) -> Stored:
    rows = matrix.tocsr()
    return SparseRows(InMemory(rows.data), InMemory(rows.indices), InMemory(rows.indptr), rows.shape)
