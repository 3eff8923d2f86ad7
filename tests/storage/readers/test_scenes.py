"""GeoTIFF, ENVI and netCDF: what is missing, what is left out, and where the pixels lie."""

import json
import sys

import fsspec
import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr
from PIL import Image

from tests.storage.readers.reading import assert_reads, labels_of, numbers, opened, refusal
from tests.storage.readers.writers import CUBES, PLACE, band_files, save_raster, scene

CUBE = numbers(20, 18, 5, dtype="u2")
ROWS = CUBE.reshape(-1, 5)
CLASSES = np.arange(360).reshape(20, 18) // 7


def without_corner(cube=CUBE):
    expected = cube.astype(float)
    expected[:2, :3] = np.nan
    return expected.reshape(-1, cube.shape[2])


@pytest.mark.parametrize(
    ("name", "driver", "dtype", "nodata"),
    [("a.tif", "GTiff", "u2", 0), ("a.tif", "GTiff", "f4", -3.4e38), ("a.dat", "ENVI", "i2", -9999)],
)
def test_no_data_and_place(tmp_path, name, driver, dtype, nodata):
    cube = CUBE.astype(dtype)
    cube[:2, :3] = nodata
    save_raster(tmp_path / name, cube, driver, nodata=nodata)
    grid = json.loads(json.dumps(assert_reads(tmp_path / name, without_corner()).record()))["grid"]
    assert (grid["shape"], grid["transform"]) == ([20, 18], list(PLACE["transform"][:6]))
    assert (rasterio.CRS.from_wkt(grid["crs"]), grid["coords"]["x"][0]) == (PLACE["crs"], 567010)


def test_masks_alpha_and_scales(tmp_path):
    path, opaque = tmp_path / "a.tif", np.full((20, 18), 255, "u1")
    opaque[:2, :3] = 0
    save_raster(path, CUBE)
    with rasterio.open(path, "r+") as file:
        file.write_mask(opaque)
        file.scales, file.offsets = [1, 2, 3, 4, 5], [7] * 5
    assert_reads(path, without_corner() * [1, 2, 3, 4, 5] + 7)
    save_raster(path := tmp_path / "b.tif", np.dstack([CUBE[..., :3].astype("u1"), opaque]))
    assert_reads(path, without_corner(CUBE[..., :3]))
    save_raster(path, CUBE[..., :4].astype("u1"))  # GDAL calls this near-infrared band alpha too.
    assert_reads(path, ROWS[:, :4])


def test_envi_wavelengths_and_bad_bands(tmp_path):
    save_raster(tmp_path / "a.img", CUBE, "ENVI")
    stamp = opened(tmp_path / "a.img").stamp()
    with (tmp_path / "a.hdr").open("a") as header:
        header.write("wavelength units = Nanometers\nwavelength = {400, 410.5,\n420, 430, 440}\n")
        header.write("bbl = {1, 1, 0, 1.0, 0}\n")
    source = assert_reads(tmp_path / "a.img", ROWS[:, [0, 1, 3]])
    record = source.record()
    assert (record["wavelengths"], record["wavelength_units"]) == ([400, 410.5, 430], "Nanometers")
    assert record["feature_names"] == ["400", "410.5", "430"]
    assert "left out 2 bands marked bad: 3, 5" in source.notes
    assert source.stamp() != stamp


@pytest.mark.parametrize(
    ("form", "name"), [("striped", "a.tif"), ("bip", "a.img"), ("classic", "a.nc"), ("netcdf", "a.nc")]
)
def test_urls_truncation_and_missing_extras(tmp_path, form, name, monkeypatch):
    path = CUBES[form](tmp_path, CUBE)
    for file in tmp_path.iterdir():
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{file.name}", file.read_bytes())
    assert_reads(f"memory://{tmp_path.name}/{name}", ROWS)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        patch.setitem(sys.modules, "xarray", None)
        assert f'".[{"netcdf" if name == "a.nc" else "rasters"}]"' in refusal(path)
    path.write_bytes(path.read_bytes()[:-1500])
    assert "truncated" in refusal(path)


def test_tiles_that_were_never_written(tmp_path):
    cube = CUBE.copy()
    cube[16:] = 0
    save_raster(tmp_path / "a.tif", cube, tiled=True, blockxsize=16, blockysize=16, sparse_ok=True)
    assert "2 blocks never written" in refusal(tmp_path / "a.tif")
    assert_reads(tmp_path / "a.tif", cube.reshape(-1, 5), missing_chunks="fill")


def test_band_files_of_two_resolutions(tmp_path):
    band_files(tmp_path, CUBE)
    assert "--feature-axis 0" in refusal(tmp_path)
    coarse, expected = CUBE[::2, ::2, [2]], CUBE.copy()
    save_raster(tmp_path / "scene_B10.TIF", coarse, transform=PLACE["transform"] * rasterio.Affine.scale(2))
    expected[..., [2]] = coarse.repeat(2, 0).repeat(2, 1)
    source = assert_reads(tmp_path, expected.reshape(-1, 5), feature_axis="0")
    assert source.feature_names == ["B8", "B9", "B10", "B11", "B12"]
    save_raster(tmp_path / "scene_B10.TIF", coarse)
    assert "other ground" in refusal(tmp_path, feature_axis="0")


def test_pages_are_bands_or_pictures(tmp_path):
    first, *others = (Image.fromarray(band.copy()) for band in CUBE.transpose(2, 0, 1))
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=others)
    assert "--feature-axis 0" in refusal(path)
    assert_reads(path, ROWS, feature_axis="0")
    assert_reads(path, CUBE.transpose(2, 0, 1), sample_axis="0")


@pytest.mark.parametrize(
    ("dtype", "mark", "attrs"),
    [
        ("i2", 999, {"valid_range": np.array([0, 500], "i2")}),
        ("i2", -5, {"valid_min": np.int16(0), "scale_factor": 0.5}),
        ("i2", -2, {"valid_range": np.array([0, -3], "i2"), "_Unsigned": "true"}),
        ("f4", -1, {"missing_value": np.float32(-1)}),
        ("f4", None, {}),
        ("u2", None, {}),
    ],
)
def test_netcdf_missing_entries(tmp_path, dtype, mark, attrs):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name, length in zip(("y", "x", "band"), CUBE.shape, strict=True):
            file.createDimension(name, length)
        variable = file.createVariable("radiance", dtype, ("y", "x", "band"), chunksizes=(2, 3, 5))
        variable[2:], variable[:2, 3:] = CUBE[2:], CUBE[:2, 3:]
        if mark is not None:
            variable[:2, :3] = mark
        variable.setncatts(attrs)
    assert_reads(tmp_path / "a.nc", without_corner() * attrs.get("scale_factor", 1))


def test_netcdf_wavelengths_and_place(tmp_path):
    data = scene(CUBE, grid_mapping="utm").assign(utm=((), 0, {"crs_wkt": "PROJCS[]"}))
    data.assign_coords(wavelength=("band", np.arange(5) + 0.5, {"units": "um"})).to_netcdf(tmp_path / "a.nc")
    record = opened(tmp_path / "a.nc").record()
    assert (record["wavelengths"][1], record["wavelength_units"]) == (1.5, "um")
    assert (record["grid"]["crs"], record["grid"]["transform"]) == ("PROJCS[]", list(PLACE["transform"][:6]))


@pytest.mark.parametrize("form", ["netcdf", "striped"])
def test_truth_is_matched_by_coordinates(tmp_path, form):
    path, expected = CUBES[form](tmp_path, CUBE), [str(label) for label in CLASSES.ravel()]
    truth = xr.DataArray(CLASSES, scene(CUBE).coords, ("y", "x"), "truth")
    save_raster(tmp_path / "map.tif", CLASSES[..., None].astype("u1"))
    truth[::-1].to_netcdf(tmp_path / "flipped.nc")
    truth[:, ::-1].T.rename(y="lat", x="lon").to_netcdf(tmp_path / "turned.nc")
    for name in ("map.tif", "flipped.nc:truth", "turned.nc"):
        assert labels_of(opened(path, truth=f"{tmp_path}/{name}")) == expected
    truth[1:].to_netcdf(tmp_path / "part.nc")
    assert labels_of(opened(path, truth=f"{tmp_path}/part.nc")) == [None] * 18 + expected[18:]
    truth.assign_coords(x=truth.x + 9000).to_netcdf(tmp_path / "far.nc")
    assert "x coordinates of --truth do not match" in refusal(path, truth=f"{tmp_path}/far.nc")
