import os
import pickle
import sys

import fsspec
import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import zarr

from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import inspect_input, raw_arrays
from tests.storage.readers.reading import assert_reads, ids_of, labels_of, numbers, opened, refusal

X = numbers(12, 6, 5, dtype="f4")
FLAT, LABELS = X.reshape(12, -1), np.arange(12) % 3 + 1
NAMES = [str(label) for label in LABELS]


def save_hdf5(path, values=X, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("set/images", data=values, **storage)
        file["set/labels"] = np.array(NAMES, object)


def save_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file.create_dataset(name, data=np.atleast_2d(values).T).attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_mat5(path, **variables):
    scipy.io.savemat(path, variables, do_compression=True)


WRITERS = {
    "c.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "big-endian.npy": lambda path: np.save(path, X.astype(">f4")),
    "stored.npz": lambda path: np.savez(path, labels=LABELS, images=X),
    "deflated.npz": lambda path: np.savez_compressed(path, images=X, labels=LABELS),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csc_array(FLAT)),
    "contiguous.h5": save_hdf5,
    "chunked.h5": lambda path: save_hdf5(path, chunks=(5, 2, 5), compression="gzip"),
    "v5.mat": lambda path: save_mat5(path, X=X),
    "v73.mat": lambda path: save_mat73(path, X=X),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_the_same_rows(tmp_path, name, monkeypatch):
    monkeypatch.setattr(raw_arrays, "_SMALL", 64)
    WRITERS[name](tmp_path / name)
    source = assert_reads(tmp_path / name, X, layout="6x5")
    assert source.dtype == np.float32
    if name.startswith(("c", "big", "stored")):
        assert len(pickle.dumps(source.direct)) < 1200
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{name}", (tmp_path / name).read_bytes())
    assert_reads(f"memory://{tmp_path.name}/{name}", X, layout="6x5")


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("damage", ["empty", "half", "start", "text"])
def test_damaged_files_get_one_line(tmp_path, name, damage):
    path = tmp_path / name
    WRITERS[name](path)
    data = path.read_bytes()
    path.write_bytes(
        {"empty": b"", "half": data[: len(data) // 2], "start": data[:20], "text": b"a,b\n" * 99}[damage]
    )
    message = refusal(path, layout="6x5")
    assert message.startswith(f"{path}: is {'empty' if damage == 'empty' else 'truncated'}")


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, 1], [2, 3]], object))
    (tmp_path / "b.npy").write_bytes(pickle.dumps(X))
    assert "never loaded" in refusal(tmp_path / "a.npy")
    assert "never loaded" in refusal(tmp_path / "b.npy")


@pytest.mark.parametrize("save", [save_mat5, save_mat73])
def test_matlab_axes(tmp_path, save):
    path, by_columns = tmp_path / "a.mat", X.transpose(0, 2, 1).reshape(12, -1)
    for stored in (by_columns, by_columns.T, X.transpose(1, 2, 0)):
        save(path, fea=stored, wavelengths=np.arange(30.0), mask=np.arange(30.0) % 2)
        assert "--sample-axis 0" in refusal(path)
        save(path, fea=stored, gnd=LABELS.astype(float))
        assert opened(path).n_samples == 12
        assert "since gnd has a label for each of its 12 entries" in " ".join(opened(path).notes)
        assert_reads(path, X, layout="6x5")
        assert labels_of(opened(path, truth="gnd")) == NAMES
    save(path, fea=FLAT)
    assert_reads(path, X, layout="6x5", order="C")


def test_matlab_structs_cells_and_sparse(tmp_path):
    path, words = tmp_path / "a.mat", np.array(["one", "three"] * 6, object)
    views = np.empty(2, object)
    views[:] = FLAT, FLAT[:, :4].T
    save_mat5(path, data={"X": FLAT, "y": words}, views=views, S=scipy.sparse.csc_array(FLAT.astype(float)))
    assert "--array data/X" in refusal(path)
    assert labels_of(assert_reads(path, FLAT, array="data.X", truth="y")) == words.tolist()
    assert_reads(path, FLAT[:, :4], array="views/2", sample_axis="1")
    assert_reads(path, FLAT, array="S", sample_axis="0")


def test_hopkins_tracks_are_in_pixels(tmp_path):
    tracks = numbers(12, 7, 2)
    y = np.concatenate([tracks.transpose(2, 0, 1), np.ones((1, 12, 7))])
    save_mat5(tmp_path / "a_truth.mat", x=y * [[[0.01]], [[0.01]], [[1]]], y=y, s=LABELS, K=np.eye(3))
    source = assert_reads(tmp_path / "a_truth.mat", tracks, truth="s")
    assert (str(source.layout), labels_of(source)) == ("tracks of 7 frames", NAMES)


def test_cube_is_ambiguous_until_settled(tmp_path):
    cube, path = numbers(4, 5, 9, dtype="i2"), tmp_path / "cube.npy"
    cube[0, 1] = -1
    np.save(path, cube)
    np.save(tmp_path / "gt.npy", np.arange(20).reshape(4, 5))
    assert "--feature-axis 2 (20 pixels of 9 bands)" in refusal(path)
    assert f"mwee-dask submit {path} --nodata -1 --feature-axis 2 " in inspect_input(
        str(path), ReadOptions(nodata=-1)
    )
    expected = np.where(cube < 0, np.nan, cube).reshape(20, 9)
    assert assert_reads(path, expected, feature_axis="-1", nodata=-1).layout.kind == "signal"
    source = assert_reads(path, expected, truth=str(tmp_path / "gt.npy"), nodata=-1)
    assert source.truth().codes.tolist() == list(range(20))
    assert "20 samples of 9 features" in inspect_input(str(path), ReadOptions(feature_axis="2"))


def test_truth_from_other_files(tmp_path):
    path, ids = tmp_path / "a.npz", [f"s{row}" for row in range(12)]
    np.savez(path, X=X, names=ids)
    save_hdf5(tmp_path / "b.h5")
    (tmp_path / "bare.txt").write_text("\n".join(NAMES))
    (tmp_path / "headed.csv").write_text("\n".join(["class", *NAMES]))
    (tmp_path / "by-id.csv").write_text(
        "\n".join(["id;class", *map(";".join, zip(ids[::-1], NAMES[::-1], strict=True))])
    )
    for truth in ("b.h5:set/labels", "b.h5", "bare.txt", "headed.csv", "by-id.csv:class"):
        source = opened(path, truth=f"{tmp_path}/{truth}", id="names")
        assert (labels_of(source), ids_of(source)) == (NAMES, ids)
    (tmp_path / "short.txt").write_text("1\n2\n")
    assert "[2]" in refusal(path, truth=f"{tmp_path}/short.txt")
    assert "neither a file nor one of X, names" in refusal(path, truth="typo")


def test_shards_are_joined_in_sorted_order(tmp_path):
    for name, rows in {"b/1": slice(5, 6), "a/0": slice(5), "b/2": slice(6, 12)}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, X=FLAT[rows], y=LABELS[rows])
    (tmp_path / "README.md").write_text("notes")
    source = assert_reads(tmp_path, X, truth="y")
    assert (source.record()["files"], labels_of(source)) == (["a/0.npz", "b/1.npz", "b/2.npz"], NAMES)
    assert labels_of(assert_reads(tmp_path / "*/*.npz", X, truth="folders")) == ["a"] * 5 + ["b"] * 7
    np.savez(tmp_path / "b/3", X=FLAT[:, :4])
    assert "3.npz has 12 samples of 4 features" in refusal(tmp_path)
    assert opened(tmp_path, exclude=("3.*",)).stamp() == source.stamp()


def test_zarr_shards_and_urls(tmp_path):
    for root in (tmp_path, f"memory://{tmp_path.name}"):
        for part in range(2):
            zarr.create_array(f"{root}/{part}.zarr", data=FLAT[6 * part : 6 * part + 6], zarr_format=2 + part)
        assert_reads(f"{root}/*.zarr", FLAT)
        assert_reads(root, FLAT)
        assert_reads(f"{root}/1.zarr", FLAT[6:])


def test_stamp_follows_links(tmp_path):
    np.save(tmp_path / "real.npy", X)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.npy").symlink_to(tmp_path / "real.npy")
    places = tmp_path / "links", tmp_path / "links/a.npy", tmp_path / "links/*.npy"
    before = [assert_reads(place, X).stamp() for place in places]
    os.utime(tmp_path / "real.npy", (1, 1))
    assert all(opened(place).stamp() != stamp for place, stamp in zip(places, before, strict=True))


def test_usage_errors(tmp_path, monkeypatch):
    save_hdf5(tmp_path / "a.h5")
    assert refusal(tmp_path / "typo.zarr").endswith("typo.zarr: no such file or folder")
    assert "no file matches" in refusal(tmp_path / "*.npy")
    assert "--resize does not apply" in refusal(tmp_path / "a.h5", resize="2x2")
    assert "set/images" in refusal(tmp_path / "a.h5", array="typo")
    assert "choose from 0, 1, 2" in refusal(tmp_path / "a.h5", sample_axis="3")
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert 'pip install ".[hdf5]"' in refusal(tmp_path / "a.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
