"""Arrays whose bytes lie in C order in a file: .npy, members of .npz, and contiguous HDF5."""

import itertools
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import File, blaming, open_file
from mwee_dask.storage.readers.stored import (
    MB,
    Box,
    Stored,
    Unreadable,
    box_shape,
    whole,
)
from mwee_dask.storage.readers.views import Reversed, sparse_matrix
from mwee_dask.storage.stores import is_local

_SMALL = 16 * MB


class RawArray(Stored):
    """Read with plain reads: mapped pages would count against a worker's memory limit."""

    def __init__(self, location: str, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.location, self.offset, self.shape, self.dtype = location, offset, shape, dtype

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("attrs", "_member")}

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with open_file(self.location) as file:
            yield file

    def read(self, box: Box) -> np.ndarray:
        lengths = box_shape(box)
        cut = max((axis for axis, length in enumerate(lengths) if length != self.shape[axis]), default=0)
        runs = math.prod(lengths[:cut])
        if runs > 1 and self.nbytes <= _SMALL:
            return self.read(whole(self.shape))[box]
        values = np.empty(lengths, self.dtype)
        if not values.nbytes:
            return values
        strides = [math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(box))]
        first = self.offset + sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        steps = [
            range(0, length * stride, stride) for length, stride in zip(lengths[:cut], strides, strict=False)
        ]
        targets = values.reshape(runs, -1).view(np.uint8)
        with blaming(self.location, "an array file"), self._opened() as file:
            for target, offsets in zip(targets, itertools.product(*steps), strict=True):
                file.seek(first + sum(offsets))
                for start in range(0, len(target), _SMALL):
                    piece = target[start : start + _SMALL]
                    if file.readinto(piece.data) != len(piece):  # type: ignore[attr-defined]
                        raise InputError("is truncated")
        return values

    @property
    def decode_bytes(self) -> int:
        return min(self.nbytes, _SMALL)

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        if list(sample_axes) == list(range(len(sample_axes))) or self.nbytes <= _SMALL:
            return True
        in_order = list(sample_axes) == sorted(sample_axes)
        return is_local(self.location) and in_order and math.prod(self.shape[: sample_axes[0]]) <= 16_384


class DeflatedArray(RawArray):
    """A compressed member of a .npz. It stays open, since reading forwards is all that is cheap."""

    def __init__(
        self, location: str, name: str, offset: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        super().__init__(location, offset, shape, dtype)
        self.name = name

    @cached_property
    def _member(self) -> IO[bytes]:
        source = self.location if is_local(self.location) else open_file(self.location)
        with zipfile.ZipFile(source) as archive:
            return archive.open(self.name)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        yield self._member

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        return False


def npy_members(file: File) -> dict[str, Stored]:
    with open_file(file.location) as stream:
        return {"": _npy(stream, file.location, file.size, start=0)}


def npz_members(file: File) -> dict[str, Stored]:
    members: dict[str, Stored] = {}
    with open_file(file.location) as stream, zipfile.ZipFile(stream) as archive:
        for entry in archive.infolist():
            if not entry.filename.endswith(".npy"):
                continue
            with archive.open(entry) as member:
                # An opened member that is not compressed is read in place, from where the archive now stands.
                start, stored = stream.tell(), entry.compress_type == zipfile.ZIP_STORED
                in_place = stored and stream.read(6) == np.lib.format.MAGIC_PREFIX
                members[entry.filename.removesuffix(".npy")] = _npy(
                    member, file.location, entry.file_size, start if in_place else entry.filename
                )
    if not members:
        raise InputError("is a zip archive with no NumPy arrays. Unpack it, or save a spreadsheet as CSV")
    return _as_sparse(members) if {"format", "shape", "data"} <= members.keys() else members


def _npy(stream: IO[bytes], location: str, size: int, start: int | str) -> Stored:
    """``start`` is where the bytes of ``stream`` lie in the file, or its name if it is compressed."""
    version = np.lib.format.read_magic(stream)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, column_major, dtype = header(stream)
    if dtype.hasobject:
        return Unreadable("it holds pickled objects, which are never loaded", shape)
    offset, needed = stream.tell(), math.prod(shape) * dtype.itemsize
    if size < offset + needed:
        raise InputError(
            f"is truncated: shape {list(shape)} needs {needed:,} bytes, and it has {size - offset:,}"
        )
    shape = shape[::-1] if column_major else shape
    if isinstance(start, str):
        array: Stored = DeflatedArray(location, start, offset, shape, dtype)
    else:
        array = RawArray(location, start + offset, shape, dtype)
    return Reversed(array) if column_major else array


def _as_sparse(parts: dict[str, Stored]) -> dict[str, Stored]:
    """What ``scipy.sparse.save_npz`` writes."""
    kind = parts["format"].read_all().astype(str).item()
    if kind not in ("csr", "csc"):
        raise InputError(f"holds a sparse matrix in {kind} format: save it after .tocsr()")
    return {"": sparse_matrix(kind, parts, parts["shape"].read_all().tolist())}
