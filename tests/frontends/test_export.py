import csv
import os
import re
import shutil

import fsspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

from mwee_dask.errors import InputError
from mwee_dask.frontends import export
from mwee_dask.frontends.export import export_run
from tests.frontends.stored_runs import PINNED, command, saved, submitted, subspaces

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "'=1"]
PLAIN = ["<b>x</b>", 'say "a,b"', "two\nlines", "a;=1+1", "-5", "'tis", "żółć", ""]
IDS = FORMULAS + PLAIN + [f"s{row}" for row in range(90 - len(FORMULAS + PLAIN))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("table"), subspaces()[0]
    samples[20] = 0
    source = saved(folder / "in.zarr", samples=samples, names=IDS)
    return submitted(source, folder / "run", "--id", "names", "--clusters", 3, *PINNED)


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    folder, pixels = tmp_path_factory.mktemp("cube"), subspaces()[0].reshape(9, 10, 24)
    pixels[2, 3] = np.nan
    coords = {"time": pd.date_range("2020-01-01", periods=9), "x": ("x", np.arange(10) / 3, {"units": "m"})}
    data = xr.Dataset({"radiance": (("time", "x", "band"), pixels)}, coords)
    data.to_zarr(folder / "cube.zarr", zarr_format=2)
    return data, submitted(
        folder / "cube.zarr", folder / "run", "--feature-axis", "band", "--clusters", 3, *PINNED
    )


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(export, "CHUNK", 32)
    monkeypatch.setattr(export, "_CSV_ROWS", 7)


def assert_values(table, run):
    np.testing.assert_array_equal(np.ravel(table["label"]), run.labels)
    np.testing.assert_allclose(np.ravel(table["confidence"]), run.confidence, atol=1e-6)
    np.testing.assert_allclose(np.ravel(table["outlier_score"]), run.outlier_score, atol=1e-6)


def test_csv_holds_every_sample_and_no_formula(run, tmp_path):
    assert f"{len(FORMULAS)} cells got a leading '" in export_run(run, str(tmp_path / "labels.csv"))
    assert_values(pd.read_csv(tmp_path / "labels.csv"), run)
    with (tmp_path / "labels.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "label", "confidence", "outlier_score"]
    assert [row[0] for row in rows] == [f"'{name}" if name in FORMULAS else name for name in IDS]
    assert rows[20][1] == "-1"


def test_parquet_keeps_ids_as_they_are(run, tmp_path):
    assert command("export", run.location, "--out", tmp_path / "new/labels.parquet") == 0
    table = pd.read_parquet(tmp_path / "new/labels.parquet")
    assert table["id"].tolist() == IDS
    assert_values(table, run)


def test_parquet_is_written_and_read_without_pandas(run, tmp_path, process):
    """No extra brings pandas with it except ``netcdf``."""
    program = """
import sys
from importlib.abc import MetaPathFinder
class Absent(MetaPathFinder):
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from mwee_dask.frontends.cli import main
main()
"""
    out = tmp_path / "labels.parquet"
    again = (
        "submit",
        out,
        "--id",
        "id",
        "--truth",
        "label",
        "--clusters",
        2,
        "--out",
        tmp_path / "run",
        *PINNED,
    )
    for words in (("export", run.location, "--out", out), again):
        child = process("-c", program, *words)
        said = child.communicate(timeout=120)[1]
        assert child.returncode == 0, said


@pytest.mark.filterwarnings("error")
def test_a_map_has_the_inputs_coordinates(cube, tmp_path):
    data, run = cube
    for _ in range(2):
        export_run(run, str(tmp_path / "map.zarr"))
    found = xr.open_zarr(tmp_path / "map.zarr")
    assert found.label.dims == ("time", "x") and found.label.dtype == np.int32
    assert found.label[2, 3] == -1 and found.x.attrs == {"units": "m"}
    np.testing.assert_array_equal(found.time, data.time)
    np.testing.assert_array_equal(found.x, data.x)
    assert_values(found, run)


def test_a_cubes_table_has_coordinates(cube, tmp_path):
    export_run(cube[1], str(tmp_path / "pixels.csv"))
    table = pd.read_csv(tmp_path / "pixels.csv")
    np.testing.assert_allclose(table["x"], np.tile(cube[0].x, 9))
    assert table["time"].nunique() == 9
    export_run(cube[1], str(tmp_path / "pixels.csv"))


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet"])
def test_only_an_earlier_export_is_replaced(run, tmp_path, name):
    out = tmp_path / name
    out.touch()
    for _ in range(2):
        export_run(run, str(out))
    mine = pd.DataFrame({"id": [1], "label": [2]})
    (mine.to_csv if out.suffix == ".csv" else mine.to_parquet)(out)
    before = out.read_bytes()
    with pytest.raises(InputError, match="was not written by this command"):
        export_run(run, str(out))
    assert out.read_bytes() == before and list(tmp_path.iterdir()) == [out]


def add_a_column(out):
    if out.suffix == ".csv":
        out.write_text(out.read_text().replace("\n", ',"mine"\n'))
    else:
        table = pq.read_table(out)
        pq.write_table(table.append_column("mine", table["label"]), out)


def correct_a_label(out):
    if out.suffix == ".csv":
        out.write_text(out.read_text().replace(",-1,", ",2,"))
    else:
        zarr.open_array(out / "label", mode="r+")[2, 3] = 2


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["extended attributes", "none"])
def file_system(request, monkeypatch):
    if request.param == "none":
        monkeypatch.delattr(os, "setxattr", raising=False)


@pytest.mark.parametrize(
    ("verb", "name", "change"),
    [
        ("export", "labels.csv", add_a_column),
        ("export", "labels.csv", correct_a_label),
        ("export", "labels.parquet", add_a_column),
        ("export", "map.zarr", correct_a_label),
        ("export", "map.zarr", lambda out: (out / "label/notes.txt").write_text("mine")),
        ("report", "report.html", lambda out: out.write_text(out.read_text() + "<p>mine</p>")),
    ],
)
def test_an_output_that_the_user_has_changed_is_kept(cube, tmp_path, file_system, verb, name, change):
    words = verb, cube[1].location, "--out", tmp_path / name
    assert command(*words) == 0
    change(tmp_path / name)
    before = contents(tmp_path)
    assert command(*words) == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_unchanged_export_is_replaced_with_its_permissions_and_links(
    run, cube, tmp_path, file_system, mode
):
    out, link = tmp_path / "labels.csv", tmp_path / "link.csv"
    export_run(cube[1], str(out))
    out.chmod(mode)
    link.symlink_to(out)
    for source, name in ((run, out), (cube[1], link), (run, link)):
        export_run(source, str(name))
        assert_values(pd.read_csv(out), source)
        assert out.stat().st_mode & 0o777 == mode and link.is_symlink()


def test_a_private_map_stays_private(cube, tmp_path):
    export_run(cube[1], str(out := tmp_path / "map.zarr"))
    out.chmod(0o700)
    export_run(cube[1], str(out))
    assert out.stat().st_mode & 0o777 == 0o700


def test_a_destinations_name_is_no_pattern(run):
    fs = fsspec.filesystem("memory")
    fs.pipe_file("/patterns/a1.csv", b"mine")
    for name in ("a*.csv", "a[0-9].csv", "a?.csv") * 2:
        export_run(run, f"memory://patterns/{name}")
        assert fs.cat_file(f"/patterns/{name}").startswith(b'"id"')
    assert fs.cat_file("/patterns/a1.csv") == b"mine"


def test_the_run_the_input_and_other_folders_are_safe(cube, tmp_path):
    run, source = cube[1], cube[1].attrs["input"]["location"]
    (tmp_path / "link.zarr").symlink_to(source)
    other = saved(tmp_path / "other.zarr", values=[1, 2])
    for out, cause in [
        (f"{run.location}/labels.csv", "the run"),
        (source, "the input"),
        (tmp_path / "link.zarr", "the input"),
        (f"{source}/inside.zarr", "the input"),
        (other, "was not written by this command"),
        (tmp_path / "labels.xlsx", "must end in"),
    ]:
        with pytest.raises(InputError, match=re.escape(cause)):
            export_run(run, str(out))
    assert (other / "values").exists()


def test_a_map_needs_a_cube(run, tmp_path):
    with pytest.raises(InputError, match="needs a cube"):
        export_run(run, str(tmp_path / "map.zarr"))


def test_a_failed_export_leaves_the_earlier_one(run, tmp_path):
    copy, out = shutil.copytree(run.location, tmp_path / "run"), tmp_path / "out/labels.csv"
    export_run(run, str(out))
    before = out.read_bytes()
    shutil.rmtree(copy / "confidence/c")
    assert command("export", copy, "--out", out) == 1
    assert out.read_bytes() == before and list(out.parent.iterdir()) == [out]


def test_a_url_is_a_destination(run):
    for _ in range(2):
        export_run(run, "memory://exports/labels.csv")
    assert_values(pd.read_csv("memory://exports/labels.csv"), run)
