"""Each command in docs/inputs.md gives the labels that the same samples get as a clean zarr array."""

import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

from tests.frontends.stored_runs import saved, submitted
from tests.storage.readers.test_public_files import DATA, SAVED

pytestmark = pytest.mark.skipif(not SAVED.is_dir(), reason="the public data sets are not here")


def faces(name, array, size):
    rows = loadmat(SAVED / name)[array]
    return np.stack([row.reshape(size, order="F") for row in (rows if array == "fea" else rows.T)])


def segments():
    with h5py.File(SAVED / "image_seg.mat") as file:
        return file["train_data"][()].T


def tracks(name):
    with np.load(DATA / "hopkins155.npz") as clean:
        return clean[f"{name}/x"]


def spectra():
    return loadmat(SAVED / "SalinasA_corrected.mat")["salinasA_corrected"].reshape(-1, 204)


#: For each input: its samples, read without mwee-dask, and the layout that their shape does not tell.
CLEAN = {
    "ORL_32x32.mat": (lambda: faces("ORL_32x32.mat", "fea", (32, 32)), None),
    "YaleB_32x32.mat": (lambda: faces("YaleB_32x32.mat", "fea", (32, 32)), None),
    "ExtendedYaleB.mat": (lambda: faces("ExtendedYaleB.mat", "EYALEB_DATA", (48, 42)), None),
    "image_seg.mat": (segments, None),
    "optdigits.tes": (lambda: np.loadtxt(SAVED / "optdigits.tes", delimiter=",")[:, :64], "8x8"),
    "CroppedYale": (
        lambda: np.stack([Image.open(p) for p in sorted(SAVED.glob("CroppedYale/*/*P00A*.pgm"))]),
        None,
    ),
    "Hopkins155/cars1/cars1_truth.mat": (lambda: tracks("cars1"), "tracks"),
    "Hopkins155/people1/people1_truth.mat": (lambda: tracks("people1"), "tracks"),
    "Hopkins155/1R2RC/1R2RC_truth.mat": (lambda: tracks("1R2RC"), "tracks"),
    "SalinasA_corrected.mat": (spectra, "signal"),
}


def documented(name):
    lines = (Path(__file__).parents[2] / "docs/inputs.md").read_text().splitlines()
    (line,) = (line for line in lines if line.startswith(f"mwee-dask submit {name} "))
    words = shlex.split(line)
    return words[3 : words.index("--out")]


def test_every_data_set_is_covered():
    covered = {name.partition("/")[0] for name in CLEAN} | {"SalinasA_gt.mat"}
    assert covered == {path.name for path in SAVED.iterdir()}


@pytest.mark.parametrize("name", CLEAN)
def test_labels_are_those_of_the_clean_array(name, tmp_path, monkeypatch):
    monkeypatch.chdir(SAVED)
    (read, layout), options = CLEAN[name], documented(name)
    # The pilot would take most of the time. This filter makes the labels depend on the features' places.
    pins = [] if layout == "tracks" else ["--noise", "ipid-scaled", "--loss", "squared", "--alpha", "5"]
    run = submitted(name, tmp_path / "run", *options, *pins)

    pins += [
        "--clusters",
        options[options.index("--clusters") + 1],
        *(["--layout", layout] if layout else []),
    ]
    clean = submitted(
        saved(tmp_path / "clean.zarr", samples=read()), tmp_path / "clean", "--sample-axis", 0, *pins
    )
    np.testing.assert_array_equal(run.labels, clean.labels)
    assert len(np.unique(run.labels)) == run.n_clusters > 1
    if name == "CroppedYale":
        assert np.bincount(run.truth).tolist() == [64, 64, 60]
