"""Low-rank representations."""

import numpy as np

from benchmarks.references.graphs import cut, singular, symmetric, with_constant


def low_rank_representation(
    samples: np.ndarray, lam: float, steps: int = 30
) -> tuple[np.ndarray, np.ndarray]:
    """Minimises ``|Z|_* + lam sum |x - z X|``. Returns Z and ``(Z^T Z)^(1/2)``.

    The solution lies in the samples' span, where both norms are reweighted in turn with ever less smoothing.
    """
    vectors, values = singular(samples)
    points, root = vectors * values, np.eye(len(values))
    errors = np.linalg.norm(points, axis=1)
    least = 1e-6 * errors.mean()
    for smoothing in np.geomspace(1e-2, 1e-10, steps):
        spreads, axes = np.linalg.eigh(values * root * values[:, None])
        gains = np.outer(lam / np.maximum(errors, least), np.maximum(spreads, 0))
        fitted = (points @ axes * (gains / (1 + gains))) @ axes.T
        errors, reduced = np.linalg.norm(points - fitted, axis=1), fitted / values
        squares, axes = np.linalg.eigh(reduced.T @ reduced)
        root = axes * np.sqrt(np.maximum(squares, 0) + smoothing) @ axes.T
    return reduced @ vectors.T, vectors @ root @ vectors.T


def lrr(
    samples: np.ndarray, clusters: int, lam: float, constant: float = 0, angular: bool = True
) -> np.ndarray:
    """Liu et al., PAMI 2013. The ``angular`` affinity is that paper's: the fourth power of the cosines
    between the rows of Z's scaled singular vectors. The other is ``|Z| + |Z|^T``, from ICML 2010."""
    coefficients, shape = low_rank_representation(with_constant(samples, constant), lam)
    if not angular:
        return cut(symmetric(coefficients), clusters)
    norms = np.sqrt(shape.diagonal())
    return cut(np.square(np.square(shape / np.outer(norms, norms))), clusters, walk=True)


def lrsc(samples: np.ndarray, clusters: int, tau: float, constant: float = 0) -> np.ndarray:
    """Favaro, Vidal and Ravichandran, CVPR 2011: the closed form of ``|Z|_* + tau |X - Z X|^2 / 2``."""
    vectors, values = singular(with_constant(samples, constant))
    coefficients = vectors * np.maximum(1 - 1 / (tau * values**2), 0) @ vectors.T
    return cut(symmetric(coefficients), clusters)
