"""A run's per-sample results as a table or, for a cube, as a map. Both are written a part at a time."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import zarr

from mwee_dask.errors import InputError, redacted
from mwee_dask.frontends.class_map import CLASS_MAPS
from mwee_dask.frontends.destination import open_file, replacing
from mwee_dask.storage.readers.files import count, require
from mwee_dask.storage.result import CHUNK, Run
from mwee_dask.storage.stores import open_store

#: The exported values by name, each with the function that reads some of its rows.
Columns = dict[str, Callable[[slice], np.ndarray]]
_SCORES = ("confidence", "outlier_score", "resemblance")
_OWN_NAME = re.compile(r"id|label(_\d+)?|name|text|confidence|outlier_score|resemblance")
_MARK = "mwee-dask export"
#: Text that a spreadsheet would evaluate, or that would pass for such text after its escape.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)['\s]*[=+\-@\t\r]")
_CSV_ROWS = 2**16


def export_run(run: Run, out: str, levels: str | None = None) -> str:
    """Write the format that the suffix of ``out`` names, and return a line for the user."""
    formats = {".csv": _write_csv, ".parquet": _write_parquet, ".zarr": _write_map, **CLASS_MAPS}
    suffix = PurePosixPath(out).suffix.lower()
    if suffix not in formats:
        raise InputError(
            f"--out must end in .csv, .parquet or, for a cube, .tif, .nc or .zarr, which {out} does not"
        )
    if suffix in (".zarr", *CLASS_MAPS) and "grid" not in run.attrs["input"]:
        raise InputError(
            f"a {suffix} map needs a cube, and this run's input is none; export .csv or .parquet"
        )
    columns = _columns(run, levels)
    with replacing(run, out) as location:
        remark = formats[suffix](run, columns, location)
    if "verdict" not in run.attrs:
        remark += "; as release 0.1 made the run, confidence is a share of coefficients, not a chance"
    return f"wrote {count(run.attrs['input']['n_samples'], 'sample')} to {redacted(out)}{remark}"


def _columns(run: Run, levels: str | None) -> Columns:
    columns: Columns = {"label": partial(run.read, "labels")}
    columns |= {name: partial(run.read, name) for name in _SCORES if run.has(name)}
    if levels is not None:
        if not re.fullmatch(r" *\d{1,18} *(, *\d{1,18} *)*", levels):
            raise InputError(f"--levels takes numbers of clusters, such as 5,20,80, not {levels!r}")
        for level in map(int, levels.split(",")):
            run.labels_at(level, slice(0))  # Refuses a level that the run lacks.
            columns[f"label_{level}"] = partial(run.labels_at, level)
    return columns


def _tables(run: Run, columns: Columns) -> Iterator[dict[str, np.ndarray]]:
    """The columns, for one stored chunk of rows after another. A cube's pixels get their coordinates."""
    grid, names = run.attrs["input"].get("grid"), run.attrs.get("cluster_names")
    step = _CSV_ROWS if run.has("text") else CHUNK
    for start in range(0, run.attrs["input"]["n_samples"], step):
        rows = slice(start, start + step)
        table = {"id": run.read("ids", rows)}
        if grid:
            places = np.unravel_index(start + np.arange(len(table["id"])), grid["shape"])
            for dim, place in zip(grid["dims"], places, strict=True):
                table[_axis_name(dim)] = (
                    np.array(grid["coords"][dim])[place] if dim in grid["coords"] else place
                )
        for name, read in columns.items():
            table[name] = read(rows)
            if name == "label" and names:
                table["name"] = np.array([*names, ""], np.dtypes.StringDType())[table[name]]
        yield table | ({"text": run.read("text", rows)} if run.has("text") else {})


def _axis_name(dim: str) -> str:
    return f"{dim}_axis" if _OWN_NAME.fullmatch(dim) else dim


def _write_csv(run: Run, columns: Columns, location: str) -> str:
    escaped = 0

    def as_text(values: Iterable[str]) -> list[str]:
        nonlocal escaped
        values = list(values)
        for place, value in enumerate(values):
            if FORMULA.match(value):
                values[place], escaped = f"'{value}", escaped + 1
        return values

    def cells(name: str, values: np.ndarray) -> list[Any]:
        if values.dtype.kind not in "iuf":
            return as_text(values.tolist())
        return (values.astype(np.float64).round(6) if name in _SCORES else values).tolist()

    with io.TextIOWrapper(open_file(location, "wb"), "utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        for number, table in enumerate(_tables(run, columns)):
            if not number:
                writer.writerow(as_text(table))
            for start in range(0, len(table["id"]), _CSV_ROWS):
                parts = (cells(name, values[start : start + _CSV_ROWS]) for name, values in table.items())
                writer.writerows(zip(*parts, strict=True))
    if not escaped:
        return ""
    return f"; {count(escaped, 'cell')} got a leading ' to stay text in a spreadsheet (.parquet needs none)"


def _write_parquet(run: Run, columns: Columns, location: str) -> str:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    with open_file(location, "wb") as file:
        writer = None
        for parts in _tables(run, columns):
            table = arrow.table(
                {name: part if part.dtype.kind in "iuf" else part.tolist() for name, part in parts.items()},
                metadata={"creator": _MARK},
            )
            writer = writer or parquet.ParquetWriter(file, table.schema)
            writer.write_table(table)
        assert writer
        writer.close()
    return ""


def _write_map(run: Run, columns: Columns, location: str) -> str:
    """Zarr format 2, for which xarray's dimensions and consolidated metadata are settled conventions."""
    grid, store = run.attrs["input"]["grid"], open_store(location, read_only=False)
    group = zarr.create_group(store, zarr_format=2, attributes={"creator": _MARK})
    dims, shape = [_axis_name(dim) for dim in grid["dims"]], grid["shape"]

    def create(
        name: str, dtype: Any, dims: list[str], shape: list[int], rows: int, **more: str
    ) -> zarr.Array:
        # Without a fill value, xarray masks nothing and labels stay integers.
        return group.create_array(
            name,
            shape=tuple(shape),
            chunks=(min(rows, shape[0]), *shape[1:]),
            dtype=dtype,
            fill_value=None,
            attributes={"_ARRAY_DIMENSIONS": dims, **more},
            config={"write_empty_chunks": True},
        )

    for dim, listed in grid["coords"].items():
        values, name = np.array(listed), _axis_name(dim)
        create(name, values.dtype, [name], [len(values)], len(values), **grid["coord_attrs"][dim])[:] = values
    line = math.prod(shape[1:])
    rows = max(1, CHUNK // line)
    for name, read in columns.items():
        array = create(name, np.float32 if name in _SCORES else np.int32, dims, shape, rows)
        if name == "label" and "cluster_names" in run.attrs:
            array.attrs["names"] = run.attrs["cluster_names"]
        for start in range(0, shape[0], rows):
            values = read(slice(start * line, (start + rows) * line))
            array[start : start + rows] = values.reshape(-1, *shape[1:])
    zarr.consolidate_metadata(store, zarr_format=2)
    return ""
