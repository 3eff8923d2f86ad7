"""Graphs that link each point of a view to its nearest neighbours."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.cut.spectral import affinity
from mwee_dask.maths.top_k import top_k_dense

_TILE = 2**20
#: The ridge, as a share of the neighbours' mean squared distance, and the least weight that is kept, as a
#: share of the largest.
_RIDGE, _FAINT = 0.1, 0.1


def nearest(
    queries: np.ndarray, points: np.ndarray, count: int, own: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the ``count`` nearest points besides its ``own``, and their squared distances."""
    halves, step = np.vecdot(points, points) / 2, max(1, _TILE // len(points))
    index, distances = np.empty((len(queries), count), np.int32), np.empty((len(queries), count), np.float32)
    for part in (slice(start, start + step) for start in range(0, len(queries), step)):
        closeness = queries[part] @ points.T
        closeness -= halves
        index[part], best = top_k_dense(
            closeness, count, None if own is None else own[part, None], signed=True
        )
        distances[part] = np.maximum(np.vecdot(queries[part], queries[part])[:, None] - 2 * best, 0)
    return index, distances


def as_matrix(index: np.ndarray, weights: np.ndarray, columns: int) -> sp.csr_array:
    """Row i has ``weights[i]`` in the columns ``index[i]``."""
    rows, count = index.shape
    parts = weights.astype(np.float32).ravel(), index.flatten(), np.arange(rows + 1, dtype=np.int32) * count
    matrix = sp.csr_array(parts, (rows, columns))
    matrix.eliminate_zeros()
    return matrix


def neighbour_graph(points: np.ndarray, class_size: float) -> sp.csr_array:
    """Equal links to the 5 to 15 nearest neighbours."""
    count = int(min(len(points) - 1, np.clip(class_size / 4, 5, 15)))
    index = nearest(points, points, count, np.arange(len(points)))[0]
    return affinity(as_matrix(index, np.ones(index.shape), len(points)))


def ridge_graph(points: np.ndarray, class_size: float) -> sp.csr_array:
    """The positive weights of each point's affine ridge fit by its 8 to 24 nearest neighbours."""
    count = int(min(len(points) - 1, np.clip(class_size, 8, 24)))
    index = nearest(points, points, count, np.arange(len(points)))[0]
    weights, step = np.empty(index.shape), max(1, _TILE // 4 // (count * points.shape[1]))
    for part in (slice(start, start + step) for start in range(0, len(points), step)):
        offsets = points[index[part]]
        offsets -= points[part, None]
        _ridge_weights(offsets @ offsets.mT, weights[part])
    weights[weights < _FAINT * weights.max(axis=1, keepdims=True)] = 0
    return affinity(as_matrix(index, weights, len(points)))


#: Each takes a view's points and the usual size of a class, and gives a symmetric affinity.
GRAPHS: dict[str, Callable[[np.ndarray, float], sp.csr_array]] = {
    "neighbours": neighbour_graph,
    "ridge": ridge_graph,
}


@compiled
def _ridge_weights(grams: np.ndarray, weights: np.ndarray) -> None:
    """Solve ``(gram + ridge) w = 1`` for each Gram matrix, by Cholesky's method."""
    count = grams.shape[1]
    factor = np.empty((count, count))
    for s in range(len(grams)):
        gram, w, ridge = grams[s], weights[s], 1e-30
        for a in range(count):
            ridge += _RIDGE * gram[a, a] / count
        for a in range(count):
            for b in range(a + 1):
                rest = gram[a, b] + ridge * (a == b)
                for k in range(b):
                    rest -= factor[a, k] * factor[b, k]
                factor[a, b] = np.sqrt(rest) if a == b else rest / factor[b, b]
            rest = ridge
            for k in range(a):
                rest -= factor[a, k] * w[k]
            w[a] = rest / factor[a, a]
        for a in range(count - 1, -1, -1):
            for k in range(a + 1, count):
                w[a] -= factor[k, a] * w[k]
            w[a] /= factor[a, a]
