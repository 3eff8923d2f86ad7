"""k-means on a diffusion map. It suits diffuse classes of about equal size."""

import numpy as np

from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.spectral import embed, spectral_labels

#: Its cost grows with the square of the number of clusters.
_MOST_CLUSTERS = 100


def diffusion_kmeans(
    graph: Graph, clusters: int, regularisation: float, rng: np.random.Generator
) -> np.ndarray | None:
    """2K + 5 eigenvectors, each damped as by the diffusion that halves the Kth."""
    if clusters > _MOST_CLUSTERS:
        return None
    values, vectors = embed(graph.matrix, min(graph.size, 2 * clusters + 5), regularisation, rng)
    steps = np.log(0.5) / np.log(np.clip(values[clusters - 1], 1e-3, 0.997))
    return spectral_labels(vectors * np.maximum(values, 0) ** steps, clusters, rng)
