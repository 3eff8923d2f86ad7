"""Describe an image by the strength of its edges, by direction, in a coarse grid of cells.

Images that differ by small shifts and bends are far apart as pixels, and close in this description.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwee_dask.maths.prepare.resampling import averaging, grid_of, planes_of, resample, rows_of

#: A square image has this many cells along each side.
_CELLS = 8
#: Gradients are taken at this many points along a cell's side at most. Finer detail is mostly noise.
_POINTS = 5
_DIRECTIONS = 8
#: The Gaussians' deviations: in points, before the gradient, and in cells, after it.
_SMOOTHING, _POOLING = 0.5, 0.6


@dataclass(frozen=True)
class Edges:
    """For images of ``shape``, which is ``(H, W)`` or ``(H, W, channels)``."""

    shape: tuple[int, ...]

    @cached_property
    def _cells(self) -> list[int]:
        return grid_of(self.shape, _CELLS)

    @cached_property
    def _to_points(self) -> list[np.ndarray]:
        sides = zip(self.shape, self._cells, strict=False)
        return [averaging(length, min(length, _POINTS * cells), _SMOOTHING) for length, cells in sides]

    @cached_property
    def _to_cells(self) -> list[np.ndarray]:
        sides = zip(self._to_points, self._cells, strict=True)
        return [averaging(len(points), cells, _POOLING) for points, cells in sides]

    @property
    def size(self) -> int:
        return _DIRECTIONS * math.prod((*self._cells, *self.shape[2:]))

    def describe(self, rows: np.ndarray, seen: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """``[n, size]`` square roots of strengths and, if pixels are missing, which of them are known."""
        points = resample(planes_of(rows, self.shape), self._to_points)
        if seen is None:
            return np.sqrt(resample(_by_direction(points), self._to_cells)).reshape(len(rows), -1), None
        # The points next to a gap continue what is seen, so that the gap's border is no edge.
        mass = resample(planes_of(seen.astype(np.float32), self.shape), self._to_points)
        reliable = (mass > 0.02)[:, :, None].astype(np.float32)
        strengths = resample(_by_direction(points / (mass + 1e-12)) * reliable, self._to_cells)
        shares = np.broadcast_to(resample(reliable, self._to_cells), strengths.shape).reshape(len(rows), -1)
        known = shares > 0.5
        return np.sqrt(strengths.reshape(shares.shape) / np.maximum(shares, 0.5)) * known, known

    def per_pixel(self, values: np.ndarray) -> np.ndarray:
        """For ``[n, size]`` values, the mean of each pixel's cell."""
        cells = values.reshape(len(values), -1, _DIRECTIONS, *self._cells).mean(axis=2)
        y, x = (np.arange(self.shape[axis]) * self._cells[axis] // self.shape[axis] for axis in (0, 1))
        return rows_of(cells[:, :, y[:, None], x])


def _by_direction(planes: np.ndarray) -> np.ndarray:
    """``[n, channels, directions, H, W]``: each gradient as a sum of the two directions beside it."""
    down, right = np.gradient(planes, axis=(2, 3))
    straight = [along - np.abs(across) for a, across in ((down, right), (right, down)) for along in (a, -a)]
    diagonal = [math.sqrt(2) * np.minimum(a, b) for a in (down, -down) for b in (right, -right)]
    parts = np.stack(straight + diagonal, axis=2)
    return np.maximum(parts, 0, out=parts)
