"""A table of one or many files as an input."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import arrange
from mwee_dask.storage.readers.arrow_files import arrow_tables
from mwee_dask.storage.readers.columns import as_pictures, assign, find_column
from mwee_dask.storage.readers.csv_dialect import NoRowsError
from mwee_dask.storage.readers.csv_files import CsvFile
from mwee_dask.storage.readers.decoding import Decoding
from mwee_dask.storage.readers.files import File, count, some
from mwee_dask.storage.readers.inputs import Origin, StreamedInput
from mwee_dask.storage.readers.label_tables import joined, labels_of
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.stored import Box, Stored
from mwee_dask.storage.readers.table_files import TableFile

#: What pandas calls an index that has no name. It stores that of one shard and not another's.
_NO_NAME = "__index_level_0__"


class Table:
    """Files with the same columns, in any order. Columns go by their positions in the first."""

    def __init__(self, found: Located, options: ReadOptions) -> None:
        self.found, self.options = found, options
        opened: dict[str, TableFile | None]
        if found.format == "csv":
            opened = {name: _text_table(file, options) for name, file in found.files.items()}
        else:
            opened = {name: table if table.rows else None for name, table in arrow_tables(found).items()}
        self.files = {name: table for name, table in opened.items() if table}
        self.notes = [f"{name} has no rows" for name, table in opened.items() if not table]
        if not self.files:
            raise InputError("holds no rows of numbers")
        self.first = first = next(iter(self.files.values()))
        for table in self.files.values():
            odd = sorted((set(table.names) ^ set(first.names)) - {_NO_NAME})
            repeats = table.names != first.names and any(
                len(set(f.names)) < len(f.names) for f in (table, first)
            )
            if odd or repeats:
                difference = f"only one has {some(odd)}" if odd else "their names repeat"
                raise InputError(f"the columns of {table.location} and {first.location} differ: {difference}")

    def places(self, file: TableFile, columns: Sequence[int]) -> list[int]:
        """Where ``file`` has these columns."""
        if file.names == self.first.names:
            return list(columns)
        place = {name: column for column, name in enumerate(file.names)}
        return [place[self.first.names[column]] for column in columns]

    def contents(self) -> list[tuple[str, str]]:
        return [
            (name or "(no name)", kind) for name, kind in zip(self.first.names, self.first.kinds, strict=True)
        ]

    def find(self, name: str) -> int | None:
        return find_column(self.first.names, name)


def _text_table(file: File, options: ReadOptions) -> TableFile | None:
    try:
        return CsvFile(file, options)
    except NoRowsError:
        return None


class _Ids(Stored):
    """Ids in Arrow's compact form. Text becomes integers if nothing is lost: 7, but not 007."""

    def __init__(self, values: pa.ChunkedArray) -> None:
        is_text = values.type in (pa.string(), pa.large_string())
        if (
            is_text
            and not values.null_count
            and pc.all(pc.match_substring_regex(values, r"^(0|-?[1-9][0-9]{0,17})$")).as_py()
        ):
            values = values.cast(pa.int64())
        elif values.null_count or not (is_text or pa.types.is_integer(values.type)):
            values = values.cast(pa.string())
        self.values, self.shape, self.dtype = values, (len(values),), np.dtype(object)

    def read(self, box: Box) -> np.ndarray:
        return self.values[box[0]].to_numpy()


class TableInput(StreamedInput):
    """``lengths`` counts each file's samples. ``own_labels`` has the ``labels`` columns, by option."""

    def __init__(self, table: Table, labels: dict[str, int]) -> None:
        options, first, self.table, files = table.options, table.first, table, list(table.files.values())
        roles = assign(first, options, labels.values())
        first.row_type(roles.features)  # Fails on what the first rows show, before the whole file is read.
        if roles.id is not None and any(first.names[roles.id] not in file.names for file in files):
            roles.id = None
        kept = list(dict.fromkeys(column for column in (roles.id, *labels.values()) if column is not None))
        scans = [file.scan(table.places(file, kept)) for file in files]
        # A column that was empty in the first rows may have turned out to have numbers further down.
        for column in [column for column, kind in enumerate(first.kinds) if kind == "empty"]:
            if any(file.kinds[table.places(file, [column])[0]] == "number" for file in files):
                first.kinds[column] = "number"
        roles = replace(assign(first, options, labels.values()), id=roles.id)
        self.columns = roles.features
        self.lengths = {name: rows for name, (rows, _) in zip(table.files, scans, strict=True)}
        shapes = [self._shape_of(column) for column in self.columns]
        self.widths = [math.prod(shape) for shape in shapes]
        shape = sum(self.lengths.values()), sum(self.widths)
        names = [first.names[column] for column in self.columns]
        details = {"files": list(table.files), "columns": names, "has_header": first.has_header}
        details["n_columns"] = len(first.names)
        origin = Origin(
            table.found.location, table.found.format, list(table.found.files.values()), details=details
        )
        dtype = np.result_type(*{file.row_type(table.places(file, self.columns)) for file in files})
        options = replace(as_pictures(options, shapes[0]) if len(shapes) == 1 else options, sample_axis="0")
        super().__init__(origin, shape, arrange(shape, options), Decoding.of(dtype, {}, options.nodata))
        if first.has_header and not any(shapes):
            self.feature_names = names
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
        whole = {column: joined([values[at] for _, values in scans]) for at, column in enumerate(kept)}
        self.names = _index_ranges(files) if roles.id is None else _Ids(whole[roles.id])
        self.own_labels = {option: labels_of(whole[column]) for option, column in labels.items()}
        if (text := roles.text) is not None:
            self.text = lambda: (
                piece.cast(pa.large_string()).to_numpy(zero_copy_only=False)
                for file in files
                for piece in file.values(*table.places(file, [text]))
            )

    def _shape_of(self, column: int) -> tuple[int, ...]:
        table = self.table
        if table.first.kinds[column] != "list":
            return ()
        found = (file.shape_of(*table.places(file, [column])) for file in table.files.values())
        if (shape := next(filter(None, found), None)) is None:
            raise InputError(f"column {table.first.names[column]} has only empty lists")
        return shape

    def stored_blocks(self) -> Iterator[np.ndarray]:
        for file in self.table.files.values():
            yield from file.blocks(
                self.table.places(file, self.columns), self.widths, self.decoding.stored_type
            )


def _index_ranges(files: list[TableFile]) -> Stored | None:
    """The frames' indexes, unless they only count each file's rows from 0."""
    ranges = [file.index_range for file in files if file.index_range]
    if len(ranges) < len(files) or all(values == range(len(values)) for values in ranges):
        return None
    return _Ids(pa.chunked_array([np.arange(values.start, values.stop, values.step) for values in ranges]))
