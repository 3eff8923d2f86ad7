"""Average linkage on a sparse graph."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.compiled import compiled


def components(size: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The connected component of each node, numbered from 0, given the edges' ends."""
    from scipy.sparse.csgraph import connected_components

    edges = sp.csr_array((np.ones(len(a), bool), (a, b)), shape=(size, size))
    return connected_components(edges, directed=False)[1]


class Hierarchy:
    """Merges groups in order of ``weight between / (volume * volume)``.

    Unlike k-means on eigenvectors, this follows long thin clusters and keeps small ones. The linkage
    is reducible, so all pairs that prefer each other can merge at once.
    """

    def __init__(self, graph: sp.csr_array) -> None:
        self._size = graph.shape[0]
        volumes, names = graph.sum(axis=1).astype(np.float64) + 1e-30, np.arange(self._size)
        edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data.astype(np.float64)
        merges = [(names[:0], names[:0], volumes[:0])]
        while True:
            (partner, best), nodes = _best_partners(*edges, volumes), np.arange(len(names))
            if not best.any():
                break
            firsts = np.flatnonzero((partner[partner] == nodes) & (partner > nodes))
            if not len(firsts):  # Rounding made the graph slightly asymmetric.
                firsts = np.array([best.argmax()])
            merges.append((names[firsts], names[partner[firsts]], best[firsts]))
            target = nodes.copy()
            target[partner[firsts]] = firsts
            kept = target == nodes
            target = (np.cumsum(kept) - 1)[target]
            edges = _contract(*edges, target, np.argsort(target, kind="stable"))
            volumes, names = np.bincount(target, volumes), names[kept]
        a, b, heights = map(np.concatenate, zip(*merges, strict=True))
        order = np.argsort(-heights, kind="stable")
        self._a, self._b = a[order], b[order]

    def cut(self, clusters: int) -> np.ndarray:
        """Labels for this many groups, or for the graph's components if there are more."""
        count = self._size - clusters
        return components(self._size, self._a[:count], self._b[:count])

    def loosest(self, count: int) -> Iterator[np.ndarray]:
        """For each of the last merges, a mask of the smaller of the two groups that it joined."""
        for merge in range(len(self._a))[::-1][:count]:
            groups = self.cut(self._size - merge)
            yield min((groups == groups[ends[merge]] for ends in (self._a, self._b)), key=np.count_nonzero)


@compiled
def _best_partners(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, volumes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's most closely linked other node, or itself, and their linkage. Ties go to the lowest."""
    partner, best = np.arange(len(volumes)), np.zeros(len(volumes))
    for node in range(len(volumes)):
        for j in range(indptr[node], indptr[node + 1]):
            other = indices[j]
            linkage = weights[j] / (volumes[node] * volumes[other]) if other != node else 0.0
            if linkage > best[node] or (linkage == best[node] > 0 and other < partner[node]):
                partner[node], best[node] = other, linkage
    return partner, best


@compiled
def _contract(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, target: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The graph between the nodes' targets, without loops. ``order`` sorts the nodes by target."""
    size = target[order[-1]] + 1
    ends, places = np.zeros(size + 1, np.int64), np.full(size, -1, np.int64)
    columns, sums, count = np.empty(len(indices), np.int32), np.empty(len(indices)), 0
    for node in order:
        row = target[node]
        for j in range(indptr[node], indptr[node + 1]):
            column = target[indices[j]]
            if places[column] >= ends[row]:
                sums[places[column]] += weights[j]
            elif column != row:
                places[column], columns[count], sums[count] = count, column, weights[j]
                count += 1
        ends[row + 1] = count
    return ends, columns[:count], sums[:count]
