import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import zarr
from zarr.storage import MemoryStore

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import copies, from_array
from tests.storage.readers.reading import numbers, rows_of
from tests.storage.readers.writers import VECTORS


def read(X, **options):
    return rows_of(from_array(X, ReadOptions(**options)))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        pd.DataFrame,
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        da.from_array,
        zarr.array,
    ],
)
def test_containers_keep_their_type(convert, dtype):
    X = numbers(9, 4, dtype=dtype)
    X.flags.writeable = False
    np.testing.assert_array_equal(read(convert(X)), X, strict=True)


def test_missing_entries_become_nan_and_the_array_is_untouched():
    X, expected = np.array([[1, -1], [3, 4]], "i2"), np.array([[1, np.nan], [3, 4]], "f4")
    np.testing.assert_array_equal(read(X, nodata=-1), expected, strict=True)
    np.testing.assert_array_equal(read(np.ma.masked_less(X, 0)), expected, strict=True)
    np.testing.assert_array_equal(read(pd.DataFrame(expected).astype("Int16")), expected, strict=True)
    np.testing.assert_array_equal(read([[1, None], [3, 4]]), expected)
    assert X[0, 1] == -1


def test_dask_array_is_computed_piecewise_and_once(monkeypatch):
    X, computed = numbers(40, 4), []
    lazy = da.from_array(X, chunks=(10, 4)).map_blocks(
        lambda part: computed.append(len(part)) or part, meta=X[:0]
    )
    monkeypatch.setattr(copies, "TILE_BYTES", X.nbytes // 4)
    progress = []
    from_array(lazy, ReadOptions()).copy_to(MemoryStore(), lambda rows: progress.append(sum(computed)))
    assert progress == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        ([[1, 2], [3, "x"]], {}, "row 1, column 1 holds 'x'"),
        (pd.DataFrame({"a": [1, 2], "b": ["3", "x"]}), {}, "row 1, column b holds 'x'"),
        ([[1, 2], [3]], {}, "differ in length"),
        (np.ones(3), {}, "2D array"),
        (np.ones((0, 3)), {}, "0 sample"),
        (np.ones((3, 0)), {}, "0 feature"),
        (np.ones((3, 2), complex), {}, "Complex"),
        (np.broadcast_to(1, (3, 10**7)), {}, "the limit is"),
        (np.ones((3, 10)), {"layout": "3x3"}, "9 pixels"),
        (np.ones((3, 10)), {"layout": "0x3"}, "--layout is"),
        (np.ones((3, 5)), {"layout": "tracks"}, "frames, 2"),
        (np.ones((9, 3, 8, 8)), {}, "--layout 8x8"),
    ],
)
def test_refusals(X, options, cause):
    with pytest.raises(InputError, match=cause):
        read(X, **options)


def test_pictures_come_out_upright():
    images = numbers(2, 6, 5, 3)
    expected = images.reshape(2, -1)
    np.testing.assert_array_equal(read(images), expected)
    np.testing.assert_array_equal(read(images.transpose(0, 3, 1, 2), layout="6x5"), expected)
    by_columns = np.stack([image.ravel(order="F") for image in images])
    np.testing.assert_array_equal(read(by_columns, layout="6x5", order="F"), expected)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "form", ["list", "nested list", "polars array", "spark", "json", "list in a cell", "printed"]
)
def test_frames_read_as_their_files_do(tmp_path, library, form):
    X = numbers(14, 6).round(2)
    path = VECTORS[form](tmp_path, X)
    np.testing.assert_array_equal(
        read((library.read_csv if path.suffix == ".csv" else library.read_parquet)(path)), X
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_ids_labels_and_text_are_no_features(library):
    frame = library.DataFrame(
        {"id": [7, 9], "a": [1.5, None], "note": ["x", "y"], "b": [3, 4], "label": [0, 1]}
    )
    np.testing.assert_array_equal(read(frame), [[1.5, 3], [np.nan, 4]])
    assert from_array(frame, ReadOptions()).feature_names == ["a", "b"]
