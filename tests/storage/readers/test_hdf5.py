"""Entries of an HDF5 dataset that lie in other files, or nowhere."""

import os

import h5py
import numpy as np
import pytest

from tests.storage.readers.reading import assert_reads, numbers, opened, refusal
from tests.storage.readers.writers import VECTORS, hdf5, virtual

X = numbers(12, 6)


@pytest.mark.parametrize(
    ("form", "other"), [("external link", "part.h5"), ("virtual", "part.h5"), ("external storage", "raw.bin")]
)
def test_other_files_are_stamped_and_missed(tmp_path, form, other):
    path = VECTORS[form](tmp_path, X)
    stamp = opened(path).stamp()
    os.utime(tmp_path / other, (1, 1))
    assert opened(path).stamp() != stamp
    os.truncate(tmp_path / other, 100)
    assert other in refusal(path)
    (tmp_path / other).unlink()
    assert other in refusal(path)
    assert "missing" in refusal(path, array="x")


def half_written(file, X, **more):
    file.create_dataset("x", X.shape, X.dtype, chunks=(4, 6), **more)[:8] = X[:8]


@pytest.mark.parametrize("fill", [half_written, lambda file, X: virtual(file, X, rows=8)])
def test_gaps_are_refused_unless_meant(tmp_path, fill):
    path = hdf5(fill)(tmp_path, X)
    assert "never written" in refusal(path)
    assert_reads(path, np.vstack([X[:8], 0 * X[8:]]), missing_chunks="fill")


def test_gaps_of_nan_are_missing_entries(tmp_path):
    path = hdf5(lambda file, X: half_written(file, X, fillvalue=np.nan))(tmp_path, X)
    assert_reads(path, np.vstack([X[:8], np.nan * X[8:]]))


def test_gap_behind_a_virtual_dataset_and_an_array_never_written(tmp_path):
    path = VECTORS["virtual"](tmp_path, X)
    with h5py.File(tmp_path / "part.h5", "r+") as part:
        del part["data"]
        part.create_dataset("data", X.shape, X.dtype)
    assert "all of /data never written" in refusal(path)
    assert "never written" in refusal(tmp_path / "part.h5", array="data")
