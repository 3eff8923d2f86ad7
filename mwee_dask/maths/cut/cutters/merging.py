"""Cuts that merge small pieces. They suit classes of unequal size, and any number of clusters."""

import numpy as np

from mwee_dask.maths.cut.communities import communities
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.hierarchy import Hierarchy


def merged_communities(
    graph: Graph, clusters: int, regularisation: float, rng: np.random.Generator, pieces: int, power: float
) -> np.ndarray:
    """Louvain communities, about ``pieces`` for each cluster, merged as `Hierarchy` does."""
    least = max(clusters, min(pieces * (clusters + 3) - 3, graph.size // 6))
    return Hierarchy(graph, communities(graph, least, rng), power).cut(clusters)


def average_linkage(
    graph: Graph, clusters: int, regularisation: float, rng: np.random.Generator
) -> np.ndarray:
    return Hierarchy(graph).cut(clusters)
