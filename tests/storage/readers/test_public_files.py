"""Public data sets as their makers saved them, against the same samples read by hand."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

from tests.storage.readers.reading import assert_reads, labels_of

DATA = Path(os.environ.get("MWEE_DATA", Path(__file__).parents[4] / "shared/data"))
SAVED = DATA / "as-saved"
pytestmark = pytest.mark.skipif(not SAVED.is_dir(), reason="the public data sets are not here")


def assert_labels(source, labels):
    assert labels_of(source) == [str(int(label)) for label in np.ravel(labels)]


@pytest.mark.parametrize(
    ("name", "array", "truth", "size"),
    [
        ("ORL_32x32.mat", "fea", "gnd", (32, 32)),
        ("YaleB_32x32.mat", "fea", "gnd", (32, 32)),
        ("ExtendedYaleB.mat", "EYALEB_DATA", "EYALEB_LABEL", (48, 42)),
    ],
)
def test_faces(name, array, truth, size):
    file = loadmat(SAVED / name)
    rows = file[array] if array == "fea" else file[array].T
    images = np.stack([row.reshape(size, order="F") for row in rows])
    assert_labels(assert_reads(SAVED / name, images, layout="{}x{}".format(*size), truth=truth), file[truth])


def test_segmentation():
    with h5py.File(SAVED / "image_seg.mat") as file:
        rows, labels = file["train_data"][()].T, file["train_data_labels"][()]
    assert_labels(
        assert_reads(SAVED / "image_seg.mat", rows, array="train_data", truth="train_data_labels"), labels
    )


def test_digits():
    table = np.loadtxt(SAVED / "optdigits.tes", delimiter=",")
    assert_labels(
        assert_reads(SAVED / "optdigits.tes", table[:, :64], truth="64", layout="8x8"), table[:, 64]
    )


def test_cropped_yale():
    images = np.stack([Image.open(path) for path in sorted(SAVED.glob("CroppedYale/*/*P00A*.pgm"))])
    source = assert_reads(SAVED / "CroppedYale", images, exclude=("*Ambient*",), truth="folders")
    assert np.bincount(source.truth().codes).tolist() == [64, 64, 60]


@pytest.mark.parametrize("name", ["1R2RC", "cars1", "people1"])
def test_hopkins(name):
    with np.load(DATA / "hopkins155.npz") as clean:
        source = assert_reads(SAVED / f"Hopkins155/{name}/{name}_truth.mat", clean[f"{name}/x"], truth="s")
        assert_labels(source, clean[f"{name}/labels"] + 1)


def test_salinas():
    with np.load(DATA / "salinas_a.npz") as clean:
        pixels, truth = clean["cube"].reshape(-1, 204), str(SAVED / "SalinasA_gt.mat")
        source = assert_reads(SAVED / "SalinasA_corrected.mat", pixels, truth=truth, truth_ignore="0")
        assert labels_of(source) == [str(label) if label else None for label in clean["gt"].ravel()]
