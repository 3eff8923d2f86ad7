"""Mend a cut that has split one class and joined two others, as unequal classes often make it do."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.hierarchy import Hierarchy
from mwee_dask.maths.cut.partitions import Quality, pair_closeness

_STEPS, _PIECES, _PAIRS = 12, 8, 3
_LEAST_GAIN = 1e-4


def exchanged(
    graphs: list[sp.csr_array], labels: np.ndarray, score: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Make the move that lowers ``score`` most, until none does. Pieces are those of the first graph.

    A move must also cut less of every graph. Free of that, the score would divide the most varied class.
    """
    for _ in range(_STEPS):
        bars = [(graph, Quality(graph, labels).mixing) for graph in graphs]
        moves = [
            moved
            for moved in _moves(graphs[0], labels)
            if np.bincount(moved, minlength=labels.max() + 1).all()
            and all(Quality(graph, moved).mixing < bar for graph, bar in bars)
        ]
        best = min(moves, key=score, default=labels)
        if score(best) > score(labels) - _LEAST_GAIN:
            break
        labels = best
    return labels


def _moves(graph: sp.csr_array, labels: np.ndarray) -> Iterator[np.ndarray]:
    """A loose piece of a cluster joins another cluster, or takes the place of one of two that merge."""
    pairs, volumes = pair_closeness(graph, labels), np.bincount(labels, graph.sum(axis=1)) + 1e-20
    closest = np.argsort(-pairs.data, kind="stable")[:_PAIRS]
    inner = graph.copy()
    inner.data *= labels[inner.indices] == np.repeat(labels, np.diff(inner.indptr))
    for piece in Hierarchy(inner).loosest(_PIECES):
        for kept, freed in zip(pairs.row[closest], pairs.col[closest], strict=True):
            yield np.where(piece, freed, np.where(labels == freed, kept, labels))
        pulls = np.bincount(labels, graph @ piece) / volumes
        pulls[labels[piece]] = 0
        if pulls.any():
            yield np.where(piece, pulls.argmax(), labels)
