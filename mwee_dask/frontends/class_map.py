"""A cube's labels as a map that opens in place in a GIS. It is written a strip at a time."""

import math
import shutil
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.frontends.destination import open_file
from mwee_dask.frontends.report.pictures import cluster_colour
from mwee_dask.storage.readers.coordinates import axis_name
from mwee_dask.storage.readers.files import require
from mwee_dask.storage.result import CHUNK, Run
from mwee_dask.storage.scratch import scratch_folder
from mwee_dask.storage.stores import is_local

_TILE = 256


def write_geotiff(run: Run, columns: Collection[str], location: str) -> str:
    """One band with the report's colours. The type's largest value is no-data."""
    rasterio, grid = require("rasterio", "rasters"), run.attrs["input"]["grid"]
    _refuse_levels(columns)
    if len(grid["shape"]) != 2:
        raise InputError(f"a GeoTIFF has two axes, and this cube has {', '.join(grid['dims'])}; export .nc")
    (height, width), dtype = grid["shape"], np.min_scalar_type(max(run.cluster_numbers) + 1)
    nodata = np.iinfo(dtype).max
    profile = {"dtype": dtype, "nodata": nodata, "crs": grid.get("crs"), "compress": "deflate"}
    profile |= {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "bigtiff": "if_safer"}
    if "transform" in grid:
        profile["transform"] = rasterio.Affine(*grid["transform"])
    with warnings.catch_warnings(), _on_disk(location) as path:
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, "w", "GTiff", width, height, 1, **profile) as file:
            if dtype.itemsize <= 2:  # TIFF has no colour table for wider types.
                colours = {
                    label: tuple(bytes.fromhex(cluster_colour(label)[1:])) for label in run.cluster_numbers
                }
                file.write_colormap(1, colours)
            file.set_band_description(1, "label")
            for rows, labels in _strips(run):
                values = np.where(labels < 0, nodata, labels).astype(dtype)
                file.write(values, 1, window=((rows.start, rows.stop), (0, width)))
    return _remark(grid)


def write_netcdf(run: Run, columns: Collection[str], location: str) -> str:
    """The CF conventions. ``label`` is the only array, since GDAL would open several as subdatasets."""
    netcdf, grid = require("netCDF4", "netcdf"), run.attrs["input"]["grid"]
    _refuse_levels(columns)
    dims = [f"{dim}_axis" if dim in ("label", "spatial_ref") else dim for dim in grid["dims"]]
    with _on_disk(location) as path, netcdf.Dataset(path, "w") as file:
        file.Conventions = "CF-1.8"
        for name, dim, length in zip(dims, grid["dims"], grid["shape"], strict=True):
            file.createDimension(name, length)
            if dim in grid["coords"]:
                values = np.array(grid["coords"][dim])
                axis = file.createVariable(name, str if values.dtype.kind == "U" else values.dtype, [name])
                axis.setncatts(_axis_attributes(dim, grid))
                axis[:] = values
        chunks = [1] * (len(dims) - 2) + [min(_TILE, length) for length in grid["shape"][-2:]]
        label = file.createVariable("label", "i4", dims, "zlib", chunksizes=chunks, fill_value=-1)
        label.long_name, label.flag_values = "cluster", np.array(run.cluster_numbers, np.int32)
        label.flag_meanings = " ".join(f"cluster_{number}" for number in run.cluster_numbers)
        label.flag_colors = " ".join(map(cluster_colour, run.cluster_numbers))
        if mapping := _grid_mapping(grid):
            file.createVariable("spatial_ref", "i4").setncatts(mapping)
            label.grid_mapping = "spatial_ref"
        for rows, labels in _strips(run):
            label[rows] = labels
    return _remark(grid)


CLASS_MAPS = {".tif": write_geotiff, ".tiff": write_geotiff, ".nc": write_netcdf}


def _axis_attributes(dim: str, grid: dict[str, Any]) -> dict[str, str]:
    """GDAL takes coordinates for places only if their attributes say so."""
    is_place = "transform" in grid and axis_name(dim) in ("x", "y")
    return ({"axis": axis_name(dim).upper()} if is_place else {}) | grid["coord_attrs"].get(dim, {})


def _grid_mapping(grid: dict[str, Any]) -> dict[str, str]:
    mapping = dict.fromkeys(("crs_wkt", "spatial_ref"), grid["crs"]) if "crs" in grid else {}
    if "transform" in grid or not grid["coords"]:
        mapping.setdefault("spatial_ref", "")  # Without it, GDAL would ignore the transform and flip the map.
        a, b, c, d, e, f = grid.get("transform", (1, 0, 0, 0, -1, 0))
        mapping["GeoTransform"] = " ".join(map(repr, (c, a, b, f, d, e)))
    return mapping


def _refuse_levels(columns: Collection[str]) -> None:
    if any(name.startswith("label_") for name in columns):
        raise InputError("a class map has one level; export --levels to .zarr, .csv or .parquet")


def _remark(grid: dict[str, Any]) -> str:
    return "" if "crs" in grid else "; the input names no projection, so the map has none"


def _strips(run: Run) -> Iterator[tuple[slice, np.ndarray]]:
    """The labels on their grid. An image's strips are whole rows of tiles."""
    height, *rest = run.attrs["input"]["grid"]["shape"]
    line, unit = math.prod(rest), _TILE if len(rest) == 1 else 1
    step = unit * max(1, CHUNK // line // unit)
    for start in range(0, height, step):
        rows = slice(start, min(start + step, height))
        yield rows, run.read("labels", slice(rows.start * line, rows.stop * line)).reshape(-1, *rest)


@contextmanager
def _on_disk(location: str) -> Iterator[str]:
    """A local path whose file ends up at ``location``. Both libraries seek as they write."""
    if is_local(location):
        yield location
        return
    with scratch_folder() as scratch:
        yield (path := (scratch / "map").location)
        with open_file(path, "rb") as source, open_file(location, "wb") as target:
            shutil.copyfileobj(source, target)
