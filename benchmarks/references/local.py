"""Local subspace affinity."""

import numpy as np

from benchmarks.references.graphs import cut, singular, unit


def lsa(samples: np.ndarray, clusters: int, neighbours: int, dimension: int) -> np.ndarray:
    """Yan and Pollefeys, ECCV 2006: fit a subspace to each sample and its neighbours, and link two samples
    by ``exp(-sum sin^2)`` over the principal angles between their subspaces."""
    vectors, values = singular(samples)
    points = unit((vectors * values)[:, : dimension * clusters])
    nearest = np.argsort(-np.abs(points @ points.T), axis=1)[:, : neighbours + 1]
    bases = np.linalg.svd(points[nearest], full_matrices=False)[2][:, :dimension]
    projectors = (bases.mT @ bases).reshape(len(points), -1)
    return cut(np.exp(projectors @ projectors.T - dimension), clusters)
