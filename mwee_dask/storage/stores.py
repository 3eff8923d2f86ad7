"""Locations, and zarr stores that never pass off a lost chunk as zeros."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy.typing as npt
import zarr
from fsspec import AbstractFileSystem
from fsspec.core import split_protocol, url_to_fs
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from mwee_dask.errors import InputError, JobError

METADATA_NAMES = frozenset({"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"})
#: A password before the host, or a signature or token in the query.
_SECRET = re.compile(
    r"://[^/@:]*:(?!\d+/)[^@]*@|[?&][\w-]*(?:sig|signature|token|key|password|secret)=", re.I
)


class MissingChunkError(JobError):
    """A chunk that should be stored is not."""

    def __init__(self, key: str, store: str) -> None:
        super().__init__(key, store)
        self.key = key
        self.store = store

    def __str__(self) -> str:
        return f"chunk {self.key} is missing from {self.store}"


def is_local(location: str) -> bool:
    return split_protocol(location)[0] in (None, "file", "local")


def _is_s3(location: str) -> bool:
    return split_protocol(location)[0] in ("s3", "s3a")


def absolute(location: str) -> str:
    """A path or URL that means the same in every working directory."""
    if not is_local(location):
        if _SECRET.search(location):
            raise InputError(
                "a URL holds a password, token or signature, which would be stored in the run; "
                "give credentials in the environment"
            )
        return location.rstrip("/")
    return os.path.abspath(Path(split_protocol(location)[1]).expanduser())  # noqa: PTH100 (keeps links)


def filesystem(location: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds ``location``, and the path in it. Credentials come from the environment."""
    location = absolute(location)
    try:
        if _is_s3(location):
            from mwee_dask.storage import s3

            return s3.open_url(location)
        return url_to_fs(location, use_listings_cache=False)
    except InputError:
        raise
    except ImportError as error:
        remedy = 'run pip install ".[s3]" in a clone of mwee-dask' if location.startswith("s3") else error
        raise InputError(f"{location}: this kind of URL needs another package: {remedy}") from error
    except ValueError as error:
        raise InputError(f"{location}: {error}") from error


class _RemoteStore(FsspecStore):
    location: str

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the URL: a file system would take along any credentials in fsspec's configuration."""
        return partial(open_store, read_only=self.read_only), (self.location,)

    def __repr__(self) -> str:
        return self.location

    def with_read_only(self, read_only: bool = False) -> Any:
        return open_store(self.location, read_only=read_only)


def open_store(location: str, *, read_only: bool) -> Store:
    if is_local(location):
        return LocalStore(absolute(location), read_only=read_only)
    path = filesystem(location)[1]  # Names a missing package, an unknown protocol or a wrong secret.
    store: Any
    if _is_s3(location):
        from mwee_dask.storage import s3

        store = _RemoteStore(s3.client(asynchronous=True), read_only, path)
    else:
        store = _RemoteStore.from_url(absolute(location), {"use_listings_cache": False}, read_only=read_only)
    store.location = absolute(location)
    return store


class _StrictStore(WrapperStore[Store]):
    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if value is None and key.rpartition("/")[2] not in METADATA_NAMES:
            raise MissingChunkError(key, str(self._store))
        return value


def strict(store: Store) -> Store:
    """``store``, raising `MissingChunkError` where zarr would return the fill value.

    Writing part of a chunk reads it first, so write only whole chunks through the result.
    """
    return store if isinstance(store, _StrictStore) else _StrictStore(store)


def create_array(
    store: Store,
    name: str,
    shape: Sequence[int],
    dtype: npt.DTypeLike,
    chunks: Sequence[int],
    *,
    compress: bool = True,
    attributes: dict[str, Any] | None = None,
    overwrite: bool = False,
    fill: int | None = None,
) -> zarr.Array:
    """An array of our own: every chunk is stored, even one of zeros, and has a checksum."""
    compressors = [BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")] if compress else []
    return zarr.create_array(
        store,
        name=name,
        shape=tuple(map(int, shape)),
        dtype=dtype,
        chunks=tuple(max(1, int(length)) for length in chunks),
        compressors=[*compressors, Crc32cCodec()],
        attributes=attributes,
        zarr_format=3,
        overwrite=overwrite,
        fill_value=fill,
        config={"write_empty_chunks": True},
    )


def open_array(store: Store, name: str) -> zarr.Array:
    """Reopen an array of `create_array`, to read strictly or to write whole chunks."""
    array = zarr.open_array(strict(store), path=name, mode="r" if store.read_only else "r+", zarr_format=3)
    return array.with_config({"write_empty_chunks": True})
