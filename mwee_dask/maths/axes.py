"""Principal axes of a set of rows, exact or by iteration."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.sketches import unit_rows


def small_gram(rows: np.ndarray) -> np.ndarray:
    """The smaller of the two Gram matrices, which share their nonzero eigenvalues."""
    return (rows @ rows.T if len(rows) <= rows.shape[1] else rows.T @ rows).astype(np.float64)


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most ``count`` squared singular values, from the largest down, and their axes in rows."""
    energies, vectors = np.linalg.eigh(small_gram(rows))
    count = min(count, max(1, int(np.count_nonzero(energies > 1e-7 * energies[-1]))))
    energies, axes = np.maximum(energies[::-1][:count], 0), vectors[:, ::-1][:, :count].T.astype(np.float32)
    return energies, unit_rows(axes @ rows) if len(rows) <= rows.shape[1] else np.ascontiguousarray(axes)


def leading_axes(
    rows: np.ndarray | sp.csr_array, count: int, passes: int = 4, mean: np.ndarray | None = None
) -> np.ndarray:
    """Nearly the first ``count`` principal axes of ``rows - mean``, by subspace iteration.

    That is far quicker when they are few.
    """

    def loadings(axes: np.ndarray) -> np.ndarray:
        return rows @ axes if mean is None else rows @ axes - mean @ axes

    width = min(count + max(4, count // 10), *rows.shape)
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], width), np.float32)
    for _ in range(passes):
        axes = orthonormal_columns((loadings(axes).T @ rows).T)
    last = loadings(axes)
    return (axes @ np.linalg.eigh(last.T @ last)[1][:, ::-1][:, :count]).T.copy()


def whitening(covariance: np.ndarray, floor: float) -> np.ndarray:
    """The matrix that makes this covariance the identity, once ``floor`` times its mean variance is added."""
    variances, axes = np.linalg.eigh(covariance.astype(np.float64))
    variances = np.maximum(variances, 0) / max(variances.mean(), 1e-30)
    return (axes / np.sqrt(variances + floor)).astype(np.float32)


def orthonormal_columns(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of a tall matrix's columns, from its Gram matrix: far quicker than QR."""
    wide = columns.astype(np.float64)
    values, rotation = np.linalg.eigh(wide.T @ wide)
    return (wide @ (rotation / np.sqrt(np.maximum(values, 1e-14 * values[-1] + 1e-300)))).astype(np.float32)
