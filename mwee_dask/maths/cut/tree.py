"""Nested clusterings, coarser and finer than a cut's own."""

import numpy as np

from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.hierarchy import Hierarchy

#: A tree has this many leaves at most, or this many for each cluster if that is more.
_LEAVES, _LEAVES_EACH = 4096, 4
_POWER = 0.8


def split_tree(graph: Graph, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's leaf, and the leaves' parents.

    Leaf i splits off from its parent at the level of i + 1 clusters. So at k clusters, a leaf below k is its
    own label, and any other has its parent's.
    """
    clusters = int(labels.max()) + 1
    members = np.unique(labels, return_index=True)[1]
    fine, coarse = Hierarchy(graph, None, _POWER, labels), Hierarchy(graph, labels, _POWER)
    count = min(graph.size, max(_LEAVES, _LEAVES_EACH * clusters))
    groups = fine.cut(count)
    merges = groups[np.vstack([fine.merges[graph.size - count :], members[coarse.merges]])]
    # In each merge, the smaller group is the one that splits off.
    heads, sizes, splits = list(range(count)), np.bincount(groups).tolist(), []
    for pair in merges.tolist():
        kept, gone = sorted((_head(heads, group) for group in pair), key=lambda head: -sizes[head])
        heads[gone], sizes[kept] = kept, sizes[kept] + sizes[gone]
        splits.append((gone, kept))
    order, parents = np.array([(_head(heads, 0),) * 2, *splits[::-1]]).T
    numbers = np.argsort(order).astype(np.int32)
    return numbers[groups], numbers[parents]


def _head(heads: list[int], group: int) -> int:
    while heads[group] != group:
        group = heads[group]
    return group
