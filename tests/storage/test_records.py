"""Working files."""

import sys

import numpy as np
import pytest

from mwee_dask.storage.records import DamagedRunError, Folder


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
