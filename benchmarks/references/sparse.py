"""Sparse representations by ADMM, which their authors stop after a fixed number of steps."""

from collections.abc import Callable

import numpy as np

from benchmarks.references.graphs import cut, embedding, grouped, singular, symmetric, unit, with_constant

#: Takes the l1 norm's weights and a starting point to coefficients.
Solver = Callable[[np.ndarray | float, np.ndarray], np.ndarray]


def _least_largest_correlation(samples: np.ndarray) -> float:
    products = np.abs(samples @ samples.T)
    np.fill_diagonal(products, 0)
    return float(products.max(axis=1).min())


def _shrink(values: np.ndarray, dual: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """The l1 norm's step and its scaled multiplier's, in place."""
    values += dual
    np.minimum(np.maximum(values, -threshold, out=dual), threshold, out=dual)
    values -= dual
    return values


def squared_error_solver(samples: np.ndarray, alpha: float, affine: bool, steps: int = 200) -> Solver:
    vectors, values = singular(samples / np.sqrt(_least_largest_correlation(samples)))
    points = with_constant(vectors * values, affine)
    ridge = np.linalg.solve(points.T @ points + np.eye(points.shape[1]), points.T).astype(np.float32)
    points = points.astype(np.float32)

    def solver(weights: np.ndarray | float, z: np.ndarray) -> np.ndarray:
        targets, dual, threshold = points.copy(), np.zeros_like(z), np.asarray(weights / alpha, np.float32)
        for _ in range(steps):
            z = z - dual
            z += (targets - z @ points) @ ridge
            np.fill_diagonal(z, 0)
            if affine:
                targets[:, -1] += 1 - z.sum(axis=1)
            z = _shrink(z, dual, threshold)
        return z

    return solver


def sparse_error_solver(samples: np.ndarray, alpha: float, steps: int = 150) -> Solver:
    """``X = Z X + E`` with an l1 norm on E too, which is a dictionary with one more atom for each feature."""
    samples = samples / np.sqrt(_least_largest_correlation(samples))
    # The extra atoms' length. Their block of the system is diagonal, and is eliminated.
    length = float(np.abs(samples).sum(axis=1).max()) / alpha
    share = 1 / (1 + length**2)
    inverse = np.linalg.inv(share * samples @ samples.T + np.eye(len(samples))).astype(np.float32)
    samples = samples.astype(np.float32)

    def solver(weights: np.ndarray | float, z: np.ndarray) -> np.ndarray:
        targets, dual, threshold = samples.copy(), np.zeros_like(z), np.asarray(weights / alpha, np.float32)
        errors, error_dual = np.zeros((2, *samples.shape), np.float32)
        for _ in range(steps):
            errors -= error_dual
            targets -= length * errors
            z = (share * (targets @ samples.T) + z - dual) @ inverse
            np.fill_diagonal(z, 0)
            targets -= z @ samples
            targets *= share
            errors += length * targets
            targets += samples
            z, errors = (
                _shrink(z, dual, threshold),
                _shrink(errors, error_dual, np.asarray(1 / alpha, np.float32)),
            )
        return z

    return solver


def _solver(samples: np.ndarray, alpha: float, affine: bool, outliers: bool) -> Solver:
    return sparse_error_solver(samples, alpha) if outliers else squared_error_solver(samples, alpha, affine)


def _affinity(coefficients: np.ndarray, mass: float) -> np.ndarray:
    """Each sample keeps this share of its l1 norm, divided by its largest coefficient."""
    sizes = np.abs(coefficients)
    if mass < 1:
        ranked = -np.sort(-sizes, axis=1)
        sums = ranked.cumsum(axis=1)
        sizes *= sizes >= np.take_along_axis(
            ranked, np.argmax(sums > mass * sums[:, -1:], 1, keepdims=True), 1
        )
    return symmetric(unit(sizes, np.inf))


def ssc(
    samples: np.ndarray,
    clusters: int,
    alpha: float,
    affine: bool = False,
    outliers: bool = False,
    mass: float = 1,
) -> np.ndarray:
    """Elhamifar and Vidal, PAMI 2013. With ``outliers`` the error is sparse, and ``affine`` is not used."""
    start = np.zeros((len(samples),) * 2, np.float32)
    return cut(_affinity(_solver(samples, alpha, affine, outliers)(1.0, start), mass), clusters)


def s3c(
    samples: np.ndarray,
    clusters: int,
    alpha: float,
    rounds: int,
    affine: bool = False,
    outliers: bool = False,
    mass: float = 1,
    gamma: float = 0.1,
) -> np.ndarray:
    """Soft S3C of Li, You and Vidal, 2017: SSC again and again, with each coefficient's weight raised by
    the distance between its two samples in the last embedding, and the plain l1 norm's lowered."""
    solver, z = _solver(samples, alpha, affine, outliers), np.zeros((len(samples),) * 2, np.float32)
    weights: np.ndarray | float = 1.0
    together = np.zeros(z.shape, bool)
    for turn in range(1, rounds + 1):
        z = solver(weights, z)
        points = embedding(_affinity(z, mass), clusters)
        labels, before = grouped(points), together
        if ((together := labels == labels[:, None]) == before).all():
            break
        weights = 1.2**-turn + gamma * 1.2**turn * (1 - points @ points.T)
    return labels
