"""Ridge regression of each sample on the others."""

import numpy as np

from benchmarks.references.graphs import cut, singular, symmetric, unit, with_constant


def ridge(samples: np.ndarray, lam: float) -> np.ndarray:
    """Minimises ``|X - Z X|^2 + lam |Z|^2`` with a zero diagonal, in closed form."""
    vectors, values = singular(samples)
    hat = vectors * (values**2 / (values**2 + lam)) @ vectors.T
    coefficients = hat / (1 - hat.diagonal())[:, None]
    np.fill_diagonal(coefficients, 0)
    return coefficients


def lsr(
    samples: np.ndarray, clusters: int, lam: float, constant: float = 0, walk: bool = False
) -> np.ndarray:
    """LSR1 of Lu et al., ECCV 2012."""
    coefficients = ridge(with_constant(samples, constant), lam)
    return cut(symmetric(coefficients), clusters, walk)


def l2_graph(samples: np.ndarray, clusters: int, lam: float, kept: int, constant: float = 0) -> np.ndarray:
    """Peng, Yu, Yi and Tang, 2017: each sample keeps its largest ridge coefficients."""
    sizes = np.abs(ridge(with_constant(samples, constant), lam))
    sizes *= sizes >= np.sort(sizes, axis=1)[:, -kept, None]
    return cut(symmetric(unit(sizes, np.inf)), clusters)
