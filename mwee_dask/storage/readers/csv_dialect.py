"""How a text table is written, judged from its first lines: separator, decimal mark and header.

General sniffers cannot know that the body is numbers. They take pandas' header of 0, 1, 2 for a
sample, split 1,5;2,5 at the commas, and skip a short first row. Knowing it settles these cases.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.limits import MAX_TABLE_COLUMNS
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError
from mwee_dask.storage.readers.printed_vectors import collapsed, is_vector

MISSING = (
    "",
    " ",
    "NA",
    "N/A",
    "n/a",
    "na",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    "None",
    "?",
)
LONGEST_LINE = 2**21
_SEPARATORS = ("\t", ";", "|", ",", " ")
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
#: A number with a unit, a currency or grouped digits: wrong in a feature, but no name either.
_DRESSED_NUMBER = re.compile(r"[\s$€£(+\-\u2212']*\d[\d.,\s'\u2019]*([eE][+\-\u2212]?\d+)?[%)€\-]?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_HEADER_CHOICES = [("--header yes", "it names the columns"), ("--header no", "it is a sample")]


class NoRowsError(InputError):
    """A text file with a header at most."""


@dataclass
class Dialect:
    separator: str
    decimal: str
    #: Lines before the first sample.
    skip: int
    #: None if there is no header.
    names: list[str] | None
    #: The first samples, and for each column whether it holds a "number", a "list" or "text", or is "empty".
    rows: list[list[str]]
    kinds: list[str]
    #: Quotes enclose cells. Among word vectors they are words, or parts of words.
    quoting: bool = True
    #: The number of samples, where a first line gives it, as word2vec's does.
    declared_rows: int | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class _Row:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return is_comment(self.cells)


def is_comment(cells: Sequence[str]) -> bool:
    """A row that starts with an id such as #7, or with a spreadsheet's #DIV/0!, is none."""
    first = cells[0]
    if not first.startswith("#") or first in MISSING:
        return False
    if len(cells) > 8 and all(is_number(cell) and "." in cell for cell in cells[1:-1]):
        return False  # Among word vectors, # is a word.
    return not first[1:2].strip() or not any(map(is_number, cells[1:]))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def to_number(cell: str) -> float:
    return float(cell.replace(",", ".")) if is_number(cell) else np.nan


def sniff(lines: Sequence[str], options: ReadOptions) -> Dialect:
    if options.header not in (None, "yes", "no"):
        raise InputError(f"--header is yes or no, not {options.header!r}")
    if options.decimal not in (None, "point", "comma"):
        raise InputError(f"--decimal is point or comma, not {options.decimal!r}")
    last = _last_lines(lines)
    separator = max(_SEPARATORS, key=lambda candidate: _digits_in_numbers(last, candidate))
    quoting = _uses_quotes(lines, separator)
    rows, declared = _split(lines, separator, quoting), None
    if _is_count_line(rows):
        declared = int(rows.pop(0).cells[0])
    body = [row for row in rows if not row.is_comment and any(map(_is_numeric, row.cells))]
    if not body:
        raise (InputError if len(rows) > 1 else NoRowsError)("holds no rows of numbers")
    width = Counter(len(row.cells) for row in reversed(body)).most_common(1)[0][0]
    if width > MAX_TABLE_COLUMNS:
        raise InputError(
            f"has {width:,} columns, and the limit is {MAX_TABLE_COLUMNS:,}: save it as an array"
        )
    body = [row for row in body if len(row.cells) == width]
    kinds = [
        column_kind(column) for column in zip(*(row.cells for row in body[len(body) > 1 :]), strict=True)
    ]
    header, start = _find_header(rows, body, kinds, options)
    samples = [row.cells for row in rows[start:] if len(row.cells) == width and not row.is_comment]
    if not samples:
        raise NoRowsError("holds no rows of numbers")
    numbers = [cell for cells in samples for cell, kind in zip(cells, kinds, strict=True) if kind == "number"]
    dialect = Dialect(
        separator, _decimal(numbers, separator, options), rows[start].first_line - 1, None, samples, kinds
    )
    dialect.quoting, dialect.declared_rows = quoting, declared
    if titles := [row for row in rows[:start] if row is not header]:
        dialect.notes.append(
            f"line {titles[0].first_line} and any like it above the table are skipped as a title"
        )
    if header:
        dialect.names = [""] * (width - len(header.cells)) + header.cells
        dialect.names[0] = dialect.names[0].removeprefix("#").strip()
        if any(map(is_number, header.cells)):
            dialect.notes.append(f"line {header.first_line} is read as the header")
    return dialect


def _is_numeric(cell: str) -> bool:
    return is_number(cell) or is_vector(cell)


def _last_lines(lines: Sequence[str]) -> list[str]:
    """The last few, with a number in place of each vector. One vector may take many lines."""
    last = "".join(lines[-8:])
    is_broken = any(line.startswith(" ") for line in lines[-8:]) and "[" in "".join(lines)
    return collapsed("".join(lines) if is_broken else last).splitlines()[-8:]


def _uses_quotes(lines: Sequence[str], separator: str) -> bool:
    """They do not if the rows have one length without, and a quote is never closed or none is seen."""
    if separator not in " \t" or len({line.count(separator) for line in lines[1:] if line.strip()}) != 1:
        return True
    cells = [cell for line in lines if '"' in line for cell in line.rstrip("\r\n").split(separator)]
    unclosed = any(cell.startswith('"') and not re.fullmatch(r'"([^"]|"")*"', cell) for cell in cells)
    return not (unclosed or (separator == " " and not cells))


def _is_count_line(rows: list[_Row]) -> bool:
    """word2vec's first line: the number of words, and the length of their vectors."""
    counts = list(filter(None, rows[0].cells)) if len(rows) > 1 else []
    if len(counts) != 2 or not all(map(str.isdecimal, counts)):
        return False
    return int(counts[1]) > 1 and sum(map(is_number, rows[1].cells[1:])) == int(counts[1])


def _split(lines: Sequence[str], separator: str, quoting: bool) -> list[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE)
    rows, line = [], 0
    for cells in reader:
        cells = [cell.strip(" \t\x1a") for cell in cells]
        if any(cells):
            rows.append(_Row(line + 1, reader.line_num, cells))
        line = reader.line_num
    return rows


def _digits_in_numbers(lines: Sequence[str], separator: str) -> int:
    rows = [line.split(separator) for line in lines if separator in line]
    return sum(len(cell) for cells in rows for raw in cells if is_number(cell := raw.strip().strip('"')))


def column_kind(column: Sequence[str]) -> str:
    filled = [cell for cell in column if cell not in MISSING]
    if not filled:
        return "number" if any(column) else "empty"
    if not is_number(filled[0]) and 2 * sum(map(is_vector, filled[:16])) > len(filled[:16]):
        return "list"
    numbers = sum(is_number(cell) or _DRESSED_NUMBER.fullmatch(cell) is not None for cell in filled)
    return "number" if 2 * numbers >= len(filled) else "text"


def _find_header(
    rows: list[_Row], body: list[_Row], kinds: list[str], options: ReadOptions
) -> tuple[_Row | None, int]:
    """The header, and the index in ``rows`` of the first sample."""
    width, numeric = len(kinds), [column for column, kind in enumerate(kinds) if kind == "number"]

    lists = [column for column, kind in enumerate(kinds) if kind == "list"]

    def is_sample(row: _Row) -> bool:
        if lists and len(row.cells) == width:
            cells = [row.cells[column] for column in lists]
            if any(map(is_vector, cells)) or not all(cell in MISSING for cell in cells):
                return any(map(is_vector, cells))
        cells = [row.cells[column] for column in numeric] if len(row.cells) == width else row.cells
        filled = [cell for cell in cells if cell]
        enough = 2 * sum(is_number(cell) or cell in MISSING for cell in filled) > len(filled)
        return enough and not row.is_comment

    start = next((index for index, row in enumerate(rows) if is_sample(row)), rows.index(body[0]))
    first = rows[start]
    if options.header == "no":
        return None, next(index for index, row in enumerate(rows) if len(row.cells) == width or row is first)
    named = [
        index
        for index, row in enumerate(rows[:start])
        if len(row.cells) == width and 2 * sum(map(bool, row.cells[1:])) >= width - 1
    ]
    if named:
        # Rows of text below the header are not skipped: they are reported as text among the numbers.
        index = next((index for index in named if not rows[index].is_comment), named[-1])
        # Only TrackMate is known to put more names, and units, under its own.
        return rows[index], start if {"TRACK_ID", "POSITION_X"} <= set(rows[index].cells) else index + 1
    if start and len(rows[start - 1].cells) == width - 1 > 1 and _names_rows(body, kinds):
        return rows[start - 1], start  # R leaves the column of row names without a name.
    if len(first.cells) == width and (
        options.header == "yes" or _is_header(first, body[1:], numeric, options)
    ):
        return first, start + 1
    return None, start


def _names_rows(body: list[_Row], kinds: list[str]) -> bool:
    column = [row.cells[0] for row in body]
    return (kinds[0] == "text" or all(map(str.isdigit, column))) and len(set(column)) == len(column)


def _is_header(first: _Row, below: list[_Row], numeric: list[int], options: ReadOptions) -> bool:
    """Whether a row of numbers names the columns, as pandas' 0, 1, 2 and a spectrum's wavelengths do."""
    asked: Collection[str] = ",".join(
        filter(None, (options.id, options.truth, options.ignore_columns))
    ).split(",")
    if any(cell and not is_number(cell) and cell in asked for cell in first.cells):
        return True
    columns = [column for column in numeric if is_number(first.cells[column])]
    values = np.array([[to_number(row.cells[column]) for column in columns] for row in (first, *below[:20])])
    steps = np.diff(values, axis=1)
    words = [
        first.cells[column]
        for column in numeric
        if column not in columns and first.cells[column] not in MISSING
    ]
    if len(columns) >= 2 and below:
        counts = first.cells[columns[0]] in ("0", "1") and (steps[0] == 1).all() and not (steps[1] == 1).all()
        if counts and (len(columns) >= 8 or words or not first.cells[0] or (values[1:] % 1 > 0).any()):
            return True
        ordered = np.abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
        even = (
            len(columns) >= 4
            and np.allclose(steps[0], steps[0, 0])
            and not np.allclose(steps[1], steps[1, 0])
        )
        if (counts and len(columns) > 2) or (
            ordered[0] and (even or (len(columns) >= 10 and ordered.mean() <= 0.5))
        ):
            raise AmbiguousInputError(f"line {first.first_line} may be a header or a sample", _HEADER_CHOICES)
    if words:
        place = f"line {first.first_line}, column {first.cells.index(words[0])}"
        raise InputError(
            f"{place} holds {words[0]!r}, which is not a number. "
            "If that line names the columns, add --header yes"
        )
    return False


def _decimal(numbers: list[str], separator: str, options: ReadOptions) -> str:
    if options.decimal:
        return "." if options.decimal == "point" else ","
    marked = {mark: [cell for cell in numbers if mark in cell and is_number(cell)] for mark in ".,"}
    mark = max(marked, key=lambda mark: len(marked[mark]))
    unusual = mark == ("." if separator == ";" else ",")
    if unusual and marked[mark] and all(map(_GROUPED.fullmatch, marked[mark])):
        word = "point" if mark == "." else "comma"
        raise InputError(
            f"{marked[mark][0]} may have a decimal {word} or a thousands separator: "
            f"add --decimal {word}, or save the numbers without separators"
        )
    return mark
