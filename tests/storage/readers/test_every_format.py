"""The same samples, in every format and variant, are read as the same values."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.storage.readers.reading import assert_reads
from tests.storage.readers.writers import CUBES, VECTORS

pytestmark = pytest.mark.filterwarnings("ignore")
seeded = settings(derandomize=True, deadline=None, max_examples=3, phases=[Phase.generate])


def assert_written(writer, folder, values, expected):
    written = writer(folder, values)
    path, options = written if isinstance(written, tuple) else (written, {})
    assert_reads(path, expected, **options)


@pytest.mark.parametrize("form", VECTORS)
@seeded
@given(seed=st.integers(0, 2**32), rows=st.integers(14, 30), width=st.integers(6, 13))
def test_vectors(tmp_path_factory, form, seed, rows, width):
    rng = np.random.default_rng(seed)
    # Eighths are exact in every type and as text, and the zeros make the sparse forms sparse.
    X = (2 * rng.integers(-400, 400, (rows, width)) + 1) / 8 * (rng.random((rows, width)) < 0.8) + 0.0
    assert_written(VECTORS[form], tmp_path_factory.mktemp("form"), X, X)


@pytest.mark.parametrize("form", CUBES)
@seeded
@given(seed=st.integers(0, 2**32), shape=st.tuples(st.integers(3, 40), st.integers(3, 40), st.integers(2, 7)))
def test_cubes(tmp_path_factory, form, seed, shape):
    cube = np.random.default_rng(seed).integers(0, 65535, shape, np.uint16)
    assert_written(CUBES[form], tmp_path_factory.mktemp("form"), cube, cube.reshape(-1, shape[2]))
