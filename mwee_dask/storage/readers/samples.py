"""Ranges of samples from a stored array: gathered, turned upright and decoded."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mwee_dask.storage.readers.arrangement import Arrangement
from mwee_dask.storage.readers.decoding import Decoding
from mwee_dask.storage.readers.stored import Box, Stored, whole
from mwee_dask.storage.source import Samples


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
