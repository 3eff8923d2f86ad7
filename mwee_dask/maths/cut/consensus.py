"""One labelling from several weighted ones."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.partitions import membership, overlaps, shares_of_rows, winners

_STARTS, _STEPS = 4, 8


class Ballot:
    """Candidates' ``labels [candidates, nodes]``, each with a weight."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self._labels, self._weights = labels, weights / weights.sum()
        clusters, nodes = int(labels.max()) + 1, labels.shape[1]
        columns = (labels + clusters * np.arange(len(labels))[:, None]).T.ravel()
        parts = np.tile(np.sqrt(self._weights), nodes), columns, np.arange(nodes + 1) * len(labels)
        #: Two nodes' rows have, as their product, the weight of the candidates that put them together.
        self._rows = sp.csr_array(parts, (nodes, clusters * len(labels)))

    def consensus(self) -> np.ndarray:
        """k-means on the weighted memberships, started from each of the best candidates."""
        starts = self._labels[np.argsort(-self._weights, kind="stable")[:_STARTS]]
        return max(map(self._settle, starts), key=lambda run: run[1])[0]

    def _settle(self, labels: np.ndarray) -> tuple[np.ndarray, float]:
        clusters = int(labels.max()) + 1
        for _ in range(_STEPS):
            centres = shares_of_rows(sp.csr_array(membership(labels, clusters).T)) @ self._rows
            squares, closeness = centres.power(2).sum(axis=1), sp.csr_array(self._rows @ centres.T)
            closeness.data -= squares[closeness.indices] / 2
            fit, moved = float(squares[labels].sum()), winners(closeness)
            if np.array_equal(moved, labels) or not np.bincount(moved, minlength=clusters).all():
                break
            labels = moved
        return labels.astype(np.int32), fit

    def support(self, labels: np.ndarray) -> np.ndarray:
        """For each node, the mean overlap of its cluster with the one that each candidate gives it."""
        sizes, support = np.bincount(labels)[labels], np.zeros(len(labels))
        for theirs, weight in zip(self._labels, self._weights, strict=True):
            pairs, counts = overlaps(labels, theirs)
            support += weight * counts[pairs] / np.sqrt(sizes * np.bincount(theirs)[theirs])
        return support
