"""Both top-k entry points agree with a stable sort, ties included."""

import numpy as np
import pytest
import scipy.sparse as sp

from mwee_dask.maths.top_k import top_k_dense, top_k_sparse


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(("columns", "k"), [(1, 1), (5, 8), (37, 3), (300, 20)])
def test_dense_rows(columns, k, signed):
    rng = np.random.default_rng(columns)
    scores, exclude = (
        rng.integers(-20, 20, (9, columns)).astype(np.float32),
        rng.integers(columns, size=(9, 1)),
    )
    ranked, before = scores.copy() if signed else np.abs(scores), scores.copy()
    np.put_along_axis(ranked, exclude, -np.inf, axis=1)
    index, best = top_k_dense(scores, k, exclude, signed=signed)
    expected = np.argsort(-ranked, axis=1, kind="stable")[:, : min(k, columns - 1)]
    found = expected.shape[1]
    assert np.array_equal(index[:, :found], expected) and (index[:, found:] == -1).all()
    assert np.array_equal(best[:, :found], np.take_along_axis(ranked, expected, 1))
    assert np.array_equal(scores, before)


@pytest.mark.parametrize("k", [1, 4, 40])
def test_sparse_rows(k):
    rng = np.random.default_rng(k)
    dense = rng.integers(-5, 5, (30, 25)) * (rng.random((30, 25)) < rng.random((30, 1))) * 1.0
    expected = dense.copy()
    np.put_along_axis(expected, np.argsort(-np.abs(dense), axis=1, kind="stable")[:, k:], 0, axis=1)
    assert np.array_equal(top_k_sparse(sp.csr_array(dense), k).toarray(), expected)
