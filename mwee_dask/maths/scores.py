"""Compare labels with known ones."""

import numpy as np
import scipy.sparse as sp


def contingency(truth: np.ndarray, labels: np.ndarray) -> sp.csr_array:
    """Counts ``[classes, 1 + clusters]``; column 0 is label -1. Samples whose truth is -1 are left out."""
    table = sp.csr_array((truth.max(initial=0) + 1, labels.max(initial=0) + 2), dtype=np.int64)
    for part in (slice(start, start + 2**20) for start in range(0, len(truth), 2**20)):
        known = truth[part] >= 0
        cells = (truth[part][known], labels[part][known] + 1)
        table = table + sp.csr_array((np.ones(known.sum(), np.int64), cells), table.shape)
    return table


def matching(table: sp.csr_array) -> np.ndarray:
    """Each class's cluster under the best one-to-one matching of a `contingency` table, or -1."""
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # Each class may also stay unmatched, which takes a column of its own.
    choices = sp.hstack([table[:, 1:], 1e-9 * sp.eye_array(table.shape[0])], format="csr")
    partners = min_weight_full_bipartite_matching(choices, maximize=True)[1]
    return np.where(partners < table.shape[1] - 1, partners, -1)


def _matched(table: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """For each class: how many of its samples are in its cluster, and that cluster's size."""
    partners = matching(table)
    found = partners >= 0
    return table[np.arange(len(partners)), partners + 1] * found, table.sum(axis=0)[partners + 1] * found


def class_accuracies(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The share of each class that lies in its cluster under the best one-to-one matching."""
    table = contingency(truth, labels)
    return _matched(table)[0] / np.maximum(table.sum(axis=1), 1)


def scores(truth: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Accuracy and Cohen's kappa under the best one-to-one matching, with -1 wrong; NMI; ARI.

    All come from one contingency table, which spares importing scikit-learn for a summary.
    """
    table = contingency(truth, labels).astype(np.float64)
    cells, classes, clusters, total = table.data, table.sum(axis=1), table.sum(axis=0), max(table.sum(), 1)
    hits, sizes = _matched(table)
    accuracy, luck = hits.sum() / total, classes @ sizes / total**2

    joint, first, second = (_entropy(counts / total) for counts in (cells, classes, clusters))
    both, same_class, same_cluster = ((counts * (counts - 1)).sum() for counts in (cells, classes, clusters))
    chance = same_class * same_cluster / max(total * (total - 1), 1)
    spread = (same_class + same_cluster) / 2 - chance
    return {
        "accuracy": float(accuracy),
        "kappa": float((accuracy - luck) / (1 - luck)) if luck < 1 else 1.0,
        "nmi": float(np.clip(2 - 2 * joint / (first + second), 0, 1)) if first + second else 1.0,
        "ari": float((both - chance) / spread) if spread else 1.0,
    }


def _entropy(shares: np.ndarray) -> float:
    return float(-(shares[shares > 0] * np.log(shares[shares > 0])).sum())
