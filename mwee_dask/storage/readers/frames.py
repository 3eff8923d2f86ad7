"""pandas and Polars frames, whose columns get the roles that they would get in a file."""

import math
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError
from mwee_dask.storage.readers.columns import Roles, as_pictures, set_aside
from mwee_dask.storage.readers.csv_dialect import column_kind
from mwee_dask.storage.readers.files import require, some
from mwee_dask.storage.readers.stored import Box, InMemory, Stored
from mwee_dask.storage.readers.table_files import HEAD_ROWS, Columns

_VECTOR_ROWS = 4096


class FrameColumns(Columns):
    def __init__(self, frame: Any) -> None:
        super().__init__()
        self.frame, self.is_pandas = frame, hasattr(frame, "iloc")
        self.names = [str(name) for name in frame.columns]
        self.kinds = [self._kind(column, dtype) for column, dtype in enumerate(frame.dtypes)]

    def _kind(self, column: int, dtype: Any) -> str:
        if dtype.kind in "biufc" if self.is_pandas else dtype.is_numeric() or str(dtype) == "Boolean":
            return "number"
        cells = [cell for cell in self._cells(column, 0, HEAD_ROWS) if cell is not None]
        if any(isinstance(cell, list | tuple | np.ndarray | dict) for cell in cells):
            require("pyarrow", "tables")
            from mwee_dask.storage.readers import vectors

            type = self._arrow(column, 0, HEAD_ROWS).type
            if vectors.is_record(type):
                self.doubtful_columns.add(column)
            return "text" if vectors.entry_type(type) is None else "list"
        if (
            kind := column_kind([str(cell + 0 if isinstance(cell, bool) else cell) for cell in cells])
        ) == "list":
            self.printed_columns.add(column)
        return kind

    def _cells(self, column: int, start: int, stop: int) -> list[Any]:
        if self.is_pandas:
            cells = self.frame.iloc[start:stop, column]
            return [None if absent else cell for cell, absent in zip(cells, cells.isna(), strict=True)]
        return self.frame.to_series(column)[start:stop].to_list()

    def _arrow(self, column: int, start: int, stop: int) -> Any:
        arrow = require("pyarrow", "tables")
        if not self.is_pandas:
            return self.frame.to_series(column)[start:stop].rechunk().to_arrow()
        cells = self._cells(column, start, stop)
        return arrow.array([cell.tolist() if getattr(cell, "ndim", 1) > 1 else cell for cell in cells])

    def numbers(self, column: int, rows: slice = slice(None)) -> np.ndarray:
        if not self.is_pandas:
            values = self.frame.to_series(column)[rows].to_numpy()
        elif isinstance((cells := self.frame.iloc[rows, column]).dtype, np.dtype) and cells.dtype.kind != "O":
            values = cells.to_numpy()
        else:
            own = getattr(cells.dtype, "numpy_dtype", object) if cells.dtype.kind in "biuf" else object
            values = cells.to_numpy(np.promote_types(own, np.float32), na_value=np.nan)
        return as_numbers(values, self.names[column]) if values.dtype.kind == "O" else values

    def head(self, column: int) -> np.ndarray:
        return self.numbers(column, slice(HEAD_ROWS)).real.astype(float)

    def shape_of(self, column: int) -> tuple[int, ...] | None:
        require("pyarrow", "tables")
        from mwee_dask.storage.readers import vectors

        starts = range(0, len(self.frame), 16)
        return next(
            filter(None, (vectors.first_shape(self._arrow(column, at, at + 16)) for at in starts)), None
        )

    def vectors(self, column: int, width: int) -> np.ndarray:
        from mwee_dask.storage.readers import vectors

        entry = vectors.entry_type(self._arrow(column, 0, HEAD_ROWS).type)
        dtype = np.promote_types(float if entry is None else vectors.numpy_type(entry), np.float32)
        rows = np.empty((len(self.frame), width), dtype)
        for start in range(0, len(rows), _VECTOR_ROWS):
            stop = start + _VECTOR_ROWS
            vectors.unpack(self._arrow(column, start, stop), rows[start:stop], start, self.names[column])
        return rows


class Frame(Stored):
    """Columns of numbers, which may differ in type, put side by side a block of rows at a time."""

    in_memory = True

    def __init__(self, columns: list[np.ndarray]) -> None:
        self.columns, self.shape = columns, (len(columns[0]), len(columns))
        self.dtype = np.result_type(*{column.dtype for column in columns})

    def read(self, box: Box) -> np.ndarray:
        return np.array([column[box[0]] for column in self.columns[box[1]]], self.dtype).T


def frame_features(
    frame: Any, options: ReadOptions
) -> tuple[Stored, ReadOptions, list[str] | None, list[str]]:
    """The features, the options to read them by, their names, and notes on the other columns."""
    table = FrameColumns(frame)
    roles = Roles(list(range(len(table.names))))
    try:
        set_aside(table, roles)
    except AmbiguousInputError as error:
        lists = [name for name, kind in zip(table.names, table.kinds, strict=True) if kind == "list"]
        raise InputError(
            f"several columns hold lists ({some(lists)}): pass a frame with one of them"
        ) from error
    if not roles.features:
        raise InputError("no column of numbers is left for the features")
    if table.kinds[column := roles.features[0]] != "list":
        names = [table.names[column] for column in roles.features]
        return Frame([table.numbers(column) for column in roles.features]), options, names, roles.notes
    if (shape := table.shape_of(column)) is None:
        raise InputError(f"column {table.names[column]} has only empty lists")
    rows = InMemory(table.vectors(column, math.prod(shape)))
    return rows, as_pictures(options, shape), None, roles.notes


def as_numbers(values: np.ndarray, name: str | None = None) -> np.ndarray:
    """Objects or text as floats. ``name`` is that of the column, if ``values`` are one."""
    try:
        return values.astype(np.float64)
    except ValueError as error:
        for (row, column), value in np.ndenumerate(values.reshape(len(values), -1)):
            try:
                np.float64(value)
            except ValueError:
                raise InputError(
                    f"row {row}, column {name or column} holds {str(value)!r}, which is not a number"
                ) from error
        raise InputError("the samples differ in length") from error
