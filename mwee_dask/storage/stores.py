"""Locations, and zarr stores that never pass off a lost chunk as zeros."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy.typing as npt
import zarr
from fsspec import AbstractFileSystem
from fsspec.core import split_protocol, url_to_fs
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore

from mwee_dask.errors import InputError
from mwee_dask.storage import urls
from mwee_dask.storage.strict import METADATA_NAMES as METADATA_NAMES
from mwee_dask.storage.strict import MissingChunkError as MissingChunkError
from mwee_dask.storage.strict import StrictStore


def is_local(location: str) -> bool:
    return split_protocol(location)[0] in (None, "file", "local")


def _is_s3(location: str) -> bool:
    return split_protocol(location)[0] in ("s3", "s3a")


def _is_web(location: str) -> bool:
    return split_protocol(location)[0] in ("http", "https")


def absolute(location: str) -> str:
    """A path or URL that means the same in every working directory, and is safe to store and to print."""
    if not is_local(location):
        return urls.bare(location)
    return os.path.abspath(Path(split_protocol(location)[1]).expanduser())  # noqa: PTH100 (keeps links)


def filesystem(location: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds ``location``, and the path in it. Credentials come from the environment."""
    location = absolute(location)
    if is_local(location):
        return LocalFileSystem(), location
    try:
        if _is_web(location):
            from mwee_dask.storage.web import WebFileSystem

            return WebFileSystem(), location
        if _is_s3(location):
            from mwee_dask.storage import s3

            return s3.open_url(location)
        return url_to_fs(urls.revealed(location), use_listings_cache=False)
    except InputError:
        raise
    except ImportError as error:
        remedy = 'run pip install ".[s3]" in a clone of mwee-dask' if location.startswith("s3") else error
        raise InputError(f"{location}: this kind of URL needs another package: {remedy}") from error
    except ValueError as error:
        raise InputError(f"{location}: {error}") from error


def delete(location: str, names: Sequence[str]) -> None:
    """Delete the files at ``location + name``. No name is a pattern, and a refusal raises."""
    fs, path = filesystem(location)
    if _is_s3(location):
        from mwee_dask.storage import s3

        s3.delete([path + name for name in names])
        return
    for name in names:
        with suppress(FileNotFoundError):
            fs.rm_file(path + name)


class _RemoteStore(FsspecStore):
    location: str

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the URL: a file system would take along any credentials in fsspec's configuration."""
        return partial(open_store, read_only=self.read_only), (self.location,)

    def __repr__(self) -> str:
        return self.location

    def with_read_only(self, read_only: bool = False) -> Any:
        return open_store(self.location, read_only=read_only)

    # Zarr's own take the path for a pattern.
    async def delete(self, key: str) -> None:
        await self._delete([key])

    async def delete_dir(self, prefix: str) -> None:
        await self._delete([key async for key in self.list_prefix(prefix)])

    async def clear(self) -> None:
        await self.delete_dir("")

    async def _delete(self, keys: list[str]) -> None:
        if self.read_only:
            raise PermissionError(f"{self.location} is open for reading only")
        await asyncio.to_thread(delete, self.location, [f"/{key}" for key in keys])


def open_store(location: str, *, read_only: bool) -> Store:
    if is_local(location):
        return LocalStore(absolute(location), read_only=read_only)
    path = filesystem(location)[1]  # Names a missing package, an unknown protocol or a wrong secret.
    store: Any
    if _is_s3(location):
        from mwee_dask.storage import s3

        store = _RemoteStore(s3.client(asynchronous=True), read_only, path)
    elif _is_web(location):
        from mwee_dask.storage.web import WebFileSystem

        store = _RemoteStore(WebFileSystem(asynchronous=True), read_only, path)
    else:
        url = urls.revealed(absolute(location))
        store = _RemoteStore.from_url(url, {"use_listings_cache": False}, read_only=read_only)
    store.location = absolute(location)
    return store


def strict(store: Store) -> Store:
    """``store``, raising `MissingChunkError` where zarr would return the fill value.

    Writing part of a chunk reads it first, so write only whole chunks through the result.
    """
    return store if isinstance(store, StrictStore) else StrictStore(store)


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
