"""From coefficients to labels."""

import numpy as np
from scipy.linalg import eigh

from mwee_dask.maths.cut.kmeans import kmeans

RESTARTS = 10


def unit(rows: np.ndarray, order: float = 2) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, order, axis=1, keepdims=True), 1e-30)


def symmetric(coefficients: np.ndarray) -> np.ndarray:
    return np.abs(coefficients) + np.abs(coefficients.T)


def embedding(affinity: np.ndarray, clusters: int, walk: bool = False) -> np.ndarray:
    """The normalised affinity's leading eigenvectors, as unit rows (Ng, Jordan and Weiss, 2001) or, with
    ``walk``, as the random walk's (Shi and Malik, 2000)."""
    size, scale = len(affinity), (affinity.sum(axis=1, keepdims=True) + 1e-12) ** -0.5
    normalised = (scale * affinity * scale.T).astype(np.float32)
    vectors = eigh(normalised, subset_by_index=(size - clusters, size - 1))[1]
    return vectors * scale / np.median(scale) if walk else unit(vectors)


def grouped(points: np.ndarray) -> np.ndarray:
    return kmeans(points, points.shape[1], np.random.default_rng(0), RESTARTS)


def cut(affinity: np.ndarray, clusters: int, walk: bool = False) -> np.ndarray:
    return grouped(embedding(affinity, clusters, walk))


def singular(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors and the values, from the largest down to the numerical rank."""
    if samples.shape[1] < len(samples):
        vectors, values, _ = np.linalg.svd(samples, full_matrices=False)
    else:
        squares, vectors = np.linalg.eigh(samples @ samples.T)
        vectors, values = vectors[:, ::-1], np.sqrt(np.maximum(squares[::-1], 0))
    kept = values > 1e-6 * values[0]
    return vectors[:, kept], values[kept]


def with_constant(samples: np.ndarray, constant: float) -> np.ndarray:
    """Homogeneous coordinates, which make affine subspaces linear."""
    return np.column_stack([samples, np.full(len(samples), constant)]) if constant else samples
