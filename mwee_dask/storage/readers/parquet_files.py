"""A Parquet file, with columns of numbers or of lists."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mwee_dask.errors import InputError
from mwee_dask.limits import MAX_TABLE_COLUMNS
from mwee_dask.storage.readers.files import File, blaming, count, open_file
from mwee_dask.storage.readers.stored import MB
from mwee_dask.storage.readers.table_files import HEAD_ROWS, TableFile
from mwee_dask.storage.stores import is_local


class ParquetFile(TableFile):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        with self._opened() as parquet:
            self.metadata, self.schema = parquet.metadata, parquet.schema_arrow
            self.names, self.kinds = self.schema.names, [_kind(type) for type in self.schema.types]
            if len(self.names) > MAX_TABLE_COLUMNS:
                raise InputError(f"has {len(self.names):,} columns, and the limit is {MAX_TABLE_COLUMNS:,}")
            index = (self.schema.pandas_metadata or {}).get("index_columns", [])
            self.index_columns = [self.names.index(name) for name in index if name in self.names]
        self._head: dict[str, np.ndarray] = {}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import parquet

        with blaming(self.location, "a Parquet file"), ExitStack() as stack:
            source = (
                self.location if is_local(self.location) else stack.enter_context(open_file(self.location))
            )
            yield stack.enter_context(parquet.ParquetFile(source, pre_buffer=False, buffer_size=64 * 1024))

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self.names[column] for column in columns]
        with self._opened() as parquet:
            for group in range(parquet.num_row_groups):
                for batch in parquet.iter_batches(rows, [group], names, use_threads=False):
                    yield batch.select(names)

    def head(self, column: int) -> np.ndarray:
        if not self._head:
            numbers = [index for index, kind in enumerate(self.kinds) if kind == "number"]
            batch = next(self._batches(numbers, HEAD_ROWS))
            self._head = {name: _numbers(batch[name], np.dtype(float)) for name in batch.schema.names}
        return self._head[self.names[column]]

    def _length(self, column: int) -> int:
        if self.kinds[column] != "list":
            return 1
        lengths = (
            pc.list_value_length(_plain(batch[0])).drop_null() for batch in self._batches([column], 16)
        )
        return next((found[0].as_py() for found in lengths if len(found)), 0)

    def row_type(self, columns: Sequence[int]) -> tuple[int, np.dtype]:
        types = set()
        for column in columns:
            type = _storage(self.schema.types[column])
            type = type.value_type if self.kinds[column] == "list" else type
            if _kind(type) != "number":
                raise InputError(f"column {self.names[column]} holds {type}, not numbers")
            dtype = np.dtype(float if pa.types.is_decimal(type) else type.to_pandas_dtype())
            types.add(
                np.promote_types(dtype, np.float32)
                if dtype.kind != "f" and self._may_have_gaps(column)
                else dtype
            )
        return sum(map(self._length, columns)), np.result_type(*types)

    def _may_have_gaps(self, column: int) -> bool:
        if self.metadata.num_columns != len(self.names):
            return True  # Nested columns: the statistics are not numbered as the columns are.
        groups = (self.metadata.row_group(group) for group in range(self.metadata.num_row_groups))
        statistics = (group.column(column).statistics for group in groups)
        return any(found is None or found.null_count != 0 for found in statistics)

    def scan(self, columns: Sequence[int]) -> tuple[int, list[pa.ChunkedArray]]:
        with self._opened() as parquet:
            return self.metadata.num_rows, [parquet.read([self.names[column]])[0] for column in columns]

    def blocks(self, columns: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
        lengths, row = [self._length(column) for column in columns], 0
        edges = [0, *itertools.accumulate(lengths)]
        with blaming(self.location, "a Parquet file"):
            for batch in self._batches(columns, max(1, min(65_536, 2 * MB // edges[-1]))):
                block = np.empty((len(batch), edges[-1]), dtype, order="F" if len(columns) > 1 else "C")
                for column, values, start, length in zip(
                    columns, batch.columns, edges, lengths, strict=False
                ):
                    if self.kinds[column] == "list":
                        _unpack(_plain(values), block[:, start : start + length], row, self.names[column])
                    else:
                        block[:, start] = _numbers(values, dtype)
                row += len(block)
                yield block


def _storage(type: pa.DataType) -> pa.DataType:
    return getattr(type, "storage_type", type)


def _plain(values: pa.Array) -> pa.Array:
    return getattr(values, "storage", values)


def _kind(type: pa.DataType) -> str:
    types, type = pa.types, _storage(type)
    if types.is_integer(type) or types.is_floating(type) or types.is_decimal(type) or types.is_boolean(type):
        return "number"
    is_list = types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type)
    return "list" if is_list and _kind(type.value_type) != "text" else "text"


def _numbers(values: pa.Array, dtype: np.dtype) -> np.ndarray:
    return values.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy(zero_copy_only=False)


def _unpack(lists: pa.Array, out: np.ndarray, first_row: int, name: str) -> None:
    """A null list is a wholly missing sample."""
    lengths = pc.list_value_length(lists).fill_null(-1).to_numpy()
    present = lengths >= 0
    if len(odd := np.flatnonzero(present & (lengths != out.shape[1]))):
        raise InputError(
            f"row {first_row + odd[0]}, column {name} has {count(lengths[odd[0]], 'number')}, "
            f"where the first row has {out.shape[1]:,}"
        )
    out[present] = _numbers(lists.flatten(), out.dtype).reshape(-1, out.shape[1])
    if not present.all():
        out[~present] = np.nan
