"""Find groups of unrelated samples. They explain each other, and would take a cluster from a real class."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.axes import leading_axes
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.hierarchy import Hierarchy

#: Nodes that are less typical than the first are suspect. From the second on, they are fully trusted.
_SUSPECT, TRUSTED = 0.55, 0.9
#: Above this share of suspects, groups are examined too.
_MANY = 0.02
_LEAST_TYPICAL_CLASS = 0.3
_COMMON_AXES = 16
#: An axis is common if this share of the samples take part in it. For Gaussian loadings it is 1/3.
_TAKING_PART = 0.15


def typicality(graph: sp.csr_array, explained: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """For each node's neighbourhood: how well it is explained, or how much it has of what most have in
    common, whichever is less. It is 1 for the median node, and 0 for one without links.

    A lone outlier does not stand out here. It hangs on to some cluster, and does no harm there.
    """
    degrees, common = np.maximum(graph.sum(axis=1), 1e-20), _in_common(sketches)
    for _ in range(3):
        explained, common = (graph @ values / degrees for values in (explained, common))
    return np.minimum(*(values / max(np.median(values), 1e-20) for values in (explained, common)))


def untypical(typical: np.ndarray) -> np.ndarray:
    return typical < _SUSPECT


def few_suspects(typical: np.ndarray) -> np.ndarray:
    """Marks the untypical nodes if they are too few to be a class."""
    suspects = untypical(typical)
    return suspects & (suspects.mean() <= _MANY)


def find_suspects(graph: sp.csr_array, typical: np.ndarray, clusters: int) -> np.ndarray:
    """Marks the untypical nodes and, where there are many, the groups in which more of them hide.

    Outliers that resemble each other can be as typical as an unusual class, but their groups are smaller.
    """
    suspects = untypical(typical)
    if suspects.mean() <= _MANY:
        return suspects
    hierarchy, most = Hierarchy(Graph(graph)), min(len(typical), int(1.5 * clusters) + 4)

    def merits(groups: np.ndarray) -> np.ndarray:
        return np.bincount(groups, typical) / np.maximum(np.bincount(groups) * clusters / len(groups), 1)

    # Too few groups join classes, and too many split them. Either way the weakest class loses merit.
    cuts = [hierarchy.cut(count) for count in np.unique(np.linspace(clusters, most, 24).astype(int))]
    weakest = np.array([np.sort(merits(groups))[-clusters] for groups in cuts])
    groups = cuts[np.flatnonzero(weakest >= 0.9 * weakest.max())[-1]]
    in_class = np.isin(groups, np.argsort(-merits(groups), kind="stable")[:clusters])
    means = (np.bincount(groups, typical) / np.bincount(groups))[groups]
    # A part of a class is typical, and linked to the rest of it.
    linked = (np.bincount(groups, graph @ in_class) / np.bincount(groups, graph.sum(axis=1) + 1e-20))[groups]
    surplus = ~in_class & ((means < TRUSTED) | (linked < 0.1))
    excused = in_class & (means > _LEAST_TYPICAL_CLASS) & (typical > 0.6 * means)
    return surplus | (suspects & ~excused)


def _in_common(sketches: np.ndarray) -> np.ndarray:
    """Each row's energy along the principal axes that are spread over all classes, relative to the median."""
    if min(sketches.shape) < 4 * _COMMON_AXES:
        return np.ones(len(sketches))
    squares = np.square(sketches @ leading_axes(sketches, _COMMON_AXES).T)
    common = squares.mean(axis=0) ** 2 > _TAKING_PART * np.square(squares).mean(axis=0)
    if common.sum() < 3:
        return np.ones(len(sketches))
    energy = squares[:, common].sum(axis=1)
    return energy / max(np.median(energy), 1e-20)
