"""A weighted, undirected graph, and the measures of a partition of it."""

import math
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.cut.partitions import membership, shares_of_rows
from mwee_dask.maths.top_k import top_k_sparse

#: A CSR matrix's ``indptr``, ``indices`` and ``data``.
Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
_LANCZOS_STEPS = 40
_DOUBTED_NODES = 2
#: The clusters that a walk keeps track of.
_FOLLOWED = 4


class Graph:
    """A symmetric matrix without its diagonal, scaled to a mean degree of 1."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self.size = matrix.shape[0]
        weights = (matrix.data * (self.size / max(matrix.data.sum(), 1e-30))).astype(np.float32)
        indices, indptr = matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int32)
        self.matrix = sp.csr_array((weights, indices, indptr), matrix.shape)
        self.edges = indptr, indices, weights

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.matrix.sum(axis=1).astype(np.float64) + 1e-12

    def among(self, nodes: np.ndarray) -> "Graph":
        return Graph(self.matrix[nodes][:, nodes])

    def shares(self, labels: np.ndarray) -> np.ndarray:
        """Each cluster's share of all weight."""
        return np.bincount(labels, self.degrees) / self.degrees.sum()

    def leaving(self, labels: np.ndarray) -> np.ndarray:
        """Each node's weight on nodes with another label."""
        return _leaving(*self.edges, labels.astype(np.int32, copy=False))

    def staying(self, labels: np.ndarray, steps: int) -> np.ndarray:
        """The chance that a random walk from each node ends in its own cluster."""
        walk = shares_of_rows(self.matrix)
        ends = membership(labels, labels.max() + 1)
        for _ in range(steps):
            ends = walk @ top_k_sparse(ends, _FOLLOWED)
        return ends[np.arange(self.size), labels].clip(0, 1)

    def crossing(self, labels: np.ndarray) -> tuple[float, float]:
        """The share of the weight that lies between clusters, and the share that would by chance."""
        shares = self.shares(labels)
        return float(self.leaving(labels).sum() / self.size), max(1 - float(shares @ shares), 1e-9)

    def mixing(self, labels: np.ndarray) -> float:
        """The weight between clusters over chance. Unlike the modularity, it prefers no cluster sizes.

        A few nodes can lack links to the rest by accident, so their absence counts for little.
        """
        crossing, chance = self.crossing(labels)
        unevenness = max(1 / chance - 1 / max(1 - 1 / (labels.max() + 1), 1e-9), 0)
        return min(crossing / chance + _DOUBTED_NODES * unevenness / self.size, 1)

    def resolution(self, labels: np.ndarray) -> float:
        """The modularity's resolution at which a node's best cluster is its likeliest in a block model."""
        crossing, chance = self.crossing(labels)
        within, between = (1 - crossing) / max(1 - chance, 1e-9), max(crossing / chance, 1e-3)
        return min(1, (within - between) / math.log(within / between)) if within > between else 1

    def next_eigenvalue(self, labels: np.ndarray) -> float:
        """The normalised Laplacian's least eigenvalue away from the clusters' indicators, by Lanczos.

        By Cheeger's inequality, any further split of a cluster costs at least about this much mixing.
        """
        roots = np.sqrt(self.degrees)
        volumes = np.maximum(np.bincount(labels, self.degrees), 1e-30)
        vector = np.random.default_rng(0).standard_normal(self.size)
        before, diagonal, beside = np.zeros(self.size), [], []
        for _ in range(_LANCZOS_STEPS):
            vector -= roots * (np.bincount(labels, roots * vector) / volumes)[labels]
            if (length := np.linalg.norm(vector)) < 1e-5:
                break
            vector /= length
            image = self.matrix @ (vector / roots).astype(np.float32) / roots
            diagonal.append(vector @ image)
            beside.append(length)
            before, vector = vector, image - diagonal[-1] * vector - length * before
        if not (diagonal and self.matrix.nnz):
            return 0.0
        return max(1 - float(np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside[1:], -1))[-1]), 0)


def blend(graphs: list[Graph], weights: np.ndarray) -> Graph:
    parts = [graph.matrix * np.float32(weight) for graph, weight in zip(graphs, weights, strict=True)]
    return Graph(sum(parts[1:], parts[0]))


def contracted(edges: Edges, groups: np.ndarray) -> Edges:
    """The edges between groups of nodes, which are numbered from 0 without gaps."""
    return _contract(*edges, groups.astype(np.int32, copy=False), np.argsort(groups, kind="stable"))


def from_edges(edges: Edges) -> Graph:
    return Graph(sp.csr_array(edges[::-1], (len(edges[0]) - 1,) * 2))


@compiled
def _leaving(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    leaving = np.zeros(len(labels))
    for node in range(len(labels)):
        for j in range(indptr[node], indptr[node + 1]):
            leaving[node] += weights[j] * (labels[indices[j]] != labels[node])
    return leaving


@compiled
def _contract(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, groups: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``order`` sorts the nodes by group."""
    size = groups[order[-1]] + 1
    ends, places = np.zeros(size + 1, np.int32), np.full(size, -1, np.int32)
    columns, sums, count = np.empty(len(indices), np.int32), np.empty(len(indices), np.float32), 0
    for node in order:
        row = groups[node]
        for j in range(indptr[node], indptr[node + 1]):
            column = groups[indices[j]]
            if places[column] >= ends[row]:
                sums[places[column]] += weights[j]
            elif column != row:
                places[column], columns[count], sums[count] = count, column, weights[j]
                count += 1
        ends[row + 1] = count
    return ends, columns[:count], sums[:count]
