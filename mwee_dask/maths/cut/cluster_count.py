"""Choose the number of clusters from the affinity alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.hierarchy import Hierarchy
from mwee_dask.maths.cut.partitions import Quality, polish
from mwee_dask.maths.cut.spectral import embed


def clusters_within(
    bounds: tuple[int, int], graphs: Callable[[], list[sp.csr_array]], rng: np.random.Generator
) -> tuple[int, dict[str, Any]]:
    """The number of clusters and, if the bounds leave a choice, the evidence for it.

    That is the first graph's, unless it is weak and a later one's is not.
    """
    if bounds[0] == bounds[1]:
        return bounds[0], {}
    counts = (_count_clusters(graph, *bounds, rng) for graph in graphs())
    if (count := next(counts))["weak"]:
        count = next((other for other in counts if not other["weak"]), count)
    return count["clusters"], {"count": count}


def _count_clusters(graph: sp.csr_array, low: int, high: int, rng: np.random.Generator) -> dict[str, Any]:
    """The count with the widest gap after it in the Laplacian's spectrum, and the evidence for it.

    A densely sampled subspace has gaps of its own, so a count must also pass a test: its clusters
    must leak less, on average, than the next eigenvalue says that any further split would.
    """
    top = max(low, min(high, graph.shape[0] - 1))
    values = np.append(1 - embed(graph, min(top + 1, graph.shape[0]), 0, rng)[0], 1)
    counts = np.arange(low, top + 1)
    gaps = values[counts] - values[counts - 1]
    hierarchy, order = Hierarchy(graph), np.argsort(-gaps, kind="stable")
    passed: list[int] = []
    for place in order[:30]:
        if Quality(graph, polish(graph, hierarchy.cut(counts[place]))).leaks.mean() < values[counts[place]]:
            passed.append(place)
            if len(passed) == 3:
                break
    ranked = passed or list(order[:3])
    best = int(counts[ranked[0]])
    return {
        "clusters": best,
        "gaps": {str(counts[place]): round(float(gaps[place]), 4) for place in ranked},
        "weak": bool(not passed or gaps[ranked[0]] < max(0.15 * values[best], *1.5 * gaps[ranked[1:]], 0)),
        "at_bound": best in (low, high),
    }
