"""A zarr store that never passes off a lost chunk as the fill value."""

from collections.abc import AsyncIterator, Iterable

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store

from mwee_dask.errors import JobError

METADATA_NAMES = frozenset({"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"})


class MissingChunkError(JobError):
    """A chunk that should be stored is not."""

    def __init__(self, key: str, store: str) -> None:
        super().__init__(key, store)
        self.key = key
        self.store = store

    def __str__(self) -> str:
        return f"chunk {self.key} is missing from {self.store}"


class StrictStore(Store):
    """Every read goes through `get`.

    Zarr's ``WrapperStore`` would not do: it hands each new way of reading straight to the wrapped store.
    """

    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, inner: Store) -> None:
        super().__init__(read_only=inner.read_only)
        self.inner = inner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StrictStore) and self.inner == other.inner

    def __repr__(self) -> str:
        return str(self.inner)

    def with_read_only(self, read_only: bool = False) -> "StrictStore":
        return StrictStore(self.inner.with_read_only(read_only))

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self.inner.get(key, prototype, byte_range)
        if value is None and key.rpartition("/")[2] not in METADATA_NAMES:
            raise MissingChunkError(key, str(self.inner))
        return value

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self.inner.exists(key)

    async def set(self, key: str, value: Buffer) -> None:
        await self.inner.set(key, value)

    async def delete(self, key: str) -> None:
        await self.inner.delete(key)

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self.inner.list_prefix(prefix)

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        return self.inner.list_dir(prefix)

    def list(self) -> AsyncIterator[str]:
        return self.inner.list()
