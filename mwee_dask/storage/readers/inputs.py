"""What all inputs share, and the two ways their samples arrive: as an array, or as a stream of rows."""

import math
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from zarr.abc.store import Store

from mwee_dask.errors import InputError
from mwee_dask.layout import Layout
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import copies
from mwee_dask.storage.readers.arrangement import Arrangement
from mwee_dask.storage.readers.decoding import Decoding
from mwee_dask.storage.readers.features import PickedSamples, positions
from mwee_dask.storage.readers.files import File, blaming, count, digest, files_under
from mwee_dask.storage.readers.samples import ArraySamples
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
    """Readers fill in ``names`` (the ids), ``labels``, ``text`` and ``notes`` where they have them."""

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
        #: By the option that named them: truth or known.
        self.labels: dict[str, Truth] = {}
        #: Yields the samples' texts, in pieces of any length.
        self.text: Callable[[], Iterable[np.ndarray]] | None = None
        #: The coordinates of the sample axes that have some.
        self.coords: dict[str, np.ndarray] = {}
        self.feature_names, self.notes = None, decoding.notes
        self._dims = dims
        self._picks: np.ndarray | None = None

    @property
    def description(self) -> str:  # type: ignore[override]
        samples, features = (
            f" ({', '.join(self._dims[axis] for axis in axes)})" if self._dims else ""
            for axes in (self.arrangement.sample_axes, self.arrangement.feature_axes)
        )
        return (
            f"{count(self.n_samples, 'sample')}{samples} of {count(self.layout.size, 'feature')}{features}, "
            f"{self.layout}{' stored column by column' if self.arrangement.column_major else ''}"
        )

    @abstractmethod
    def blocks(self) -> Iterator[np.ndarray]:
        """The samples as `Samples.read` returns them, in consecutive blocks of bounded size."""

    @abstractmethod
    def in_place(self) -> Samples | None:
        """What tasks could read without a copy, in the present arrangement."""

    def _samples(self, stored: Stored) -> Samples:
        return self._picked(ArraySamples(stored, self.arrangement, self.decoding))

    def _picked(self, samples: Samples) -> Samples:
        width = self.arrangement.layout.size
        return samples if self._picks is None else PickedSamples(samples, self._picks, width)

    def open_copy(self, store: Store) -> Samples:
        return self._samples(copies.stored_copy(store))

    def align(self, names: list[str] | None, owner: str) -> None:
        with blaming(self.origin.location or "the samples"):
            picks = positions(names, self.feature_names, owner)
        if picks is None:
            return
        extra = self.layout.size - len(picks)
        self.notes.append(
            f"features are matched by name to those of {owner}"
            + f"; {extra:,} others are left out" * bool(extra)
        )
        if extra:
            self.layout = Layout("flat", (len(picks),), assumed=True)
        if wavelengths := self.origin.details.get("wavelengths"):
            self.origin.details["wavelengths"] = [wavelengths[pick] for pick in picks]
        self._picks, self.feature_names = np.array(picks, np.int32), names
        if self.arrangement.column_major:  # Names count as stored, and picks are made from upright pictures.
            upright = _upright_order(self.layout.shape)
            self._picks = np.argsort(upright)[self._picks[upright]]
        self.direct = self.direct and self.in_place()

    def turn_upright(self, shape_of: Callable[[np.ndarray], tuple[int, ...] | None]) -> None:
        if not self.arrangement.by_columns:
            return
        shape = shape_of(next(self.blocks()))
        # Flattening by columns puts the channels first, so interleaved ones rule it out.
        if shape and (len(shape) == 2 or shape[0] <= 4):
            self.layout, self.unflattened = Layout("image", shape[::-1]), True
            self.arrangement = replace(self.arrangement, by_columns=False)
            if self._picks is None:
                self.arrangement = replace(self.arrangement, layout=self.layout, column_major=True)
            else:
                self._picks = self._picks[_upright_order(self.layout.shape)]
            self.direct = self.direct and self.in_place()

    def stamp(self) -> str:
        if self.origin.location is None:
            return uuid.uuid4().hex  # Nothing cheap tells whether an array in memory has changed.
        inside = [file for folder in self.origin.folders for file in files_under(folder).values()]
        return digest(self.origin.files + inside, self.origin.location)

    def record(self) -> dict[str, Any]:
        origin = self.origin
        record = {"location": origin.location, "format": origin.format, **origin.details}
        if self.feature_names:
            record["feature_names"] = self.feature_names
        if self.arrangement.column_major or self.arrangement.by_columns or self.unflattened:
            record["order"] = "F"
        elif len(self.arrangement.feature_axes) == 1 and origin.format != "images":
            record["order"] = "C"
        return record

    def ids(self, rows: int) -> Iterator[np.ndarray]:
        for start in range(0, self.n_samples, rows):
            stop = min(start + rows, self.n_samples)
            yield (
                np.arange(start, stop)
                if self.names is None
                else as_ids(self.names.read((slice(start, stop),)))
            )

    def truth(self) -> Truth | None:
        return self.labels.get("truth")

    def known(self) -> Truth | None:
        return self.labels.get("known")

    def texts(self, rows: int) -> Iterator[np.ndarray] | None:
        return None if self.text is None else _in_rows(map(as_text, self.text()), rows)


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
        decoding = Decoding.of(stored.dtype, stored.attrs, options.nodata)
        super().__init__(origin, stored.shape, arrangement, decoding, stored.dims)
        self.notes += stored.verify(options.missing_chunks == "fill", decoding.nodata)
        self.stored = stored
        origin.files += stored.files
        self.direct = self.in_place()

    def in_place(self) -> Samples | None:
        return self._samples(self.stored) if self.stored.serves_rows(self.arrangement.sample_axes) else None

    def blocks(self) -> Iterator[np.ndarray]:
        samples = self._samples(self.stored)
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
            yield self._samples(InMemory(block)).read(0, len(block))

    def in_place(self) -> Samples | None:
        return None

    def copy_to(self, store: Store, advance: Callable[[int], None]) -> Samples:
        shape = self.n_samples, self.arrangement.layout.size
        copies.write_rows(self.stored_blocks(), shape, self.decoding.stored_type, store, advance)
        return self.open_copy(store)


def _upright_order(shape: tuple[int, ...]) -> np.ndarray:
    """Where each entry of an upright picture stands when it is flattened by columns."""
    return np.arange(math.prod(shape)).reshape(shape, order="F").ravel()


def _in_rows(pieces: Iterable[np.ndarray], rows: int) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    length = 0
    for piece in pieces:
        held.append(piece)
        if (length := length + len(piece)) >= rows:
            *full, rest = np.split(np.concatenate(held), range(rows, length + 1, rows))
            yield from full
            held, length = [rest], len(rest)
    if length:
        yield np.concatenate(held)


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
