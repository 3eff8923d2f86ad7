"""Labels from a table's column."""

import csv
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.arrow_files import arrow_tables
from mwee_dask.storage.readers.columns import select
from mwee_dask.storage.readers.csv_files import open_text
from mwee_dask.storage.readers.files import blaming, some
from mwee_dask.storage.readers.inputs import as_text
from mwee_dask.storage.readers.labels import Labels
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.names import ID_NAME


def joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def labels_of(values: pa.ChunkedArray) -> Labels:
    values = values.cast(pa.string()).fill_null("")
    names = values.unique()
    return Labels.of_codes(pc.index_in(values, names).to_numpy(), names.to_pylist())


def labels_from_table(found: Located, name: str | None, n_samples: int, option: str) -> Labels:
    """A column of a small table. A text file has a header if it has a row too many, or if NAME is in it."""
    with blaming(found.location, "a table"):
        if found.format != "csv":
            files = [file for file in arrow_tables(found).values() if file.rows]
            first_file = files[0]

            def whole(column: int) -> pa.ChunkedArray:
                name = first_file.names[column]
                return joined([file.scan([file.names.index(name)])[1][0] for file in files])

            chosen = _label_column(first_file.names, name, option)
            others = dict.fromkeys([*range(len(first_file.names))[:4], *first_file.index_columns])
            keys = [
                as_text(whole(column).cast(pa.string()).to_numpy())
                for column in others
                if column != chosen
                and first_file.kinds[column] != "list"
                and not first_file.is_nested(column)
            ]
            return replace(labels_of(whole(chosen)), keys=keys)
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
        has_header |= len(rows[0]) > 1 and {"id", "label"} <= {cell.lower() for cell in rows[0]}
        names = rows.pop(0) if has_header else [str(column) for column in range(len(rows[0]))]
        chosen, cells = _label_column(names, name, option), np.array(rows, object).reshape(-1, len(names))
        keys = [cells[:, column] for column in range(len(names))[:4] if column != chosen]
        return replace(Labels.of(cells[:, chosen]), keys=keys)


def _label_column(names: list[str], name: str | None, option: str) -> int:
    if name is not None:
        return select(names, name, option)[0]
    named = [column for column, text in enumerate(names) if text and not text.startswith("__index")]
    if len(named) == 2:  # Ids and their labels.
        named = [column for column in named if not ID_NAME.fullmatch(names[column].lower())]
    if len(named) != 1:
        raise InputError(
            f"say which column has the labels, as {option} FILE:NAME: there are {some(names, 12)}"
        )
    return named[0]
