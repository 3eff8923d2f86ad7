"""The arrays in a tree of zarr groups, with AnnData's encodings undone."""

from typing import Any

import zarr
from zarr.core.sync import collect_aiterator

from mwee_dask.storage.readers.files import join
from mwee_dask.storage.readers.raw_arrays import RawArray
from mwee_dask.storage.readers.single_cell import decode_group
from mwee_dask.storage.readers.stored import MB, Stored, Unreadable
from mwee_dask.storage.readers.zarr_arrays import ZarrArray
from mwee_dask.storage.stores import METADATA_NAMES, filesystem, open_store

_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}


def zarr_members(location: str) -> dict[str, Stored]:
    store = open_store(location, read_only=True)
    # Consolidated metadata goes stale, so it is used only where a server cannot list folders.
    root = zarr.open(store, mode="r", use_consolidated=None if location.startswith("http") else False)
    return _zarr_members(root, location)


def _as_raw(node: zarr.Array, array: ZarrArray, location: str) -> Stored | None:
    """A large array in one uncompressed chunk, which zarr would load whole for any row of it."""
    if node.chunks != node.shape or array.nbytes < 16 * MB or array.dtype.kind not in "iuf":
        return None
    metadata: dict[str, Any] = node.metadata.to_dict()
    if "codecs" in metadata:
        plain = list(metadata["codecs"]) in ([{"name": "bytes"}], [_LITTLE_ENDIAN])
    else:
        plain = not metadata["compressor"] and not metadata["filters"] and metadata["order"] == "C"
    chunk = join(location, node.path, node.metadata.encode_chunk_key((0,) * node.ndim))
    fs, path = filesystem(chunk)
    if not (plain and fs.exists(path) and fs.size(path) == array.nbytes):
        return None
    raw = RawArray(chunk, 0, array.shape, array.dtype)
    raw.dims, raw.attrs = array.dims, array.attrs
    return raw


def _zarr_members(node: zarr.Array | zarr.Group, location: str) -> dict[str, Stored]:
    if isinstance(node, zarr.Array):
        array = ZarrArray(node, location)
        return {"": _as_raw(node, array, location) or array}
    listed = node.metadata.consolidated_metadata
    names = listed.metadata if listed else collect_aiterator(node.store.list_dir(node.path))
    members: dict[str, Stored] = {}
    for name in sorted(set(names) - METADATA_NAMES):
        try:
            child = node.get(name)
            inner = {} if child is None else _zarr_members(child, location)
        except (ValueError, TypeError) as error:
            inner = {"": Unreadable(f"{join(node.path, name)} cannot be read: {error}")}
        members |= {join(name, key): member for key, member in inner.items()}
    return decode_group(node.attrs, members)
