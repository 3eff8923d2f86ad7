"""Working files."""

import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from mwee_dask.storage.records import DamagedRunError, Folder
from mwee_dask.storage.stores import create_array, open_store


def test_numpy_opens_a_record(tmp_path):
    Folder(str(tmp_path)).put("a/b", values=np.arange(5), count=3)
    with np.load(tmp_path / "a/b.npz") as stored:
        assert (stored["values"].tolist(), stored["count"]) == ([0, 1, 2, 3, 4], 3)


def test_every_flipped_bit_and_every_truncation_is_noticed():
    folder = Folder("memory://records")
    folder.put("a", values=np.arange(12), count=3)
    sound = folder.read("a.npz")
    number = int.from_bytes(sound)
    flipped = [(number ^ 1 << bit).to_bytes(len(sound)) for bit in range(8 * len(sound))]
    for content in flipped + [sound[:length] for length in range(len(sound))]:
        folder.write("a.npz", content)
        assert folder.find("a") is None
    folder.remove()
    with pytest.raises(DamagedRunError, match=r"a\.npz is missing or damaged"):
        folder.get("a")


def test_a_record_is_sealed_as_in_format_1(tmp_path):
    Folder(str(tmp_path)).put("a", values=np.arange(5))
    for path in (tmp_path / "a.npz", Path(__file__).with_name("format-1") / "run.zarr/work/attributes.npz"):
        with zipfile.ZipFile(path) as archive:
            assert archive.comment == b"%08x" % zlib.crc32(path.read_bytes()[:-10])
        assert Folder(str(path.parent)).get(path.stem)


@pytest.mark.parametrize("name", ["run*", "run?", "run[12]", "run::1"])
def test_a_local_path_is_no_pattern(tmp_path, name):
    for folder in (name, "run1"):
        Folder(f"{tmp_path}/{folder}").write("a/b", b"x")
    assert (tmp_path / name / "a/b").exists()
    Folder(f"{tmp_path}/{name}").remove("a")
    assert [path.parts[-3] for path in tmp_path.rglob("b")] == ["run1"]


@pytest.mark.parametrize("name", ["run*", "run?", "run[12]"])
def test_a_url_is_no_pattern(tmp_path, name):
    mine, other = (Folder(f"memory://{tmp_path.name}/{folder}") for folder in (name, "run1"))
    for folder in (other, mine):
        for _ in range(2):
            store = open_store(folder.location, read_only=False)
            create_array(store, "a", (3,), "i4", (3,), overwrite=True)[:] = 1
    mine.remove("a")
    assert ((mine / "a").names(), (other / "a").names()) == ([], ["c", "zarr.json"])


def test_only_our_own_partial_files_are_removed(tmp_path):
    for name in ("download.partial", f"0.npz.{'a' * 32}.partial"):
        (tmp_path / name).touch()
    Folder(str(tmp_path)).remove_partial_files(nested=True)
    assert [path.name for path in tmp_path.iterdir()] == ["download.partial"]


def test_a_record_is_written_while_a_profiler_keeps_frames_alive(tmp_path):
    """Dask's workers sample their threads' frames, and a frame holds on to its arguments."""
    folder, frames = Folder(str(tmp_path)), []
    sys.setprofile(lambda frame, *_: frames.append(frame))
    try:
        folder.put("a", values=np.arange(5))
    finally:
        sys.setprofile(None)
    assert folder.get("a")["values"].tolist() == [0, 1, 2, 3, 4]
