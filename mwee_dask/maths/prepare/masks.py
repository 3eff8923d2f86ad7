"""Find the occluded regions of filtered images: those that do not follow what the images have in common.

A robust loss cannot do this alone. Two images whose occluders coincide explain each other well, so
their residuals are small exactly where they should be set aside.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwee_dask.maths.axes import leading_axes
from mwee_dask.maths.prepare.resampling import averaging, grid_of, planes_of, resample, rows_of
from mwee_dask.maths.sketches import unit_rows

_CELLS = 14
#: The common axes are fitted in steps, each on images that the last has masked. All at once, the later
#: axes would learn the occluders.
_RANKS = (1, 2, 3, 4, 6)
#: A cell's weight rises from 0 to 1 between these correlations, relative to the image's upper quartile.
_RAMP = (0.48, 0.82)
_CACHED_VALUES = 2**17


@dataclass(frozen=True)
class Masks:
    """For images of ``shape``, which is ``(H, W)`` or ``(H, W, channels)``."""

    shape: tuple[int, ...]

    @cached_property
    def _to_cells(self) -> list[np.ndarray]:
        sides = zip(self.shape, grid_of(self.shape, _CELLS), strict=False)
        return [averaging(length, cells, 1) for length, cells in sides]

    @cached_property
    def _to_pixels(self) -> list[np.ndarray]:
        sides = (weights.shape for weights in self._to_cells)
        return [averaging(cells, length, 0.5 * length / cells) for cells, length in sides]

    def fit(self, rows: np.ndarray) -> np.ndarray:
        """The common axes of filtered unit rows."""
        axes = leading_axes(rows, _RANKS[0])
        for rank in _RANKS[1:]:
            axes = leading_axes(self.apply(rows.copy(), axes), rank)
        return axes

    def apply(self, rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Fade out the occluded regions in place, and scale to unit norm again."""
        step = max(1, _CACHED_VALUES // rows.shape[1])
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            part[:] = unit_rows(part * self.weights(part, axes))
        return rows

    def weights(self, rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """For each entry, from 0 where it is occluded to 1."""
        own, common = (planes_of(values, self.shape) for values in (rows, rows @ axes.T @ axes))
        both, first, second = (
            resample(a * b, self._to_cells).sum(axis=1, keepdims=True)
            for a, b in ((own, common), (own, own), (common, common))
        )
        correlation = both / (np.sqrt(first) * np.sqrt(second) + 1e-20)
        good = np.quantile(correlation, 0.75, axis=(2, 3), keepdims=True)
        # An image that has next to nothing in common with the others is kept whole.
        relative = np.divide(correlation, good, out=np.ones_like(correlation), where=good > 0.01)
        cells = np.clip((relative - _RAMP[0]) / (_RAMP[1] - _RAMP[0]), 0, 1)
        return rows_of(np.broadcast_to(resample(cells, self._to_pixels), own.shape))
