"""Partitions of a graph: polishing them, completing them and measuring them."""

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
        tally, volumes = votes(graph, labels, clusters), np.bincount(labels, degrees, clusters)
        rows = np.repeat(np.arange(len(labels)), np.diff(tally.indptr))
        tally.data -= degrees[rows] * volumes[tally.indices] / volumes.sum() - 1e-3 * (
            tally.indices == labels[rows]
        )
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
        self.modularity = float(1 - leaving.sum() / volumes.sum() - np.square(volumes / volumes.sum()).sum())


@compiled
def _leaving(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each node's weight on nodes with another label."""
    leaving = np.zeros(len(labels))
    for node in range(len(labels)):
        for j in range(indptr[node], indptr[node + 1]):
            leaving[node] += weights[j] * (labels[indices[j]] != labels[node])
    return leaving


def closeness(graph: sp.csr_array, labels: np.ndarray) -> float:
    """The largest weight between two clusters, relative to chance. It is high if a class was split."""
    clusters = labels.max() + 1
    pairs = sp.coo_array(votes(sp.csr_array(votes(graph, labels, clusters).T), labels, clusters))
    volumes = pairs.sum(axis=1)
    ratios = pairs.data * volumes.sum() / np.maximum(volumes[pairs.row] * volumes[pairs.col], 1e-30)
    return float(ratios[pairs.row != pairs.col].max(initial=0))
