"""Find groups of unrelated samples. They explain each other, and would take a cluster from a real class."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.subspaces import leading_axes

#: Nodes that are less typical than this are suspect.
SUSPECT = 0.55
_COMMON_AXES = 16
#: An axis is common if this share of the samples take part in it. For Gaussian loadings it is 1/3.
_TAKING_PART = 0.15


def typicality(
    graph: sp.csr_array,
    explained: np.ndarray,
    probe: np.ndarray,
    sketches: np.ndarray,
) -> np.ndarray:
    """For each node's neighbourhood: how well it is explained, or how much it has of what most have in
    common, whichever is less. It is 1 for the median node, and 0 for one without links.

    A lone outlier does not stand out here. It hangs on to some cluster, and does no harm there.
    """
    degrees = np.maximum(graph.sum(axis=1), 1e-20)
    measured = np.zeros(len(degrees), np.float32)
    common = measured.copy()
    measured[probe], common[probe] = 1, _in_common(sketches)
    for _ in range(3):
        explained, measured, common = (graph @ values / degrees for values in (explained, measured, common))
    common = np.divide(common, measured, out=np.ones_like(common), where=measured > 0)
    return np.minimum(*(values / max(np.median(values), 1e-20) for values in (explained, common)))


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
