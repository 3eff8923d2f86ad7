"""Zarr arrays, v2 or v3 and in any chunks, with no gap read as data unnoticed."""

import base64
import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest
from zarr.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import blaming, count, some
from mwee_dask.storage.readers.stored import (
    MB,
    Box,
    Stored,
    box_shape,
    grow,
    is_missing,
    judge_gaps,
    tiles,
    whole,
    within,
)
from mwee_dask.storage.stores import MissingChunkError, strict

#: Zarr decodes this many chunks at a time. Large ones are asked for singly, to bound the memory.
_AT_ONCE = 10
_LARGE_CHUNK = 2 * MB


class ZarrArray(Stored):
    """``location`` names a user's array in messages; it is None for a copy of our own."""

    def __init__(self, array: zarr.Array, location: str | None) -> None:
        metadata = array.metadata.to_dict()
        if "pickle" in str([metadata.get(key) for key in ("filters", "compressor", "codecs")]).lower():
            raise InputError("it holds pickled objects, which are never loaded")
        self.store: Store = array.store
        self.path, self.location, self.format = array.path, location, array.metadata.zarr_format
        self.shape, self.dtype, self.chunks = array.shape, np.dtype(array.dtype), array.chunks
        self.attrs = _attributes(array)
        names = getattr(array.metadata, "dimension_names", None) or self.attrs.get("_ARRAY_DIMENSIONS")
        self.dims = tuple(names) if names and all(names) else None
        self.gaps_are_meant = False

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("array", "attrs")}

    @cached_property
    def array(self) -> zarr.Array:
        store = self.store if self.gaps_are_meant else strict(self.store)
        mode: Any = "r" if store.read_only else "r+"
        return zarr.open_array(store, path=self.path, mode=mode, zarr_format=self.format)

    @property
    def decode_bytes(self) -> int:
        at_once = 1 if self.chunk_bytes > _LARGE_CHUNK else _AT_ONCE
        return 3 * min(at_once * self.chunk_bytes, max(self.nbytes, self.chunk_bytes))

    def read(self, box: Box) -> np.ndarray:
        if self.location is None:
            return self._read(box)
        with blaming(f"{self.location}/{self.path}".rstrip("/"), "a zarr array"):
            try:
                return self._read(box)
            except MissingChunkError as error:
                raise InputError(f"chunk {error.key} is missing") from error

    def _read(self, box: Box) -> np.ndarray:
        chunks = self.array.chunks
        per_call = 1 if self.chunk_bytes > _LARGE_CHUNK else 2048  # Each chunk asked for costs a coroutine.
        step = grow(chunks, self.shape, range(len(box))[::-1], per_call * math.prod(chunks))
        parts = list(tiles(box, step))
        if len(parts) == 1:
            return np.asarray(self.array[box])
        values = np.empty(box_shape(box), self.dtype)
        for part in parts:
            values[within(part, box)] = self.array[part]
        return values

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        fill = self.array.fill_value
        gaps = self._gaps() if self.store.supports_listing else []
        words = f"{count(len(gaps), 'chunk')} missing ({some(gaps, 3)})" if gaps else ""
        notes = judge_gaps(words, fill, gaps_are_meant, nodata)
        self.gaps_are_meant = gaps_are_meant or is_missing(fill, nodata)
        del self.array
        return notes

    def _gaps(self) -> list[str]:
        array, prefix = self.array, f"{self.path}/" if self.path else ""
        present = set(collect_aiterator(self.store.list_prefix(prefix)))
        objects, gaps = array.shards or array.chunks, []
        for box in tiles(whole(self.shape), objects):
            index = tuple(part.start // step for part, step in zip(box, objects, strict=True))
            key = prefix + array.metadata.encode_chunk_key(index)
            if key not in present:
                # A listing skips linked folders, and a plain web server has none.
                if not sync(self.store.exists(key)):
                    gaps.append(key)
            elif array.shards:
                gaps += itertools.repeat(f"part of {key}", self._gaps_in_shard(key, box))
            if len(gaps) >= 100_000:
                break
        return gaps

    def _gaps_in_shard(self, key: str, box: Box) -> int:
        """A shard's index holds an offset and a length for each chunk, both all ones for an absent one."""
        array: Any = self.array
        codec = array.metadata.codecs[0].to_dict()["configuration"]
        grid = [shard // chunk for shard, chunk in zip(array.shards, array.chunks, strict=True)]
        size = 16 * math.prod(grid)
        checksum = 4 * sum(step["name"] == "crc32c" for step in codec["index_codecs"])
        at_start = codec.get("index_location") == "start"
        request = RangeByteRequest(0, size) if at_start else SuffixByteRequest(size + checksum)
        index: Any = sync(self.store.get(key, default_buffer_prototype(), request))
        offsets = np.frombuffer(index.to_bytes()[:size], np.int64)[::2].reshape(grid)
        used = [-(-length // chunk) for length, chunk in zip(box_shape(box), array.chunks, strict=True)]
        return int(np.count_nonzero(offsets[whole(used)] == -1))


def _attributes(array: zarr.Array) -> dict[str, Any]:
    """xarray keeps ``_FillValue`` as the fill value in v2, and as a base64 double for floats in v3."""
    attrs: dict[str, Any] = dict(array.attrs)
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs:
        attrs.setdefault("_FillValue", array.fill_value)
    elif isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")[0]
    return attrs
