"""Fit subspaces directly where they crowd their space, as planes do in three dimensions.

There they cross so often that the graph's natural cuts are arcs of several, not whole subspaces.
"""

import numpy as np

from mwee_dask.maths.cut.subspaces import SubspaceResidual, Subspaces

_MOST_FEATURES, _MOST_CLUSTERS = 6, 12
_ROWS, _RESTARTS, _PASSES, _SEED_ROWS = 800, 16, 12, 12
#: Any fit lowers the residual that it minimises. True subspaces lower its log by more than this.
CLEAR_GAIN = 0.7


def better_subspaces(
    rows: np.ndarray, labels: np.ndarray, clusters: int, rng: np.random.Generator
) -> Subspaces | None:
    """One subspace for each cluster, if they fit the unit ``rows`` far better than those of the labels do."""
    features = rows.shape[1]
    if not 2 < features <= _MOST_FEATURES or clusters > _MOST_CLUSTERS or len(rows) < _SEED_ROWS * clusters:
        return None
    residual, some = SubspaceResidual(rows, clusters), rng.permutation(rows)[:_ROWS]
    best, bar = None, residual(labels) - CLEAR_GAIN
    for dimension in range(2, features):
        found = Subspaces.of(list(_k_subspaces(some, clusters, dimension, rng)), np.arange(clusters))
        theirs = found.nearest(rows)
        if np.bincount(theirs, minlength=clusters).min() >= _SEED_ROWS and residual(theirs) < bar:
            best, bar = found, residual(theirs)
    return best


def _k_subspaces(rows: np.ndarray, clusters: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """``[clusters, dimension, features]``: the best of many alternations, each seeded by neighbourhoods."""
    features, outer = rows.shape[1], np.einsum("ni,nj->nij", rows, rows).reshape(len(rows), -1)
    likeness = np.abs(rows[rng.integers(len(rows), size=(_RESTARTS, clusters))] @ rows.T)
    members = likeness >= np.sort(likeness)[..., [-_SEED_ROWS]]
    for _ in range(_PASSES):
        scatters = (members @ outer).reshape(_RESTARTS, clusters, features, features)
        axes = np.linalg.eigh(scatters)[1][..., -dimension:]
        captured = (axes @ axes.mT).reshape(_RESTARTS, clusters, -1) @ outer.T
        members = captured == captured.max(axis=1, keepdims=True)
    return axes[captured.max(axis=1).sum(axis=1, dtype=np.float64).argmax()].mT
