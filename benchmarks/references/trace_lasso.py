"""CASS for samples with few features, by a chosen number of reweightings."""

import numpy as np

from benchmarks.references.graphs import cut, symmetric, with_constant


def trace_lasso(samples: np.ndarray, lam: float, steps: int) -> np.ndarray:
    """Grave, Obozinski and Bach's iteration (2011) for all samples at once, from equal coefficients.

    Each step is a ridge fit in which an atom x costs ``x^T S^-1 x``, with ``S^2 = X^T diag(z)^2 X``.
    """
    size, features = samples.shape
    squares = (samples[:, :, None] * samples[:, None]).reshape(size, -1)
    others = 1 - np.eye(size)
    z = others / size
    for _ in range(steps):
        values, axes = np.linalg.eigh((z**2 @ squares).reshape(size, features, features))
        inverse = axes * (np.maximum(values, 0) + 1e-12 * values[:, -1:])[:, None] ** -0.5 @ axes.mT
        freedom = others / (inverse.reshape(size, -1) @ squares.T)
        system = (freedom @ squares).reshape(size, features, features) + lam * np.eye(features)
        z = freedom * (np.linalg.solve(system, samples[:, :, None])[:, :, 0] @ samples.T)
    return z


def cass(
    samples: np.ndarray, clusters: int, lam: float, steps: int, constant: float = 0, walk: bool = False
) -> np.ndarray:
    """Lu, Feng, Lin and Yan, ICCV 2013."""
    return cut(symmetric(trace_lasso(with_constant(samples, constant), lam, steps)), clusters, walk)
