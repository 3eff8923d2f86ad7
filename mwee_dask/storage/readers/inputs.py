"""What all inputs share, and the two ways their samples arrive: as an array, or as a stream of rows."""

import math
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from zarr.abc.store import Store

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import copies
from mwee_dask.storage.readers.arrangement import Arrangement
from mwee_dask.storage.readers.files import File, count, digest, files_under
from mwee_dask.storage.readers.samples import ArraySamples, Decoding
from mwee_dask.storage.readers.stored import InMemory, Stored
from mwee_dask.storage.source import Input, Samples, Truth


@dataclass
class Origin:
    """Where samples come from. An array in memory has no location and no files."""

    location: str | None = None
    format: str = "memory"
    files: list[File] = field(default_factory=list)
    #: Folders whose every file counts too, as a zarr array's do.
    folders: list[str] = field(default_factory=list)
    #: More for the run's record, such as the array's name or the feature columns.
    details: dict[str, Any] = field(default_factory=dict)


class BaseInput(Input):
    """Readers fill in ``names`` (the ids), ``labels`` and ``notes`` where they have them."""

    def __init__(
        self,
        origin: Origin,
        shape: tuple[int, ...],
        arrangement: Arrangement,
        decoding: Decoding,
        dims: tuple[str, ...] | None = None,
    ) -> None:
        self.origin, self.arrangement, self.decoding = origin, arrangement, decoding
        self.grid = tuple(shape[axis] for axis in arrangement.sample_axes)
        self.n_samples, self.layout, self.dtype = math.prod(self.grid), arrangement.layout, decoding.dtype
        self.sample_dims = dims and tuple(dims[axis] for axis in arrangement.sample_axes)
        self.direct = None
        self.names: Stored | None = None
        self.labels: Truth | None = None
        self.notes = [f"entries equal to {mark:g} are missing" for mark in decoding.nodata]
        if decoding.packing:
            self.notes.append(
                "stored numbers are scaled by {:g} and offset by {:g}".format(*decoding.packing)
            )
        samples, features = (
            f" ({', '.join(dims[axis] for axis in axes)})" if dims else ""
            for axes in (arrangement.sample_axes, arrangement.feature_axes)
        )
        self.description = (
            f"{count(self.n_samples, 'sample')}{samples} of {count(self.layout.size, 'feature')}{features}, "
            f"{self.layout}{' stored column by column' if arrangement.column_major else ''}"
        )

    @abstractmethod
    def blocks(self) -> Iterator[np.ndarray]:
        """The samples as `Samples.read` returns them, in consecutive blocks of bounded size."""

    def open_copy(self, store: Store) -> Samples:
        return ArraySamples(copies.stored_copy(store), self.arrangement, self.decoding)

    def stamp(self) -> str:
        if self.origin.location is None:
            return uuid.uuid4().hex  # Nothing cheap tells whether an array in memory has changed.
        inside = [file for folder in self.origin.folders for file in files_under(folder).values()]
        return digest(self.origin.files + inside, self.origin.location)

    def record(self) -> dict[str, Any]:
        origin = self.origin
        return {"location": origin.location, "format": origin.format, **origin.details}

    def ids(self, rows: int) -> Iterator[np.ndarray]:
        for start in range(0, self.n_samples, rows):
            stop = min(start + rows, self.n_samples)
            yield (
                np.arange(start, stop)
                if self.names is None
                else as_ids(self.names.read((slice(start, stop),)))
            )

    def truth(self) -> Truth | None:
        return self.labels


class ArrayInput(BaseInput):
    def __init__(
        self, origin: Origin, stored: Stored, arrangement: Arrangement, options: ReadOptions
    ) -> None:
        if stored.dtype.kind == "c":
            raise InputError("Complex data not supported")
        if stored.dtype.kind not in "biuf":
            raise InputError(f"it holds {stored.type_name}, not numbers")
        if options.missing_chunks not in (None, "fill"):
            raise InputError(f"--missing-chunks takes only fill, not {options.missing_chunks!r}")
        decoding = Decoding.of(stored, options.nodata)
        super().__init__(origin, stored.shape, arrangement, decoding, stored.dims)
        self.notes += stored.verify(options.missing_chunks == "fill", decoding.nodata)
        self.stored = stored
        if stored.serves_rows(arrangement.sample_axes):
            self.direct = ArraySamples(stored, arrangement, decoding)

    def blocks(self) -> Iterator[np.ndarray]:
        samples = ArraySamples(self.stored, self.arrangement, self.decoding)
        step = max(1, copies.TILE_BYTES // (self.layout.size * self.dtype.itemsize))
        return (samples.read(start, start + step) for start in range(0, self.n_samples, step))

    def copy_to(self, store: Store, advance: Callable[[int], None]) -> Samples:
        copies.rechunk(self.stored, self.arrangement, store, advance)
        return self.open_copy(store)


class StreamedInput(BaseInput):
    """Samples that can only be read from the first to the last."""

    @abstractmethod
    def stored_blocks(self) -> Iterator[np.ndarray]:
        """Consecutive blocks ``[rows, N]``, before they are turned upright or decoded."""

    def blocks(self) -> Iterator[np.ndarray]:
        for block in self.stored_blocks():
            yield ArraySamples(InMemory(block), self.arrangement, self.decoding).read(0, len(block))

    def copy_to(self, store: Store, advance: Callable[[int], None]) -> Samples:
        shape = self.n_samples, self.layout.size
        copies.write_rows(self.stored_blocks(), shape, self.decoding.stored_type, store, advance)
        return self.open_copy(store)


def as_ids(values: np.ndarray) -> np.ndarray:
    """Integers as int64, and anything else as text."""
    return values.astype(np.int64) if np.can_cast(values.dtype, np.int64) else as_text(values)


def as_text(values: np.ndarray) -> np.ndarray:
    """Values as they would be typed: 3.0 is "3", and None is empty."""
    return np.array(
        [_text(value) for value in (values if values.dtype.kind in "Mm" else values.tolist())],
        np.dtypes.StringDType(),
    )


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
