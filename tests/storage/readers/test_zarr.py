import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import copies, from_array
from mwee_dask.storage.stores import open_store
from tests.storage.readers.reading import assert_reads, ids_of, labels_of, numbers, opened, refusal, rows_of


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.data())
def test_any_chunks_and_axes_give_the_same_rows(data):
    shape = data.draw(st.lists(st.integers(2, 6), min_size=2, max_size=4))
    chunks = [data.draw(st.integers(2, length + 1)) for length in shape]
    axis, is_cube = data.draw(st.integers(0, len(shape) - 1)), data.draw(st.booleans())
    values = numbers(*shape, dtype=data.draw(st.sampled_from(["u1", ">i2", "f2", "f8"])))
    array = zarr.create_array({}, data=values, chunks=chunks, zarr_format=data.draw(st.sampled_from([2, 3])))
    options = ReadOptions(layout="flat", **{"feature_axis" if is_cube else "sample_axis": str(axis)})
    moved = np.moveaxis(values, axis, -1 if is_cube else 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copies, "TILE_BYTES", data.draw(st.integers(100, 2000)))
        patch.setattr(copies, "CHUNK_BYTES", data.draw(st.integers(50, 500)))
        rows = rows_of(from_array(array, options))
    assert rows.dtype == values.dtype.newbyteorder("=")
    np.testing.assert_array_equal(rows, moved.reshape((-1, shape[axis]) if is_cube else (shape[axis], -1)))


@pytest.mark.parametrize(
    ("chunks", "direct"),
    [((4096, 64), True), ((2048, 8), True), ((10**6, 1), False), ((1, 64), False), ((10**6, 64), False)],
)
def test_only_awkward_chunks_are_copied(chunks, direct, monkeypatch):
    monkeypatch.setattr("mwee_dask.storage.readers.zarr_arrays.ZarrArray._gaps", lambda self: [])
    array = zarr.create_array({}, shape=(10**6, 64), dtype="f4", chunks=chunks)
    assert (from_array(array, ReadOptions()).direct is not None) == direct


@pytest.mark.parametrize("version", [2, 3])
def test_one_uncompressed_chunk_is_read_by_rows(tmp_path, version):
    values = numbers(70_000, 64, dtype="f4")
    zarr.create_array(tmp_path, data=values, chunks=values.shape, compressors=None, zarr_format=version)
    samples = opened(tmp_path).direct
    assert samples.chunk_rows == 1
    np.testing.assert_array_equal(samples.read(5, 9), values[5:9])


def test_columns_are_copied_in_bounded_memory(tmp_path, monkeypatch):
    values = numbers(600_000, 16, dtype="f4")
    zarr.create_array(tmp_path / "a", data=values, chunks=(len(values), 1), compressors=None)
    monkeypatch.setattr(copies, "TILE_BYTES", 5 * 2**20)
    source = opened(tmp_path / "a")
    tracemalloc.start()
    copy = source.copy_to(open_store(str(tmp_path / "b"), read_only=False), lambda rows: None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes * 0.6
    assert len(pickle.dumps(copy)) < 1500
    np.testing.assert_array_equal(copy.read(1000, 599_000), values[1000:599_000])


@pytest.mark.parametrize("storage", [{"zarr_format": 2}, {}, {"shards": (8, 6)}])
def test_gaps_are_refused_unless_meant(tmp_path, storage):
    values = numbers(18, 5)
    values[4:8] = 0
    zarr.create_array(tmp_path, data=values, chunks=(4, 3), **storage)
    assert "--missing-chunks fill" in refusal(tmp_path)
    assert "2 chunks" in assert_reads(tmp_path, values, missing_chunks="fill").notes[-1]
    assert_reads(tmp_path, np.where(values, values, np.nan), nodata=0)


def test_chunk_lost_after_opening_is_named(tmp_path):
    zarr.create_array(tmp_path, data=numbers(18, 5), chunks=(4, 3), shards=(8, 6))
    source = assert_reads(tmp_path, numbers(18, 5))
    stamp = source.stamp()
    (tmp_path / "c/1/0").unlink()
    assert source.stamp() != stamp
    with pytest.raises(InputError, match="c/1/0 is missing"):
        source.direct.read(0, 18)
    (tmp_path / "c/0/0").write_bytes(b"short")
    assert str(tmp_path) in refusal(tmp_path, missing_chunks="fill")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [{"dtype": "i2", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -9999}, {"_FillValue": -1.0}],
)
def test_xarray_cube_is_decoded_as_xarray_does(tmp_path, version, encoding):
    cube = numbers(9, 4, 5)
    cube[:, 1, 2] = np.nan
    coords = {"y": ("y", np.arange(4) * 30.0, {"units": "m"}), "x": np.arange(5) + 7}
    classes = np.arange(20).reshape(5, 4) % 3
    data = xr.Dataset({"radiance": (("band", "y", "x"), cube), "gt": (("x", "y"), classes)}, coords)
    data.to_zarr(tmp_path, zarr_format=version, encoding={"radiance": encoding}, consolidated=False)
    expected = xr.open_zarr(tmp_path, consolidated=False, chunks=None).radiance.values.reshape(9, 20).T
    source = assert_reads(tmp_path, expected, truth="gt", truth_ignore="0")
    assert source.description == "20 samples (y, x) of 9 features (band), signal"
    assert labels_of(source) == [str(label) if label else None for label in classes.T.ravel()]
    grid = json.loads(json.dumps(source.record()))["grid"]
    assert (grid["dims"], grid["shape"], grid["coords"]["x"]) == (["y", "x"], [4, 5], [7, 8, 9, 10, 11])
    assert grid["coord_attrs"]["y"] == {"units": "m"}


@pytest.mark.filterwarnings("ignore:.*Zarr V3 specification")
def test_named_axes_turn_images_upright(tmp_path):
    images = numbers(3, 6, 5)
    data = xr.DataArray(images, {"image": ["a", "b", "c"]}, ("image", "y", "x"), "faces")
    data.transpose("x", "image", "y").to_zarr(tmp_path, consolidated=False)
    source = assert_reads(tmp_path, images)
    assert (source.layout.shape, ids_of(source)) == ((6, 5), ["a", "b", "c"])


@pytest.mark.parametrize("kind", ["csr", "csc"])
def test_anndata(tmp_path, kind):
    matrix = scipy.sparse.random_array((12, 30), density=0.3, format=kind, rng=0, dtype="f4")
    root = zarr.create_group(tmp_path, zarr_format=2, attributes={"encoding-type": "anndata"})
    X = root.create_group("X", attributes={"encoding-type": f"{kind}_matrix", "shape": [12, 30]})
    for name in ("data", "indices", "indptr"):
        X.create_array(name, data=getattr(matrix, name), chunks=(16,))
    root.create_group("obsm").create_array("X_pca", data=numbers(12, 3))
    obs = root.create_group("obs", attributes={"encoding-type": "dataframe", "_index": "barcode"})
    obs.create_array("barcode", shape=(12,), dtype=str)[:] = list("abcdefghijkl")
    types = obs.create_group("type", attributes={"encoding-type": "categorical"})
    types.create_array("codes", data=np.array([1, 0, -1] * 4, "i1"))
    types.create_array("categories", shape=(2,), dtype=str)[:] = ["T", "B"]
    source = assert_reads(tmp_path, matrix.toarray(), truth="type")
    assert (ids_of(source), labels_of(source)) == (list("abcdefghijkl"), ["B", "T", None] * 4)
    assert ids_of(assert_reads(tmp_path, numbers(12, 3), array="X_pca"))[0] == "a"


def test_pickle_codec_is_refused(tmp_path):
    zarr.create_array(tmp_path, data=numbers(4, 3), zarr_format=2)
    metadata = json.loads((tmp_path / ".zarray").read_text()) | {"compressor": {"id": "pickle"}}
    (tmp_path / ".zarray").write_text(json.dumps(metadata))
    assert "pickle" in refusal(tmp_path).partition(": ")[2]


def test_opening_imports_nothing_heavy(tmp_path):
    zarr.create_array(tmp_path, data=numbers(4, 3))
    code = (
        "import sys; from mwee_dask.storage.readers import ReadOptions, open_input;"
        "open_input(sys.argv[1], ReadOptions()).direct.read(0, 4);"
        "print({'pandas', 'scipy', 'pyarrow', 'h5py', 'PIL', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "set()"
