"""A table of one or many files as an input, and a table as a file of labels."""

import csv
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import arrange
from mwee_dask.storage.readers.columns import assign, find_column, select
from mwee_dask.storage.readers.csv_dialect import NoRowsError
from mwee_dask.storage.readers.csv_files import CsvFile, open_text
from mwee_dask.storage.readers.files import File, blaming, count, some
from mwee_dask.storage.readers.inputs import Origin, StreamedInput, as_text
from mwee_dask.storage.readers.labels import Labels
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.parquet_files import ParquetFile
from mwee_dask.storage.readers.samples import Decoding
from mwee_dask.storage.readers.stored import Box, InMemory, Stored
from mwee_dask.storage.readers.table_files import TableFile


class Table:
    """Files with the same columns."""

    def __init__(self, found: Located, options: ReadOptions) -> None:
        self.found, self.options = found, options
        self.files: dict[str, TableFile] = {}
        self.notes: list[str] = []
        for name, file in found.files.items():
            if (table := _open_file(file, found.format, options)) is None:
                self.notes.append(f"{name} has no rows")
            else:
                self.files[name] = table
        if not self.files:
            raise InputError("holds no rows of numbers")
        self.first = first = next(iter(self.files.values()))
        for table in self.files.values():
            if table.names != first.names:
                odd = sorted(set(table.names) ^ set(first.names))
                difference = f"only one has {some(odd)}" if odd else "they are in another order"
                raise InputError(f"the columns of {table.location} and {first.location} differ: {difference}")

    def contents(self) -> list[tuple[str, str]]:
        return [
            (name or "(no name)", kind) for name, kind in zip(self.first.names, self.first.kinds, strict=True)
        ]

    def find(self, name: str) -> int | None:
        return find_column(self.first.names, name)


def _open_file(file: File, format: str, options: ReadOptions) -> TableFile | None:
    if format == "parquet":
        table = ParquetFile(file)
        return table if table.metadata.num_rows else None
    try:
        return CsvFile(file, options)
    except NoRowsError:
        return None


class _Ids(Stored):
    """Ids in Arrow's compact form. Text becomes integers if nothing is lost: 7, but not 007."""

    def __init__(self, values: pa.ChunkedArray) -> None:
        is_text = values.type in (pa.string(), pa.large_string())
        if is_text and pc.all(pc.match_substring_regex(values, r"^(0|-?[1-9][0-9]{0,17})$")).as_py():
            values = values.cast(pa.int64())
        elif values.null_count or not (is_text or pa.types.is_integer(values.type)):
            values = values.cast(pa.string())
        self.values, self.shape, self.dtype = values, (len(values),), np.dtype(object)

    def read(self, box: Box) -> np.ndarray:
        return self.values[box[0]].to_numpy()


class TableInput(StreamedInput):
    """``lengths`` counts each file's samples, and ``own_labels`` is the ``truth`` column."""

    def __init__(self, table: Table, truth: int | None) -> None:
        options, first, self.files = table.options, table.first, list(table.files.values())
        roles = assign(first, options, truth)
        first.row_type(roles.features)  # Fails on what the first rows show, before the whole file is read.
        kept = [column for column in (roles.id, truth) if column is not None]
        scans = [file.scan(kept) for file in self.files]
        # A column that was empty in the first rows may have turned out to have numbers further down.
        if filled := [
            c
            for c, kind in enumerate(first.kinds)
            if kind == "empty" and any(f.kinds[c] != kind for f in self.files)
        ]:
            first.kinds[:] = [
                "number" if column in filled else kind for column, kind in enumerate(first.kinds)
            ]
        roles = replace(assign(first, options, truth), id=roles.id)
        self.columns, self.lengths = (
            roles.features,
            {name: rows for name, (rows, _) in zip(table.files, scans, strict=True)},
        )
        widths, types = zip(*(file.row_type(self.columns) for file in self.files), strict=True)
        if len(set(widths)) > 1:
            raise InputError(f"the shards' lists differ in length: {some(sorted(set(widths)))}")
        shape = sum(self.lengths.values()), widths[0]
        names = [first.names[column] for column in self.columns]
        details = {"files": list(table.files), "columns": names, "has_header": first.has_header}
        origin = Origin(
            table.found.location, table.found.format, list(table.found.files.values()), details=details
        )
        decoding = Decoding.of(InMemory(np.empty(0, np.result_type(*set(types)))), options.nodata)
        super().__init__(origin, shape, arrange(shape, replace(options, sample_axis="0")), decoding)
        span = (
            f"column {names[0]}"
            if len(names) == 1
            else f"{count(len(names), 'column')}, {names[0]} to {names[-1]}"
        )
        self.notes += [
            f"the features are {span}{'' if first.has_header else '; there is no header'}",
            *roles.notes,
            *table.notes,
        ]
        self.notes += [
            note if len(table.files) == 1 else f"{name}: {note}"
            for name, file in table.files.items()
            for note in file.notes
        ][:10]
        whole = {column: _joined([values[at] for _, values in scans]) for at, column in enumerate(kept)}
        self.names = None if roles.id is None else _Ids(whole[roles.id])
        self.own_labels = None if truth is None else _labels(whole[truth])

    def stored_blocks(self) -> Iterator[np.ndarray]:
        return (
            block for file in self.files for block in file.blocks(self.columns, self.decoding.stored_type)
        )


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _labels(values: pa.ChunkedArray) -> Labels:
    values = values.cast(pa.string()).fill_null("")
    names = values.unique()
    return Labels.of_codes(pc.index_in(values, names).to_numpy(), names.to_pylist())


def labels_from_table(found: Located, name: str | None, n_samples: int) -> Labels:
    """A column of a small table. A text file has a header if it has a row too many, or if NAME is in it."""
    with blaming(found.location, "a table"):
        if found.format == "parquet":
            file = ParquetFile(found.first)
            names, columns = file.names, file.scan(range(len(file.names))[:4])[1]
            chosen = _label_column(names, name)
            labels = _labels(file.scan([chosen])[1][0])
            keys = [
                as_text(values.to_numpy())
                for column, values in enumerate(columns)
                if column != chosen and file.kinds[column] != "list"
            ]
            return replace(labels, keys=keys)
        with open_text(found.location) as text:
            first = text.readline()
        separator = max(",;\t", key=first.count)
        with open_text(found.location) as text:
            rows = [row for row in csv.reader(text, delimiter=separator) if row]
        if len(rows) == 1 and name is None:
            return Labels.of(np.array(rows[0] if len(rows[0]) > 1 else rows[0][0].split()))
        if len({len(row) for row in rows}) != 1:
            raise InputError("its rows differ in length")
        has_header = len(rows) == n_samples + 1 or (name in rows[0] and not str(name).isdigit())
        names = rows.pop(0) if has_header else [str(column) for column in range(len(rows[0]))]
        chosen, cells = _label_column(names, name), np.array(rows, object).reshape(-1, len(names))
        keys = [cells[:, column] for column in range(len(names))[:4] if column != chosen]
        return replace(Labels.of(cells[:, chosen]), keys=keys)


def _label_column(names: list[str], name: str | None) -> int:
    if name is not None:
        return select(names, name, "--truth")[0]
    named = [column for column, text in enumerate(names) if text and not text.startswith("__index")]
    if len(named) != 1:
        raise InputError(
            f"say which column has the labels, as --truth FILE:NAME: there are {some(names, 12)}"
        )
    return named[0]
