"""Copies of inputs that cannot be read by rows where they are, made in bounded memory.

Chunks are written one at a time. Compressing several at once is little faster, and fragments the
heap until the process holds as much as it has written.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
import zarr
from zarr.abc.store import Store

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.arrangement import Arrangement
from mwee_dask.storage.readers.stored import MB, Stored, box_shape, grow, tiles, whole, within
from mwee_dask.storage.readers.zarr_arrays import ZarrArray
from mwee_dask.storage.stores import create_array, open_array

CHUNK_BYTES = 4 * MB
TILE_BYTES = 96 * MB
_MOST_ROWS = 16_384
_NAME = "samples"


def rows_per_chunk(features: int, dtype: np.dtype) -> int:
    """A power of two, so that ranges of the usual lengths end on chunk boundaries."""
    return min(_MOST_ROWS, 2 ** max(0, (CHUNK_BYTES // (features * dtype.itemsize)).bit_length() - 1))


def rechunk(stored: Stored, arrangement: Arrangement, store: Store, advance: Callable[[int], None]) -> None:
    """Copy an array, with its axes and its type as they are, into chunks of few samples.

    It moves in tiles of whole source chunks, so each is decoded once. Where a tile cannot span
    the features, neither do the copy's chunks: that keeps it to one pass.
    """
    shape, dtype, features = stored.shape, stored.dtype.newbyteorder("="), arrangement.layout.size
    axes = (arrangement.sample_axes + arrangement.feature_axes)[::-1]
    ones = (1,) * len(shape)
    by_rows = grow(ones, shape, axes, rows_per_chunk(features, dtype) * features)
    tile = grow(stored.chunks or by_rows, shape, axes, TILE_BYTES // dtype.itemsize)
    # Narrow tiles get taller chunks, or the copy would be a great many tiny files.
    width = math.prod(tile[axis] for axis in arrangement.feature_axes)
    rows = min(rows_per_chunk(width, dtype), 8 * rows_per_chunk(features, dtype))
    chunks = grow(ones, tile, axes, rows * width)
    copy = create_array(store, _NAME, shape, dtype, chunks, overwrite=True)
    entries = 0
    for box in tiles(whole(shape), tile):
        values = stored.read(box)
        for part in tiles(box, chunks):
            copy[part] = values[within(part, box)]
        del values
        before, entries = entries, entries + math.prod(box_shape(box))
        advance(entries // features - before // features)


def write_rows(
    blocks: Iterable[np.ndarray],
    shape: tuple[int, int],
    dtype: np.dtype,
    store: Store,
    advance: Callable[[int], None],
) -> None:
    """Copy consecutive blocks of rows, of any lengths."""
    chunk_rows = min(shape[0], rows_per_chunk(shape[1], dtype))
    copy: zarr.Array = create_array(store, _NAME, shape, dtype, (chunk_rows, shape[1]), overwrite=True)
    buffer = np.empty((chunk_rows, shape[1]), dtype)
    written = held = 0
    for block in blocks:
        if written + held + len(block) > shape[0]:
            raise InputError("it grew while it was being read")
        while len(block):
            taken = min(len(block), len(buffer) - held)
            buffer[held : held + taken] = block[:taken]
            block, held = block[taken:], held + taken
            if held == len(buffer) or written + held == shape[0]:
                copy[written : written + held] = buffer[:held]
                advance(held)
                written, held = written + held, 0
    if written < shape[0]:
        raise InputError("it shrank while it was being read")


def stored_copy(store: Store) -> Stored:
    return ZarrArray(open_array(store, _NAME), None)
