"""Labels that pass along links, and the agreement of two labellings."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.top_k import top_k_sparse


def membership(labels: np.ndarray, clusters: int) -> sp.csr_array:
    """``[rows, clusters]``: 1 at each row's label, unless that is -1."""
    known = labels >= 0
    parts = np.ones(known.sum(), np.float32), labels[known], np.append(0, np.cumsum(known))
    return sp.csr_array(parts, (len(labels), clusters))


def votes(weights: sp.csr_array, labels: np.ndarray, clusters: int) -> sp.csr_array:
    """``[rows, clusters]``: each row's weight on the columns of each label."""
    return weights @ membership(labels, clusters)


def shares_of_rows(weights: sp.csr_array) -> sp.csr_array:
    """Each row divided by its sum."""
    return sp.csr_array(sp.diags_array(1 / np.maximum(weights.sum(axis=1), 1e-20)) @ weights)


def winners(tally: sp.csr_array) -> np.ndarray:
    """The column of each row's largest stored value, or -1 for an empty row."""
    lengths = np.diff(tally.indptr)
    rows, result = np.repeat(np.arange(len(lengths)), lengths), np.full(len(lengths), -1)
    if tally.nnz:
        best = np.maximum.reduceat(tally.data, tally.indptr[:-1][lengths > 0])
        top = tally.data == np.repeat(best, lengths[lengths > 0])
        np.maximum.at(result, rows[top], tally.indices[top])
    return result


def spread(graph: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """Label the nodes that have -1 by diffusion from the others. Those out of reach keep it."""
    unknown, labels = np.flatnonzero(labels < 0), labels.copy()
    if len(unknown):
        rows = shares_of_rows(graph[unknown])
        tally = direct = votes(rows, labels, labels.max() + 1)
        inner = rows[:, unknown]
        for _ in range(6):
            tally = direct + inner @ top_k_sparse(tally, 8)
        labels[unknown] = winners(tally)
    return labels


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each node, the number of its pair of labels, and for each pair that occurs, how often it does."""
    pairs = first.astype(np.int64) * (int(second.max()) + 1) + second
    if pairs.max() < 16 * len(pairs):
        return pairs, np.bincount(pairs)
    return np.unique(pairs, return_inverse=True, return_counts=True)[1:]


def rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index: 1 for the same clusters, and 0 for unrelated ones or a single cluster."""
    pairs = len(first) * (len(first) - 1.0)
    both, a, b = (
        (counts @ counts - len(first)) / pairs
        for counts in (overlaps(first, second)[1], np.bincount(first), np.bincount(second))
    )
    return float((both - a * b) / max((a + b) / 2 - a * b, 1e-12))
