"""Step 3 of Algorithm 2, and the spectral embedding of its affinity."""

import numpy as np
import scipy.sparse as sp

_DENSE_SIZE = 300
_SHARED = 12


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to unit norm; a zero row stays zero."""
    return rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-20)[:, None]


def edge_weights(coefficients: sp.csr_array, power: float = 1) -> sp.csr_array:
    """``|Z|^power`` with unit rows, so that each sample has an equal say."""
    weights = abs(coefficients).astype(np.float32)
    weights.data = (weights.data / max(weights.data.max(initial=0), 1e-30)) ** power
    norms = np.sqrt((weights * weights).sum(axis=1))
    weights.data /= np.repeat(np.maximum(norms, 1e-30), np.diff(weights.indptr))
    return weights


def strongest(coefficients: sp.csr_array, count: int) -> sp.csr_array:
    """The ``count`` coefficients of largest size in each row."""
    lengths = np.diff(coefficients.indptr)
    if lengths.max(initial=0) <= count:
        return coefficients
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    order = np.lexsort((-np.abs(coefficients.data), rows))
    kept = order[np.arange(len(rows)) - coefficients.indptr[rows] < count]
    return sp.csr_array(
        (coefficients.data[kept], (rows[kept], coefficients.indices[kept])), coefficients.shape
    )


def shared_use(coefficients: sp.csr_array, power: float = 1) -> sp.csr_array:
    """``B^T B`` off its diagonal: how much samples use two exemplars together. It adds up over blocks."""
    weights = edge_weights(strongest(coefficients, _SHARED), power)
    graph = sp.csr_array(weights.T @ weights)
    return graph - sp.diags_array(graph.diagonal())


def affinity(coefficients: sp.csr_array, power: float = 1) -> sp.csr_array:
    """``|Z| + |Z|^T`` for square Z."""
    weights = edge_weights(coefficients, power)
    return weights + weights.T


def embed(
    graph: sp.csr_array, count: int, regularisation: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` largest eigenvalues of the normalised affinity, and their vectors in columns.

    Each degree is raised by ``regularisation`` times the mean degree, so that a few weakly linked
    samples do not take an eigenvector. The eigenvalues are scaled so that the first is 1.
    """
    size = graph.shape[0]
    degrees = graph.sum(axis=1)
    scale = sp.diags_array(1 / np.sqrt(np.maximum(degrees + regularisation * degrees.mean(), 1e-20)))
    matrix = sp.csr_array(scale @ graph @ scale, dtype=np.float32)
    if size <= max(_DENSE_SIZE, 4 * count):
        values, vectors = np.linalg.eigh(matrix.toarray())
    else:
        operator = matrix.toarray() if 8 * matrix.nnz > size**2 else matrix
        values, vectors = _filtered_iteration(operator, count + 6 + count // 10, count, rng)
    return values[::-1][:count] / max(values[-1], 1e-20), vectors[:, ::-1][:, :count]


def _filtered_iteration(
    matrix: sp.csr_array | np.ndarray, width: int, wanted: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev-filtered subspace iteration, for a symmetric matrix with eigenvalues in [-1, 1].

    Unlike Lanczos, a block method finds every copy of a repeated eigenvalue, which is what a graph
    in several pieces has.
    """
    vectors = rng.standard_normal((matrix.shape[0], width), np.float32)
    edge, top = 0.0, 1.0
    for _ in range(30):
        # Damp [-1, edge]. The degree keeps the wanted directions within float32's reach of each other.
        centre, radius = (edge - 1) / 2, (edge + 1) / 2
        degree = int(np.clip(7 / np.arccosh(max((top - centre) / radius, 1.0001)), 2, 40))
        before, vectors = vectors, (matrix @ vectors - centre * vectors) / radius
        for _ in range(degree - 1):
            following = matrix @ vectors
            following -= centre * vectors
            following *= 2 / radius
            following -= before
            before, vectors = vectors, following
        vectors = orthonormal_columns(vectors)
        image = matrix @ vectors
        values, rotation = np.linalg.eigh(vectors.T @ image)
        vectors, image = vectors @ rotation, image @ rotation
        edge, top = float(values[0]), float(values[-1])
        if np.linalg.norm((image - vectors * values)[:, -wanted:], axis=0).max() < 0.02 * (top - edge) + 1e-5:
            break
    return values, vectors


def orthonormal_columns(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of a tall matrix's columns, from its Gram matrix: far quicker than QR."""
    wide = columns.astype(np.float64)
    values, rotation = np.linalg.eigh(wide.T @ wide)
    return (wide @ (rotation / np.sqrt(np.maximum(values, 1e-14 * values[-1] + 1e-300)))).astype(np.float32)
