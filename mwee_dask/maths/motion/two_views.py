"""The geometry of a rigid body between two frames.

Points are homogeneous, ``[..., points, 3]``. Errors are squared distances in the image.
"""

import numpy as np

from mwee_dask.maths.compiled import compiled

_RIDGE = 1e-13
_REWEIGHTINGS = 3


def usual_span(tracks: np.ndarray) -> int:
    """The median number of frames from a track's first point to its last. Each track has a point."""
    seen = ~np.isnan(tracks[..., 0])
    return int(np.median(seen.shape[1] - seen.argmax(axis=1) - seen[:, ::-1].argmax(axis=1)))


def first_frames(tracks: np.ndarray, gap: int, each: int) -> np.ndarray:
    """Where pairs of frames ``gap`` apart start: evenly spread, about ``each`` within a usual track."""
    possible = tracks.shape[1] - gap
    count = min(possible, round(each * tracks.shape[1] / usual_span(tracks)))
    return np.linspace(0, possible - 1, count).round().astype(int)


def homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def affine_errors(before: np.ndarray, after: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """``[points, maps]``, for the affine map that is fitted to each row of points in ``groups``."""
    steps, fitted = after[:, :2] - before[:, :2], before[groups]
    maps = np.linalg.solve(fitted.mT @ fitted + _RIDGE * np.eye(3), fitted.mT @ steps[groups])
    across, down = (before @ maps[:, :, axis].T - steps[:, [axis]] for axis in (0, 1))
    return across**2 + down**2


def homography_errors(before: np.ndarray, after: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The same for homographies, fitted by the direct linear transformation."""
    zeros = np.zeros_like(before)
    across = np.hstack([before, zeros, -after[:, :1] * before])
    down = np.hstack([zeros, before, -after[:, 1:2] * before])
    maps = _null_vectors(np.concatenate([across[groups], down[groups]], axis=1)).T
    return ((across @ maps) ** 2 + (down @ maps) ** 2) / ((before @ maps[6:]) ** 2 + 1e-30)


@compiled
def epipolar_errors(before: np.ndarray, after: np.ndarray, seen: np.ndarray, least: float) -> np.ndarray:
    """Sampson errors ``[pairs, points]`` under one fundamental matrix for each pair of frames.

    The fit is reweighted, so that tracks far from it count less. Errors below ``least`` are rounding.
    """
    pairs, points = seen.shape
    errors, slopes, usual = np.zeros((pairs, points)), np.ones((pairs, points)), np.ones(points)
    frames = np.maximum(seen.sum(axis=0), 1)
    for _ in range(_REWEIGHTINGS):
        for pair in range(pairs):
            shown = np.flatnonzero(seen[pair])
            # The slope vanishes at the epipole, where one point would take all the weight.
            floor = 0.1 * slopes[pair][shown].sum() / max(len(shown), 1)
            equations = np.empty((len(shown), 9))
            for row, point in enumerate(shown):
                weight = 1 / np.sqrt((slopes[pair, point] + floor) * usual[point])
                for entry in range(9):
                    equations[row, entry] = (
                        weight * after[pair, point, entry // 3] * before[pair, point, entry % 3]
                    )
            matrix = _null_vector(equations)
            for point in shown:
                misfit, slopes[pair, point] = _sampson(matrix, before[pair, point], after[pair, point])
                errors[pair, point] = misfit**2 / slopes[pair, point]
        usual = errors.sum(axis=0) / frames + least
        usual += np.median(usual)
    return errors


@compiled
def _sampson(f: np.ndarray, p: np.ndarray, q: np.ndarray) -> tuple[float, float]:
    """``q^T F p`` for the flattened F, and the square of its gradient in the four coordinates."""
    a, b = f[0] * p[0] + f[1] * p[1] + f[2], f[3] * p[0] + f[4] * p[1] + f[5]
    c, d = f[0] * q[0] + f[3] * q[1] + f[6], f[1] * q[0] + f[4] * q[1] + f[7]
    return a * q[0] + b * q[1] + f[6] * p[0] + f[7] * p[1] + f[8], a * a + b * b + c * c + d * d + 1e-30


@compiled
def _null_vectors(systems: np.ndarray) -> np.ndarray:
    vectors = np.empty((len(systems), 9))
    for system in range(len(systems)):
        vectors[system] = _null_vector(systems[system])
    return vectors


@compiled
def _null_vector(equations: np.ndarray) -> np.ndarray:
    """The unit vector that best solves equations in nine unknowns, by inverse iteration.

    At this size, a call to LAPACK costs several times the arithmetic.
    """
    factor = np.zeros((9, 9))
    for row in range(len(equations)):
        for i in range(9):
            for j in range(9):
                factor[i, j] += equations[row, i] * equations[row, j]
    factor /= np.trace(factor) + 1e-100
    for i in range(9):  # Cholesky's factor replaces the lower triangle.
        for j in range(i + 1):
            rest = factor[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(max(rest, 0.0) + _RIDGE)
    vector = np.ones(9)
    for _ in range(3):
        for i in range(9):
            for j in range(i):
                vector[i] -= factor[i, j] * vector[j]
            vector[i] /= factor[i, i]
        for i in range(8, -1, -1):
            for j in range(i + 1, 9):
                vector[i] -= factor[j, i] * vector[j]
            vector[i] /= factor[i, i]
        vector /= np.sqrt(np.square(vector).sum())
    return vector
