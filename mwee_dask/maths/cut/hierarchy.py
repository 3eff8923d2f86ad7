"""Agglomerative clustering of a sparse graph, in time that grows with its edges."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.cut.graph import Graph, contracted


def components(size: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The connected component of each node, numbered from 0, given the edges' ends."""
    from scipy.sparse.csgraph import connected_components

    edges = sp.csr_array((np.ones(len(a), bool), (a, b)), shape=(size, size))
    return connected_components(edges, directed=False)[1]


class Hierarchy:
    """Merges ``pieces``, by default the nodes, in order of ``weight between / (volume * volume)^power``.

    With a power of 1 this is average linkage, which follows long thin clusters and keeps small ones.
    Lower powers merge small groups sooner. All pairs that prefer each other merge at once. With
    ``within``, pieces merge only inside those clusters.
    """

    def __init__(
        self,
        graph: Graph,
        pieces: np.ndarray | None = None,
        power: float = 1.0,
        within: np.ndarray | None = None,
    ) -> None:
        self._pieces = np.arange(graph.size) if pieces is None else pieces
        volumes = np.bincount(self._pieces, graph.degrees)
        self._count, names = len(volumes), np.arange(len(volumes))
        edges, ceilings = contracted(graph.edges, self._pieces), np.full(len(volumes), np.inf)
        homes = np.zeros(len(volumes), np.int32)
        homes[self._pieces] = 0 if within is None else within
        merges: list[tuple] = [(names[:0], names[:0], volumes[:0])]
        while True:
            (partner, best), nodes = _best_partners(*edges, volumes**-power, homes), np.arange(len(names))
            if not best.any():
                break
            firsts = np.flatnonzero((partner[partner] == nodes) & (partner > nodes))
            if not len(firsts):  # Rounding made the graph slightly asymmetric.
                firsts = np.array([best.argmax()])
            seconds = partner[firsts]
            # A merge comes after those that made its two groups.
            ceilings[firsts] = np.minimum(best[firsts], np.minimum(ceilings[firsts], ceilings[seconds]))
            merges.append((names[firsts], names[seconds], ceilings[firsts]))
            target = nodes.copy()
            target[seconds] = firsts
            kept = target == nodes
            target = (np.cumsum(kept) - 1)[target]
            edges, volumes = contracted(edges, target), np.bincount(target, volumes)
            names, ceilings, homes = names[kept], ceilings[kept], homes[kept]
        # What has no links left joins the largest group of its home, from the smallest up.
        order = np.argsort(volumes, kind="stable")
        largest = np.zeros(homes.max() + 1, np.int64)
        largest[homes[order]] = order
        order = order[largest[homes[order]] != order]
        merges.append((names[largest[homes[order]]], names[order], np.zeros(len(order))))
        a, b, heights = map(np.concatenate, zip(*merges, strict=True))
        #: ``[merges, 2]``: a piece of each of the two groups, in the order of merging.
        self.merges = np.column_stack([a, b])[np.argsort(-heights, kind="stable")]

    def cut(self, clusters: int) -> np.ndarray:
        """Each node's label among this many groups."""
        return components(self._count, *self.merges[: max(self._count - clusters, 0)].T)[self._pieces]


@compiled
def _best_partners(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, scales: np.ndarray, homes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's most closely linked other node, or itself, and their linkage. Ties go to the lowest."""
    partner, best = np.arange(len(scales)), np.zeros(len(scales))
    for node in range(len(scales)):
        for j in range(indptr[node], indptr[node + 1]):
            other = indices[j]
            linkage = weights[j] * (scales[node] * scales[other]) * (homes[node] == homes[other])
            if linkage > best[node] or (linkage == best[node] > 0 and other < partner[node]):
                partner[node], best[node] = other, linkage
    return partner, best
