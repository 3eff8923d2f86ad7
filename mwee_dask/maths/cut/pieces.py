"""A large graph drawn together on small pieces of it, where its cuts are quickly made and compared."""

import numpy as np
from scipy.special import xlogy

from mwee_dask.maths.cut.graph import Graph, contracted, from_edges
from mwee_dask.maths.cut.hierarchy import Hierarchy

_RUNGS = 9


class Pieces(Graph):
    """A node for each piece. Its degree counts the links inside it too, so cuts measure as before."""

    def __init__(self, graph: Graph, pieces: np.ndarray) -> None:
        edges = contracted(graph.edges, pieces)
        super().__init__(from_edges(edges).matrix)
        between = float(edges[2].sum(dtype=np.float64))
        self.degrees = np.bincount(pieces, graph.degrees) * (self.size / between if between else 1)

    def crossing(self, labels: np.ndarray) -> tuple[float, float]:
        crossing, chance = super().crossing(labels)
        return crossing * self.size / self.degrees.sum(), chance


def code_length(graph: Graph, labels: np.ndarray) -> float:
    """Rosvall and Bergstrom's map equation, less a constant: the nats that describe a random walk's step.

    Unlike the modularity it has no resolution, so it compares cuts with any numbers and sizes of clusters.
    """
    exits = np.bincount(labels, graph.leaving(labels)) / graph.degrees.sum()
    visits = exits + graph.shares(labels)
    return float(
        xlogy(exits.sum(), exits.sum()) - 2 * xlogy(exits, exits).sum() + xlogy(visits, visits).sum()
    )


def shortest_count(graph: Graph, hierarchy: Hierarchy, low: int, high: int) -> int:
    """The number of clusters within the bounds that has the least `code_length`, by ever finer ladders."""
    while True:
        counts = np.unique(np.geomspace(low, high, _RUNGS).round().astype(int))
        best = int(np.argmin([code_length(graph, hierarchy.cut(count)) for count in counts]))
        narrower = counts[max(best - 1, 0)], counts[min(best + 1, len(counts) - 1)]
        if narrower == (low, high) or len(counts) > high - low:
            return int(counts[best])
        low, high = narrower
