"""A finished cut, and how any sample gets its label from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.neighbours import as_matrix, nearest
from mwee_dask.maths.cut.partitions import shares_of_rows, votes, winners
from mwee_dask.maths.cut.subspaces import Subspaces
from mwee_dask.maths.cut.views.base import Projection, Rows, Scaling

_VOTERS = 10


@dataclass(frozen=True)
class Labelled:
    """Samples whose labels others can follow."""

    #: -1 for one that the cut did not reach.
    labels: np.ndarray
    #: From 0 to 1: how far the candidates agree on its cluster.
    support: np.ndarray
    #: Its leaf in the tree of levels.
    leaves: np.ndarray

    def take(self, index: np.ndarray) -> "Labelled":
        """Those with these numbers, where -1 gives one without a label."""
        found = index >= 0
        return Labelled(
            np.where(found, self.labels[index], -1), self.support[index] * found, self.leaves[index]
        )


@dataclass(frozen=True)
class Guide:
    """The pool in the view whose neighbours tell a sample's cluster better than its coefficients do."""

    #: None for a view of the prepared samples' sketches.
    scaling: Scaling | None
    projection: Projection
    points: np.ndarray
    labelled: Labelled

    def weights(self, rows: Rows) -> sp.csr_array:
        """``[rows, points]``: the nearest points, by inverse squared distance."""
        queries = self.projection(rows)
        index = nearest(queries, self.points, min(_VOTERS, len(self.points)))[0]
        distances = np.square(self.points[index] - queries[:, None]).sum(axis=2, dtype=np.float64)
        floors = 1e-9 * distances.max(axis=1, keepdims=True) + 1e-30
        return as_matrix(index, floors / (distances + floors), len(self.points))


@dataclass(frozen=True)
class Cut:
    atoms: Labelled
    #: The atoms whose label is final. The others, and all other samples, follow their links or, if
    #: ``refitted``, the subspaces. With a ``guide``, all samples follow that.
    settled: np.ndarray
    #: From 1 for a typical atom down to 0 for one in a group of outliers.
    trust: np.ndarray
    subspaces: Subspaces
    #: Of `tree.split_tree`, and for each cluster the leaf that stands for it.
    parents: np.ndarray
    roots: np.ndarray
    #: Of `confidence.chance_right`.
    offset: float
    refitted: bool = False
    guide: Guide | None = None
    evidence: dict[str, Any] = field(default_factory=dict)

    @property
    def clusters(self) -> int:
        return len(self.roots)


def voted_labels(weights: sp.csr_array, leaders: Labelled, clusters: int) -> np.ndarray:
    """The label that holds most of each row's weight, or -1."""
    return winners(votes(weights, leaders.labels, clusters))


def follow(weights: sp.csr_array, labels: np.ndarray, leaders: Labelled, roots: np.ndarray) -> Labelled:
    """The support and the leaves of samples with these labels, from their ``weights`` on the leaders.

    A sample has the mean support of its cluster's leaders, less if another cluster is a close second.
    """
    shares, rows = shares_of_rows(weights), np.arange(len(labels))
    same = shares.copy()
    same.data *= leaders.labels[same.indices] == np.repeat(labels, np.diff(same.indptr))
    same.eliminate_zeros()
    own, rivals = same.sum(axis=1), votes(shares - same, leaders.labels, len(roots))
    second = np.zeros(len(labels))
    np.maximum.at(second, np.repeat(rows, np.diff(rivals.indptr)), rivals.data)
    support = (same @ leaders.support) / np.maximum(own, 1e-20) * np.clip(0.5 + own - second, 0, 1)
    closest = winners(same)
    leaves = np.where(closest >= 0, leaders.leaves[closest], roots[labels])
    return Labelled(labels, support, np.where(labels >= 0, leaves, -1))


def outlier_scores(coefficients: sp.csr_array, explained: np.ndarray, cut: Cut) -> np.ndarray:
    """The share of each sample's energy left unexplained. Atoms count as far as they are trusted."""
    return (1 - explained * (shares_of_rows(abs(coefficients)) @ cut.trust)).clip(0, 1).astype(np.float32)
