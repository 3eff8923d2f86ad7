"""Partitions of a graph: polishing them, completing them and measuring them."""

import math

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.cut.spectral import strongest


def votes(weights: sp.csr_array, labels: np.ndarray, clusters: int) -> sp.csr_array:
    """``[rows, clusters]``: each row's weight on the columns of each label. Label -1 gets none."""
    known = np.flatnonzero(labels >= 0)
    members = sp.csr_array((np.ones(len(known), np.float32), (known, labels[known])), (len(labels), clusters))
    return weights @ members


def winners(tally: sp.csr_array) -> np.ndarray:
    """The column of each row's largest stored value, or -1 for an empty row."""
    lengths = np.diff(tally.indptr)
    rows, result = np.repeat(np.arange(len(lengths)), lengths), np.full(len(lengths), -1)
    if tally.nnz:
        best = np.maximum.reduceat(tally.data, tally.indptr[:-1][lengths > 0])
        top = tally.data == np.repeat(best, lengths[lengths > 0])
        np.maximum.at(result, rows[top], tally.indices[top])
    return result


def polish(graph: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """Move each node to the cluster that it is linked to most beyond chance, unless one would empty."""
    clusters, degrees = labels.max() + 1, graph.sum(axis=1)
    for _ in range(4):
        tally, quality = votes(graph, labels, clusters), Quality(graph, labels)
        rows = np.repeat(np.arange(len(labels)), np.diff(tally.indptr))
        expected = quality.resolution * degrees[rows] * quality.shares[tally.indices]
        tally.data -= expected - 1e-3 * (tally.indices == labels[rows])
        moved = np.where(np.diff(tally.indptr) > 0, winners(tally), labels)
        if np.array_equal(moved, labels) or not np.bincount(moved, minlength=clusters).all():
            break
        labels = moved
    return labels


def spread(graph: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """Label the nodes that have -1 by diffusion from the others. Those out of reach keep it."""
    unknown, labels = np.flatnonzero(labels < 0), labels.copy()
    if len(unknown):
        rows = sp.diags_array(1 / np.maximum(graph[unknown].sum(axis=1), 1e-20)) @ graph[unknown]
        tally = direct = votes(rows, labels, labels.max() + 1)
        for _ in range(6):
            tally = direct + rows[:, unknown] @ strongest(tally, 8)
        labels[unknown] = winners(tally)
    return labels


class Quality:
    """How well labels divide a graph."""

    def __init__(self, graph: sp.csr_array, labels: np.ndarray) -> None:
        leaving = _leaving(graph.indptr, graph.indices, graph.data, labels.astype(np.int64))
        volumes = np.maximum(np.bincount(labels, graph.sum(axis=1)), 1e-20)
        #: The share of each cluster's weight that leaves it.
        self.leaks = np.bincount(labels, leaving) / volumes
        #: Each cluster's share of all weight.
        self.shares = volumes / volumes.sum()
        self._crossing = float(self.leaks @ self.shares)
        #: The weight between clusters over what chance would put there. Unlike the modularity, it does
        #: not prefer clusters of equal size.
        self.mixing = self._crossing / max(1 - float(self.shares @ self.shares), 1e-9)

    @property
    def resolution(self) -> float:
        """The weight on chance that makes a node's best cluster its likeliest in a block model.

        With the full weight, a cluster that holds most of the graph would lose its own nodes.
        """
        within, between = (1 - self._crossing) / float(self.shares @ self.shares), max(self.mixing, 1e-3)
        return min(1, (within - between) / math.log(within / between)) if within > between else 1


@compiled
def _leaving(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each node's weight on nodes with another label."""
    leaving = np.zeros(len(labels))
    for node in range(len(labels)):
        for j in range(indptr[node], indptr[node + 1]):
            leaving[node] += weights[j] * (labels[indices[j]] != labels[node])
    return leaving


def pair_closeness(graph: sp.csr_array, labels: np.ndarray) -> sp.coo_array:
    """The weight between each two clusters, relative to chance. It is high for the parts of one class."""
    clusters = labels.max() + 1
    pairs = sp.coo_array(votes(sp.csr_array(votes(graph, labels, clusters).T), labels, clusters))
    volumes = pairs.sum(axis=1)
    pairs.data *= volumes.sum() / np.maximum(volumes[pairs.row] * volumes[pairs.col], 1e-30)
    return sp.triu(pairs, 1)
