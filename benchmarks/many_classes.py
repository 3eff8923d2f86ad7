"""Generated embeddings with many classes of unequal size."""

import numpy as np


def many_classes(samples, classes, features=128, smallest=0.1, seed=0):
    """Unit rows and their labels. The classes' sizes fall geometrically from 1 to ``smallest``."""
    rng = np.random.default_rng(seed)
    shares = np.cumsum(np.geomspace(1, smallest, classes))
    labels = rng.permutation(np.searchsorted(shares, (np.arange(samples) + 0.5) / samples * shares[-1]))
    return drawn(labels, features, rng), labels


def drawn(labels, features, rng):
    """Each class has 5 Gaussian basis vectors. A sample has all of the first, and some of the others."""
    bases = rng.standard_normal((labels.max() + 1, 5, features), np.float32)
    rows = np.empty((len(labels), features), np.float32)
    for part in (slice(start, start + 8192) for start in range(0, len(rows), 8192)):
        weights = 0.45 * rng.standard_normal((len(rows[part]), 1, 5), np.float32)
        weights[..., 0] = 1
        rows[part] = (weights @ bases[labels[part]])[:, 0] + 0.6 * rng.standard_normal(
            rows[part].shape, np.float32
        )
        rows[part] /= np.linalg.norm(rows[part], axis=1, keepdims=True)
    return rows
