"""Modularity's local moves, and the Louvain method that is built on them."""

import numpy as np

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.cut.graph import Graph, contracted

_SWEEPS = 20


def in_order(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from 0 in the order in which they first appear."""
    firsts, labels = np.unique(labels, return_index=True, return_inverse=True)[1:]
    return np.argsort(np.argsort(firsts)).astype(np.int32)[labels]


def polish(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """Move each node to the cluster that it is linked to most beyond chance, unless its own would empty."""
    labels = labels.astype(np.int32)
    _move(*graph.edges, graph.degrees, labels, float(graph.resolution(labels)), np.arange(graph.size), 1)
    return labels


def louvain(graph: Graph, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Communities of high modularity. A higher resolution gives more."""
    labels, edges, volumes = np.arange(graph.size, dtype=np.int32), graph.edges, graph.degrees
    while True:
        groups = np.arange(len(volumes), dtype=np.int32)
        _move(*edges, volumes, groups, resolution, rng.permutation(len(groups)), 0)
        groups = _without_gaps(groups)
        if groups.max() + 1 == len(groups):
            break
        labels, edges, volumes = groups[labels], contracted(edges, groups), np.bincount(groups, volumes)
    _move(*graph.edges, graph.degrees, labels, resolution, rng.permutation(graph.size), 0)
    return _without_gaps(labels)


def communities(graph: Graph, least: int, rng: np.random.Generator) -> np.ndarray:
    """At least this many communities, and not many more."""
    resolution = least / 16
    for _ in range(10):
        labels = louvain(graph, resolution, rng)
        if (count := int(labels.max()) + 1) >= least:
            return labels
        resolution *= max(1.3, (least / count) ** 1.5)
    return np.arange(graph.size, dtype=np.int32)


def _without_gaps(labels: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


@compiled
def _move(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    volumes: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    order: np.ndarray,
    least: int,
) -> None:
    """Move nodes, in ``order``, while that raises the modularity. A cluster keeps ``least`` nodes."""
    size, whole = len(labels), 0.0
    totals, links, sizes, seen = np.zeros(size), np.zeros(size), np.zeros(size), np.empty(size, np.int32)
    for node in range(size):
        totals[labels[node]] += volumes[node]
        sizes[labels[node]] += 1
        whole += volumes[node]
    settled = np.zeros(size, np.bool_)
    for _ in range(_SWEEPS):
        moved = False
        for node in order:
            own = labels[node]
            if settled[node] or sizes[own] <= least:
                continue
            settled[node], count = True, 0
            for j in range(indptr[node], indptr[node + 1]):
                label = labels[indices[j]]
                if links[label] == 0:
                    seen[count] = label
                    count += 1
                links[label] += weights[j] + 1e-30
            totals[own] -= volumes[node]
            chance = resolution * volumes[node] / whole
            best, gain = own, links[own] - chance * totals[own] + 1e-9
            for place in range(count):
                label = seen[place]
                if links[label] - chance * totals[label] > gain:
                    best, gain = label, links[label] - chance * totals[label]
                links[label] = 0
            totals[best] += volumes[node]
            if best != own:
                labels[node], moved = best, True
                sizes[own] -= 1
                sizes[best] += 1
                for j in range(indptr[node], indptr[node + 1]):
                    settled[indices[j]] = False
        if not moved:
            break
