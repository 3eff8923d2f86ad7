"""A cube's class map opens in place."""

import fsspec
import numpy as np
import pytest

import mwee_dask
from mwee_dask.frontends import class_map

rasterio = pytest.importorskip("rasterio")
xarray = pytest.importorskip("xarray")

SIDES = (12, 20)
NORTH_UP, ROTATED = (
    rasterio.Affine(20, 0, 567000, 0, -20, 4140000),
    rasterio.Affine(20, 3, 567000, 2, -20, 4140000),
)


def cube_of(job):
    cube = job.samples[: np.prod(SIDES)].reshape(*SIDES, -1).astype(np.float32)
    cube[0, :3] = np.nan
    return cube


def clustered(job, path):
    assert job.submit(input=path).status == 0
    return mwee_dask.load(job.out).labels.reshape(SIDES)


@pytest.mark.parametrize("suffix", [".tif", ".nc"])
@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (NORTH_UP, "EPSG:32610"),
        (ROTATED, "EPSG:32610"),
        (rasterio.Affine(0.01, 0, 7, 0, -0.01, 50), "EPSG:4326"),
    ],
)
def test_a_map_lies_where_its_scene_does(job, suffix, transform, crs):
    cube, scene, out = cube_of(job), job.folder / "scene.tif", job.folder / f"map{suffix}"
    with rasterio.open(scene, "w", "GTiff", *SIDES[::-1], cube.shape[2], crs, transform, "float32") as file:
        file.write(cube.transpose(2, 0, 1))
    labels = clustered(job, scene)
    assert job.command("export", job.out, "--out", out).status == 0
    with rasterio.open(out) as file:
        assert file.crs == rasterio.CRS.from_string(crs) and file.transform.almost_equals(transform)
        assert np.array_equal(file.read(1, masked=True).astype(int).filled(-1), labels)
        assert file.read(1, masked=True).mask.sum() == 3
        if suffix == ".tif":
            assert len({file.colormap(1)[label] for label in range(3)}) == 3


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("suffix", [".tif", ".nc"])
def test_a_plain_cube_is_mapped_in_strips_and_to_a_url(job, monkeypatch, suffix):
    np.save(job.folder / "cube.npy", cube_of(job))
    assert job.submit("--feature-axis", "2", input=job.folder / "cube.npy").status == 0
    monkeypatch.setattr(class_map, "CHUNK", 1)
    monkeypatch.setattr(class_map, "_TILE", 16 if suffix == ".tif" else 5)
    url = f"memory://{job.folder.name}/maps/map{suffix}"
    assert "no projection" in job.command("export", job.out, "--out", url).err
    with fsspec.open(url) as file:
        (job.folder / f"map{suffix}").write_bytes(file.read())
    with rasterio.open(job.folder / f"map{suffix}") as file:
        found = file.read(1, masked=True).astype(int).filled(-1)
    assert np.array_equal(found.ravel(), job.labels())


def test_a_netcdf_map_keeps_the_cubes_coordinates(job):
    coords = {"lat": np.linspace(40, 41, SIDES[0]), "lon": np.linspace(7, 9, SIDES[1])}
    xarray.DataArray(cube_of(job), coords, ("lat", "lon", "band"), "radiance").to_netcdf(
        job.folder / "cube.nc"
    )
    labels = clustered(job, job.folder / "cube.nc")
    assert job.command("export", job.out, "--out", job.folder / "map.nc").status == 0
    with xarray.open_dataset(job.folder / "map.nc") as found:
        assert np.array_equal(found.label.fillna(-1), labels) and np.array_equal(found.lat, coords["lat"])
        assert len(found.label.flag_colors.split()) == 3


def test_what_cannot_be_mapped_is_refused(job):
    assert job.submit().status == 0
    assert "needs a cube" in job.command("export", job.out, "--out", job.folder / "map.tif").refusal()
    np.save(job.folder / "cube.npy", cube_of(job))
    assert job.submit("--force", "--feature-axis", "2", input=job.folder / "cube.npy").status == 0
    assert (
        "one level" in job.command("export", job.out, "--levels", "2", "--out", job.folder / "a.nc").refusal()
    )
    (job.folder / "mine.tif").write_text("mine")
    assert "was not written" in job.command("export", job.out, "--out", job.folder / "mine.tif").refusal()
    assert (job.folder / "mine.tif").read_text() == "mine"
