"""The shared files of awkward cases, against the clean arrays that they were made from."""

import numpy as np
import pytest

from tests.storage.readers.reading import labels_of, opened, refusal, rows_of
from tests.storage.readers.test_public_files import DATA

CASES = DATA.parent / "cases/files"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are not here")


def assert_close(rows, clean, missing):
    lost = np.isnan(rows).all(axis=1)
    assert np.count_nonzero(lost) == missing
    np.testing.assert_allclose(rows[~lost], clean[~lost], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "count_line.txt",
        "quote_words.txt",
        "vector_in_cell.csv",
        "range_index.parquet",
        "nested_list.parquet",
        "empty_lists.parquet",
        "empty_shard",
        "link.h5",
        "gene_order",
    ],
)
def test_vectors(name):
    assert_close(
        rows_of(opened(CASES / name)),
        np.load(CASES / "vectors.npz")["X"],
        3 * (name == "empty_lists.parquet"),
    )


@pytest.mark.parametrize("name", ["scene.tif", "scene_envi.hdr", "scene_envi.img", "band_files"])
def test_scenes(name):
    clean, step = np.load(CASES / "scene.npz")["cube"].reshape(-1, 40), 4 if name == "band_files" else 1
    assert_close(rows_of(opened(CASES / name, feature_axis="0")), clean[:, ::step], 9)


def test_truth_and_gaps():
    source = opened(CASES / "scene.nc", truth=f"{CASES}/truth_y_ascending.nc:truth")
    assert labels_of(source) == np.load(CASES / "scene.npz")["truth"].ravel().astype(str).tolist()
    assert "never written" in refusal(CASES / "half_written.h5")
