import pickle

import numpy as np
import pytest
import zarr

from mwee_dask.errors import InputError
from mwee_dask.storage.stores import MissingChunkError, absolute, create_array, open_array, open_store, strict


@pytest.fixture
def store(tmp_path):
    store = open_store(str(tmp_path), read_only=False)
    create_array(store, "a", (5, 3), "f4", (2, 3))[:] = 0
    return store


def test_chunks_of_zeros_are_stored_after_reopening_too(store):
    open_array(store, "a")[4:] = 0
    assert open_array(store, "a")[:].tolist() == np.zeros((5, 3)).tolist()


def test_missing_chunk_is_named(store, tmp_path):
    (tmp_path / "a/c/1/0").unlink()
    with pytest.raises(MissingChunkError, match="a/c/1/0") as caught:
        zarr.open_array(pickle.loads(pickle.dumps(strict(store))), path="a", mode="r")[:]
    assert pickle.loads(pickle.dumps(caught.value)).key == "a/c/1/0"


def test_flipped_bit_is_caught(store, tmp_path):
    chunk = tmp_path / "a/c/0/0"
    data = bytearray(chunk.read_bytes())
    data[20] ^= 1
    chunk.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        open_array(store, "a")[:]


def test_locations_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert absolute("a/../b/") == absolute(f"file://{tmp_path}/b") == str(tmp_path / "b")
    assert absolute("s3://bucket/key/") == "s3://bucket/key"
    with pytest.raises(InputError, match="nonsense"):
        open_store("nonsense://a", read_only=True)
