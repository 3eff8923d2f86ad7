"""Parquet and Arrow files, with columns of numbers or of vectors."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from mwee_dask.errors import InputError
from mwee_dask.limits import MAX_TABLE_COLUMNS
from mwee_dask.storage.readers import vectors
from mwee_dask.storage.readers.files import File, blaming, open_file
from mwee_dask.storage.readers.locate import KINDS, Located
from mwee_dask.storage.readers.stored import MB
from mwee_dask.storage.readers.table_files import HEAD_ROWS, TableFile
from mwee_dask.storage.stores import is_local


class ArrowTable(TableFile):
    """Besides its stored columns it may have a pandas ``RangeIndex`` and the keys of its Hive partition."""

    format: str

    def __init__(self, file: File, schema: pa.Schema, rows: int, keys: Mapping[str, Any]) -> None:
        super().__init__(file.location)
        self.schema, self.rows = schema, rows
        if len(schema) > MAX_TABLE_COLUMNS:
            raise InputError(f"has {len(schema):,} columns, and the limit is {MAX_TABLE_COLUMNS:,}")
        self.names, self.types = schema.names, schema.types
        self.kinds = [_kind(type) for type in self.types]
        texts = [column for column, type in enumerate(self.types) if vectors.is_text(type)]
        if rows and texts:
            for column, cells in zip(texts, next(self._batches(texts, 16)).columns, strict=True):
                if vectors.are_printed(cells):
                    self.kinds[column] = "list"
                    self.printed_columns.add(column)
        self.doubtful_columns = {column for column, type in enumerate(self.types) if vectors.is_record(type)}
        for column, type in enumerate(self.types):
            if rows and vectors.is_bytes(type) and vectors.are_packed(next(self._batches([column], 16))[0]):
                self.kinds[column] = "list"
                self.doubtful_columns.add(column)
        self._implied: dict[int, Any] = {}
        for index in (schema.pandas_metadata or {}).get("index_columns", []):
            if (
                isinstance(index, dict)
                and len(values := range(index["start"], index["stop"], index["step"])) == rows
            ):
                self.index_range = values
                if index["name"] is not None and str(index["name"]) not in self.names:
                    self.index_columns.append(self._imply(str(index["name"]), "number", values))
            elif index in self.names:
                self.index_columns.append(self.names.index(index))
        self.key_columns = [
            self._imply(name, "text", key) for name, key in keys.items() if name not in self.names
        ]
        self._head: dict[int, np.ndarray] = {}

    def _imply(self, name: str, kind: str, value: Any) -> int:
        self._implied[column := len(self.names)] = value
        self.names.append(name)
        self.kinds.append(kind)
        return column

    @abstractmethod
    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        """Stored columns, in batches of 1 to ``rows`` rows."""

    def is_nested(self, column: int) -> bool:
        return column < len(self.types) and pa.types.is_nested(vectors.storage_type(self.types[column]))

    def _may_have_gaps(self, column: int) -> bool:
        return True

    @contextmanager
    def _source(self) -> Iterator[Any]:
        with blaming(self.location, KINDS[self.format]), ExitStack() as stack:
            opener = pa.OSFile if is_local(self.location) else open_file
            yield stack.enter_context(opener(self.location))

    def head(self, column: int) -> np.ndarray:
        if column in self._implied:
            return np.array(self._implied[column][:HEAD_ROWS], float)
        if not self._head:
            numeric = [index for index, kind in enumerate(self.kinds[: len(self.types)]) if kind == "number"]
            batch = next(self._batches(numeric, HEAD_ROWS))
            self._head = {
                at: vectors.numbers(batch[place], np.dtype(float)) for place, at in enumerate(numeric)
            }
        return self._head[column]

    def shape_of(self, column: int) -> tuple[int, ...] | None:
        with blaming(self.location):
            return next(
                filter(None, (vectors.first_shape(batch[0]) for batch in self._batches([column], 16))), None
            )

    def row_type(self, columns: Sequence[int]) -> np.dtype:
        types = set()
        for column in columns:
            if column in self._implied:
                raise InputError(
                    f"column {self.names[column]} is an index or a partition's key, and no feature"
                )
            type = vectors.storage_type(self.types[column])
            type = pa.float64() if column in self.printed_columns else vectors.entry_type(type) or type
            if vectors.is_bytes(type):
                raise InputError(
                    f"column {self.names[column]} holds bytes of an unknown type: save it as "
                    "lists of numbers, or add --ignore-columns"
                )
            if not vectors.is_number(type):
                raise InputError(f"column {self.names[column]} holds {type}, not numbers")
            dtype = vectors.numpy_type(type)
            gaps = dtype.kind != "f" and self._may_have_gaps(column)
            types.add(np.promote_types(dtype, np.float32) if gaps else dtype)
        return np.result_type(*types)

    def values(self, column: int) -> Iterator[pa.Array]:
        if column not in self._implied:
            yield from (_without_views(batch[0]) for batch in self._batches([column], 65_536))
        elif isinstance(value := self._implied[column], range):
            yield pa.array(np.arange(value.start, value.stop, value.step))
        else:
            yield pa.repeat(pa.scalar(None if value is None else str(value), pa.string()), self.rows)

    def scan(self, columns: Sequence[int]) -> tuple[int, list[pa.ChunkedArray]]:
        return self.rows, [pa.chunked_array(list(self.values(column))) for column in columns]

    def blocks(self, columns: Sequence[int], widths: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
        edges, row = [0, *itertools.accumulate(widths)], 0
        with blaming(self.location, KINDS[self.format]):
            for batch in self._batches(columns, max(1, min(65_536, 2 * MB // edges[-1]))):
                block = np.empty((len(batch), edges[-1]), dtype, order="F" if len(columns) > 1 else "C")
                for column, values, start, width in zip(columns, batch.columns, edges, widths, strict=False):
                    if self.kinds[column] == "list":
                        vectors.unpack(values, block[:, start : start + width], row, self.names[column])
                    elif self.kinds[column] == "empty":
                        block[:, start : start + width] = np.nan
                    else:
                        block[:, start] = vectors.numbers(values, dtype)
                row += len(block)
                yield block


class ParquetFile(ArrowTable):
    format = "parquet"

    def __init__(self, file: File, keys: Mapping[str, Any]) -> None:
        self.location, self.metadata = file.location, None
        with self._opened() as parquet:
            self.metadata = parquet.metadata
            super().__init__(file, parquet.schema_arrow, parquet.metadata.num_rows, keys)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import parquet

        with self._source() as source:
            yield parquet.ParquetFile(source, metadata=self.metadata, pre_buffer=False, buffer_size=64 * 1024)

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self.names[column] for column in columns]
        with self._opened() as parquet:
            for group in range(parquet.num_row_groups):
                if parquet.metadata.row_group(group).num_rows:
                    for batch in parquet.iter_batches(rows, [group], names, use_threads=False):
                        yield batch.select(names)

    def _may_have_gaps(self, column: int) -> bool:
        metadata: Any = self.metadata
        if metadata.num_columns != len(self.types):
            return True  # Nested columns: the statistics are not numbered as the columns are.
        groups = (metadata.row_group(group) for group in range(metadata.num_row_groups))
        statistics = (group.column(column).statistics for group in groups)
        return any(found is None or found.null_count != 0 for found in statistics)


class IpcFile(ArrowTable):
    """Arrow's file format, also called Feather, or its stream format, in which Hugging Face saves data sets.

    It is mapped, since a writer may put all the rows in one batch.
    """

    format = "arrow"

    def __init__(self, file: File, keys: Mapping[str, Any]) -> None:
        self.location = file.location
        with self._opened() as (schema, batches):
            super().__init__(file, schema, sum(map(len, batches)), keys)

    @contextmanager
    def _opened(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with self._source() as source:
            is_file = source.read(6) == b"ARROW1"
            source.seek(0)
            source = pa.memory_map(self.location) if is_local(self.location) else source
            reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
            yield (
                reader.schema,
                map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader,
            )

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        with self._opened() as (_, batches):
            for batch in batches:
                chosen = batch.select(list(columns))
                yield from (chosen.slice(start, rows) for start in range(0, len(batch), rows))


def _without_views(values: pa.Array) -> pa.Array:
    """Polars writes text as views, which most of Arrow's functions do not take."""
    if pa.types.is_dictionary(values.type):
        return _without_views(values.dictionary).take(values.indices)
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def _kind(type: pa.DataType) -> str:
    if pa.types.is_null(type):
        return "empty"
    return "number" if vectors.is_number(type) else "text" if vectors.entry_type(type) is None else "list"


def arrow_tables(found: Located) -> dict[str, ArrowTable]:
    keys = _partition_keys(list(found.files)) if any("=" in name for name in found.files) else {}
    kind = ParquetFile if found.format == "parquet" else IpcFile
    return {name: kind(file, keys.get(name, {})) for name, file in found.files.items()}


def _partition_keys(names: list[str]) -> dict[str, dict[str, Any]]:
    """What the folders of a Hive-style data set, such as ``year=2024``, say of each file."""
    from pyarrow import dataset

    fields = dict.fromkeys(
        part.partition("=")[0] for name in names for part in name.split("/")[:-1] if "=" in part
    )
    hive = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in fields]))
    return {
        name: dict.fromkeys(fields) | dataset.get_partition_keys(hive.parse(f"/{name}")) for name in names
    }
