"""Step 3 of Algorithm 2, and the spectral embedding of its affinity."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from mwee_dask.maths.axes import orthonormal_columns
from mwee_dask.maths.cut.communities import in_order
from mwee_dask.maths.cut.kmeans import kmeans
from mwee_dask.maths.sketches import unit_rows
from mwee_dask.maths.top_k import top_k_sparse

_DENSE_SIZE = 300
_SHARED, _PARTNERS = 12, 32


def edge_weights(coefficients: sp.csr_array, power: float = 1) -> sp.csr_array:
    """``|Z|^power`` with unit rows, so that each sample has an equal say."""
    sizes, lengths = np.abs(coefficients.data), np.diff(coefficients.indptr)
    weights = (sizes / max(sizes.max(initial=0), 1e-30)) ** power
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    weights /= np.sqrt(np.bincount(rows, np.square(weights, dtype=np.float64)) + 1e-60)[rows]
    return sp.csr_array((weights, coefficients.indices, coefficients.indptr), coefficients.shape, np.float32)


def shared_use(coefficients: sp.csr_array, own: np.ndarray, powers: tuple[float, ...]) -> list[sp.csr_array]:
    """How much samples use two exemplars together: the largest entries of ``B^T B`` off its diagonal.

    B holds the coefficients to each of the powers. A sample that is an exemplar, its ``own``, counts as
    using it. The results are added up over groups of samples, and then given to `exemplar_affinity`.
    """
    used, rows = top_k_sparse(coefficients, _SHARED), np.flatnonzero(own >= 0)
    selves = sp.csr_array((np.ones(len(rows), np.float32), (rows, own[rows])), used.shape)
    shares = []
    for power in powers:
        weights = edge_weights(used, power) + selves
        graph = sp.csr_array(weights.T) @ weights
        shares.append(top_k_sparse(graph - sp.diags_array(graph.diagonal()), 3 * _PARTNERS))
    return shares


def exemplar_affinity(shared: sp.csr_array) -> sp.csr_array:
    """Each exemplar's strongest partners, made symmetric. The many faint ones only blur the clusters."""
    graph = top_k_sparse(shared, _PARTNERS)
    return graph + graph.T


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
    scale = 1 / np.sqrt(np.maximum(degrees + regularisation * degrees.mean(), 1e-20))
    entries = graph.data * np.repeat(scale, np.diff(graph.indptr)) * scale[graph.indices]
    matrix = sp.csr_array((entries, graph.indices, graph.indptr), graph.shape, np.float32)
    if size <= max(_DENSE_SIZE, 4 * count):
        values, vectors = eigh(matrix.toarray(), subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        operator = matrix.toarray() if 8 * matrix.nnz > size**2 else matrix
        values, vectors = _filtered_iteration(operator, count + 6 + count // 10, count, rng)
    return values[::-1][:count] / max(values[-1], 1e-20), vectors[:, ::-1][:, :count]


def spectral_labels(vectors: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """k-means on unit rows. A large embedding gets fewer restarts."""
    restarts = 3 if vectors.size * clusters < 2e7 else 1
    return in_order(kmeans(unit_rows(vectors), clusters, rng, restarts))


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
