"""Label samples from their coefficients and a cut of the dictionary."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.cuts import Cut
from mwee_dask.maths.cut.partitions import votes, winners
from mwee_dask.maths.cut.spectral import edge_weights


def linked_labels(coefficients: sp.csr_array, own: np.ndarray, cut: Cut) -> np.ndarray:
    """The label of the atom that a sample is, or else the one with most of its coefficients' weight.

    It is -1 where the cut's subspaces have to decide.
    """
    labels = np.full(len(own), -1)
    if not cut.refitted:
        labels = winners(votes(edge_weights(coefficients), cut.labels, cut.labels.max() + 1))
    return np.where((own >= 0) & cut.settled[own], cut.labels[own], labels)


def sample_scores(
    coefficients: sp.csr_array, explained: np.ndarray, labels: np.ndarray, cut: Cut
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's confidence and outlier score, both from 0 to 1.

    The first is the share of its coefficients' weight that lies in its own cluster. The second is the
    share of its energy that they leave unexplained, where atoms count only as far as they are trusted.
    """
    rows = np.repeat(np.arange(len(labels)), np.diff(coefficients.indptr))
    weights, used = np.abs(coefficients.data), cut.labels[coefficients.indices]
    total = np.maximum(np.bincount(rows, weights, len(labels)), 1e-30)
    confidence = np.bincount(rows, weights * (used == labels[rows]), len(labels)) / total
    trusted = np.bincount(rows, weights * cut.trust[coefficients.indices], len(labels)) / total
    return confidence.astype(np.float32), (1 - explained * trusted).astype(np.float32)
