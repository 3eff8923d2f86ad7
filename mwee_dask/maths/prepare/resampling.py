"""Move images between their pixels and coarser grids, by two small matrix products."""

import math

import numpy as np


def grid_of(shape: tuple[int, ...], cells: int) -> list[int]:
    """The rows and columns of a grid of about ``cells^2`` square cells, none smaller than a pixel."""
    side = math.sqrt(shape[0] * shape[1]) / cells
    return [min(length, max(1, round(length / side))) for length in shape[:2]]


def averaging(length: int, count: int, deviation: float) -> np.ndarray:
    """``[count, length]``: Gaussian means around evenly spaced places. ``deviation`` is in their spacing."""
    distances = (np.arange(length) + 0.5) * count / length - (np.arange(count)[:, None] + 0.5)
    weights = np.exp(-0.5 * np.square(distances / deviation))
    weights[weights < 1e-8] = 0  # Their products would be denormal numbers, which are slow.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def planes_of(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """``[n, channels, H, W]`` from flattened images."""
    return np.ascontiguousarray(np.moveaxis(rows.reshape(len(rows), *shape[:2], -1), 3, 1))


def rows_of(planes: np.ndarray) -> np.ndarray:
    """The inverse of `planes_of`."""
    return np.moveaxis(planes, 1, 3).reshape(len(planes), -1)


def resample(planes: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """Apply one matrix to each of the last two axes."""
    narrowed = planes.reshape(-1, planes.shape[-1]) @ weights[1].T
    return weights[0] @ narrowed.reshape(*planes.shape[:-1], -1)
