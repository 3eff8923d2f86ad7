"""Several array files, one after another, as one input."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.arrangement import Arrangement
from mwee_dask.storage.readers.decoding import Decoding
from mwee_dask.storage.readers.features import positions
from mwee_dask.storage.readers.files import blaming
from mwee_dask.storage.readers.inputs import ArrayInput, Origin, StreamedInput, as_ids
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.stored import InMemory
from mwee_dask.storage.source import Samples

#: Past this many, a copy is quicker than sending the list of files with every task.
_MOST_DIRECT = 256


class JoinedSamples(Samples):
    def __init__(self, parts: Sequence[Samples], lengths: Sequence[int], dtype: np.dtype) -> None:
        self.parts, self.starts, self.dtype = parts, [0, *itertools.accumulate(lengths)], dtype
        self.chunk_rows = max(part.chunk_rows for part in parts)
        self.decode_bytes = max(part.decode_bytes for part in parts)
        self.in_memory = any(part.in_memory for part in parts)

    def read(self, start: int, stop: int) -> np.ndarray:
        first = min(bisect.bisect_right(self.starts, start), len(self.parts)) - 1
        last = max(first + 1, bisect.bisect_left(self.starts, stop))
        pieces = [
            part.read(max(0, start - offset), stop - offset)
            for part, offset in zip(self.parts[first:last], self.starts[first:], strict=False)
        ]
        return np.concatenate(pieces, dtype=self.dtype)


class ShardedInput(StreamedInput):
    def __init__(self, found: Located, parts: Sequence[ArrayInput]) -> None:
        first, layout = parts[0], parts[0].layout
        for part in parts:
            with blaming(str(first.origin.location)):  # No shard's features are left out unasked.
                positions(part.feature_names, first.feature_names, str(part.origin.location))
            part.align(first.feature_names, str(first.origin.location))
            if part.layout != layout:
                raise InputError(
                    f"the shards differ: {parts[0].origin.location} has {parts[0].description}, "
                    f"but {part.origin.location} has {part.description}"
                )
        origin = Origin(
            found.location,
            found.format,
            [file for part in parts for file in part.origin.files],
            [folder for part in parts for folder in part.origin.folders],
            {"files": list(found.files)}
            | {key: value for key, value in first.origin.details.items() if key != "grid"},
        )
        lengths = [part.n_samples for part in parts]
        dtype = np.result_type(*{part.dtype for part in parts})
        super().__init__(
            origin,
            (sum(lengths), layout.size),
            Arrangement((0,), (1,), layout, by_columns=first.arrangement.by_columns),
            Decoding(dtype),
        )
        self.parts, self.lengths = parts, lengths
        self.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        self.feature_names, self.direct = first.feature_names, self.in_place()
        if first.text:
            self.text = lambda: (piece for part in parts for piece in part.texts(2**16) or ())
        names = [as_ids(part.names.read_all()) for part in parts if part.names]
        if len(names) == len(parts) and len({values.dtype for values in names}) == 1:
            self.names = InMemory(np.concatenate(names))

    def in_place(self) -> Samples | None:
        direct = [part.direct for part in self.parts if part.direct]
        if self.unflattened or not len(direct) == len(self.parts) <= _MOST_DIRECT:
            return None
        return self._picked(JoinedSamples(direct, self.lengths, self.dtype))

    def record(self) -> dict[str, Any]:
        record = super().record()
        if not self.unflattened:
            record.pop("order", None)
            record |= {key: value for key, value in self.parts[0].record().items() if key == "order"}
        return record

    def stored_blocks(self) -> Iterator[np.ndarray]:
        return (block for part in self.parts for block in part.blocks())
