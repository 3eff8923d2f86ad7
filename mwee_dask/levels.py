"""Nested clusterings, coarser and finer than a result's own."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from mwee_dask.errors import InputError


@dataclass(frozen=True)
class Tree:
    """Each sample lies in a leaf. Leaf i splits off from its parent at the level of i + 1 clusters."""

    parents: np.ndarray
    #: The result's own label of each leaf that stands for a cluster; -1 for those that split off later.
    labels: np.ndarray

    @classmethod
    def of(cls, parents: np.ndarray, roots: np.ndarray) -> Self:
        """``roots`` holds the leaf that stands for each label, or -1 for a label that is not in use."""
        labels, used = np.full(len(parents), -1, np.int32), np.flatnonzero(roots >= 0)
        labels[roots[used]] = used
        return cls(parents, labels)

    def labels_at(self, clusters: int, leaves: np.ndarray) -> np.ndarray:
        """The labels of the samples in these ``leaves``, where -1 stays -1.

        At finer levels than the result's own, each cluster's main part keeps its label.
        """
        size, own = len(self.parents), np.count_nonzero(self.labels >= 0)
        if not isinstance(clusters, Integral) or not 1 <= clusters <= size:
            raise InputError(
                f"a level must be a whole number of clusters from 1 to {size:,}, not {clusters!r}"
            )
        numbers = np.arange(size, dtype=np.int32)
        heads = np.where(numbers < clusters, numbers, self.parents)
        while (heads >= clusters).any():
            heads = heads[heads]
        if clusters >= own:
            numbers = np.where(self.labels >= 0, self.labels, self.labels.max() + np.cumsum(self.labels < 0))
        return np.append(numbers[heads], -1).astype(np.int32)[leaves]
