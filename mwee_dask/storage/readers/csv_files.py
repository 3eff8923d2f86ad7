"""A text table, streamed by Arrow."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mwee_dask.errors import InputError
from mwee_dask.limits import MAX_TABLE_COLUMNS
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import vectors
from mwee_dask.storage.readers.csv_dialect import (
    LONGEST_LINE,
    MISSING,
    is_comment,
    is_number,
    sniff,
    to_number,
)
from mwee_dask.storage.readers.files import File, blaming, count, open_file
from mwee_dask.storage.readers.locate import COMPRESSIONS
from mwee_dask.storage.readers.stored import MB
from mwee_dask.storage.readers.table_files import HEAD_ROWS, TableFile
from mwee_dask.storage.stores import is_local


@contextmanager
def _opened(location: str) -> Iterator[Any]:
    compression = COMPRESSIONS.get("." + location.rpartition(".")[2].lower())
    with ExitStack() as stack:
        source = location if is_local(location) else stack.enter_context(open_file(location))
        yield stack.enter_context(pa.input_stream(source, compression=compression))


@contextmanager
def open_text(location: str) -> Iterator[io.TextIOWrapper]:
    with _opened(location) as stream:
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise InputError(
                "is neither UTF-8 text nor an array file. Save a table as CSV in UTF-8"
            ) from error


class CsvFile(TableFile):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file.location)
        with blaming(self.location, "a text table"):
            lines = self._first_lines()
            self.dialect = dialect = sniff(lines, options)
        self.kinds, self.notes, self.has_header = dialect.kinds, dialect.notes, dialect.names is not None
        self.keys = [str(column) for column in range(len(self.kinds))]
        self.names = dialect.names or self.keys
        self.printed_columns = {column for column, kind in enumerate(self.kinds) if kind == "list"}
        keys = [cells[0] for cells in dialect.rows]
        self.starts_with_keys = dialect.declared_rows is not None or (
            not self.has_header and self.kinds[0] == "text" and len(set(keys)) >= 0.99 * len(keys)
        )
        # Arrow pays for each column of each block, and holds up to 32 blocks ahead.
        self.block_size = min(6 * MB, max(MB, 512 * max(map(len, lines))))
        #: Rows of nothing but separators, by their numbers among the rows that Arrow gives.
        self.blank_rows = np.empty(0, np.int64)

    def _first_lines(self) -> list[str]:
        lines, size = list[str](), 0
        with open_text(self.location) as text:
            while (
                len(lines) < HEAD_ROWS
                and (size < MB or len(lines) < 32)
                and (line := text.readline(LONGEST_LINE))
            ):
                if "\0" in line:
                    raise InputError("is neither UTF-8 text nor an array file. Save a table as CSV in UTF-8")
                if len(line) == LONGEST_LINE:
                    raise InputError(f"has a line of over 2 MB; the limit is {MAX_TABLE_COLUMNS:,} columns")
                lines.append(line)
                size += len(line)
        return lines

    def head(self, column: int) -> np.ndarray:
        return np.array([to_number(cells[column]) for cells in self.dialect.rows])

    def shape_of(self, column: int) -> tuple[int, ...] | None:
        with blaming(self.location, "a text table"):
            cells = (part[at : at + 16] for part in self.values(column) for at in range(0, len(part), 16))
            return next(filter(None, map(vectors.first_shape, cells)), None)

    def row_type(self, columns: Sequence[int]) -> np.dtype:
        columns = [column for column in columns if column not in self.printed_columns]
        first = (cells[column] for cells in self.dialect.rows for column in columns)
        if not all(is_number(cell) or cell in MISSING for cell in itertools.islice(first, 20_000)):
            with blaming(self.location, "a text table"):
                raise self._text_among_numbers(columns)
        return np.dtype(np.float64)

    def _batches(self, columns: Sequence[int], type: pa.DataType) -> Iterator[pa.RecordBatch]:
        from pyarrow import csv

        dialect, ragged = self.dialect, []

        def on_ragged_row(row: Any) -> str:
            blank = not row.text.strip(' \t\x1a"' + dialect.separator)
            if blank or is_comment(row.text.split(dialect.separator)):
                return "skip"
            ragged.append(row)
            return "error"

        keys = [self.keys[column] for column in columns]
        reading = csv.ReadOptions(
            use_threads=False, block_size=self.block_size, skip_rows=dialect.skip, column_names=self.keys
        )
        parsing = csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char='"' if dialect.quoting else False,
            newlines_in_values=dialect.quoting and ("text" in self.kinds or "list" in self.kinds),
            invalid_row_handler=on_ragged_row,
        )
        converting = csv.ConvertOptions(
            column_types={
                self.keys[at]: pa.string() if at in self.printed_columns else type for at in columns
            },
            include_columns=keys,
            null_values=MISSING,
            decimal_point=dialect.decimal,
        )
        with _opened(self.location) as stream:
            try:
                yield from csv.open_csv(stream, reading, parsing, converting)
            except pa.ArrowInvalid as error:
                if ragged:
                    row = ragged[0]
                    raise InputError(
                        f"the line that starts {row.text[:40]!r} has {count(row.actual_columns, 'field')} "
                        f"where the others have {row.expected_columns:,}: is the file truncated?"
                    ) from error
                if "UTF8" in str(error):
                    raise InputError("is not UTF-8 text. Save it as CSV in UTF-8") from error
                raise

    def scan(self, columns: Sequence[int]) -> tuple[int, list[pa.ChunkedArray]]:
        # Blank rows are blank in any one column, so the others are converted only if that has gaps.
        probe = next(column for column, kind in enumerate(self.kinds) if kind != "empty")
        empty = [column for column, kind in enumerate(self.kinds) if kind == "empty"]
        wanted = list(dict.fromkeys([*columns, probe, *empty]))
        rows, gaps, last, kept = 0, False, "", [list[Any]() for _ in columns]
        with blaming(self.location, "a text table"):
            for batch in self._batches(wanted, pa.string()):
                rows += len(batch)
                gaps = gaps or pc.any(_is_blank(batch[str(probe)])).as_py()
                last = batch[str(probe)][-1].as_py() if len(batch) else last
                for chunks, column in zip(kept, columns, strict=True):
                    chunks.append(batch[str(column)])
                for column in empty:
                    if not pc.all(_is_blank(batch[str(column)]), min_count=0).as_py():
                        self.kinds[column] = "number"
            if self.dialect.declared_rows not in (None, rows):
                raise InputError(
                    f"its first line counts {self.dialect.declared_rows:,} rows, and it has {rows:,}: "
                    "if it was cut short on purpose, delete that line"
                )
            are_words = self.starts_with_keys and self.dialect.separator == " "
            if not are_words and re.fullmatch(r"(grand )?totals?|sum|mean|average", last.strip(" :").lower()):
                raise InputError(f"its last row, {last!r}, is a summary and no sample: delete it")
            values = [pa.chunked_array(chunks, pa.string()) for chunks in kept]
            if gaps:
                blank = np.concatenate(
                    [_blank_rows(batch) for batch in self._batches(range(len(self.keys)), pa.string())]
                )
                self.blank_rows, values = np.flatnonzero(blank), [column.filter(~blank) for column in values]
        if len(self.blank_rows):
            self.notes.append(f"left out {count(len(self.blank_rows), 'row')} with nothing but separators")
        return rows - len(self.blank_rows), values

    def _blank_among(self, start: int, rows: int) -> np.ndarray:
        return self.blank_rows[slice(*self.blank_rows.searchsorted([start, start + rows]))] - start

    def values(self, column: int) -> Iterator[pa.Array]:
        start = 0
        with blaming(self.location, "a text table"):
            for batch in self._batches([column], pa.string()):
                blank = self._blank_among(start, len(batch))
                yield batch[0].take(np.delete(np.arange(len(batch)), blank)) if len(blank) else batch[0]
                start += len(batch)

    def _with_vectors(self, batch: pa.RecordBatch, widths: Sequence[int], start: int) -> np.ndarray:
        block = np.empty((len(batch), sum(widths)))
        for key, cells, end, width in zip(
            batch.schema.names, batch.columns, np.cumsum(widths), widths, strict=True
        ):
            if int(key) in self.printed_columns:
                vectors.unpack(cells, block[:, end - width : end], start, self.names[int(key)])
            else:
                block[:, end - 1] = vectors.numbers(cells, block.dtype)
        return block

    def blocks(self, columns: Sequence[int], widths: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
        start, plain = 0, [column for column in columns if column not in self.printed_columns]
        with blaming(self.location, "a text table"):
            try:
                for batch in self._batches(columns, pa.float64()):
                    if len(plain) < len(columns):
                        block = self._with_vectors(batch, widths, start)
                    else:
                        block = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))
                    blank = self._blank_among(start, len(block))
                    start += len(block)
                    yield np.delete(block, blank, axis=0) if len(blank) else block
            except pa.ArrowInvalid as error:
                raise self._text_among_numbers(plain, start) from error

    def _text_among_numbers(self, columns: Sequence[int], first_row: int = 0) -> InputError:
        """Arrow does not say where it failed, so the cells are searched from ``first_row``."""
        decimal = self.dialect.decimal
        for row, cells in self._rows_of_text(columns, first_row):
            for column, cell in zip(columns, cells, strict=True):
                if cell in MISSING:
                    continue
                if not is_number(cell.strip(" \t")):
                    cause = "which is not a number"
                elif ",."[decimal == ","] in cell:
                    cause = f"but the decimal mark is {decimal!r} (see --decimal)"
                else:
                    continue
                place = f"row {row} (line {self._line_of(row)}), column {self.names[column] or column}"
                return InputError(f"{place} holds {cell[:40]!r}, {cause}")
        return InputError("has text among its numbers")

    def _rows_of_text(self, columns: Sequence[int], first_row: int) -> Iterator[tuple[int, Sequence[str]]]:
        row = 0
        for batch in self._batches(columns, pa.string()):
            if row + len(batch) > first_row:
                yield from enumerate(zip(*(cells.to_pylist() for cells in batch.columns), strict=True), row)
            row += len(batch)

    def _line_of(self, row: int) -> int:
        with open_text(self.location) as text:
            lines = itertools.islice(enumerate(text, 1), self.dialect.skip, None)
            full = (
                number
                for number, line in lines
                if self.dialect.separator in line or (len(self.keys) == 1 and line.strip())
            )
            return next(itertools.islice(full, row, None), self.dialect.skip + row + 1)


def _is_blank(column: pa.Array) -> pa.Array:
    return pc.equal(pc.binary_length(pc.utf8_trim_whitespace(column)), 0)


def _blank_rows(batch: pa.RecordBatch) -> np.ndarray:
    blank = np.ones(len(batch), bool)
    for column in batch.columns:
        if blank.any():
            blank &= _is_blank(column).to_numpy(zero_copy_only=False)
    return blank
