"""Find occluders: regions that have a sharp outline, and do not follow what the images have in common.

A robust loss cannot do this alone. Two images whose occluders coincide explain each other well, so
their residuals are small exactly where they should be set aside.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mwee_dask.maths.axes import leading_axes
from mwee_dask.maths.prepare.noise import Prepared
from mwee_dask.maths.prepare.resampling import averaging, grid_of, planes_of, resample
from mwee_dask.maths.prepare.segmentation import best_boxes, potts_beliefs
from mwee_dask.maths.sketches import unit_rows

#: Larger images are segmented on a grid of about this many cells a side, which bounds the cost.
_CELLS = 45
#: The common axes are fitted in steps, each on images that the last has masked. All at once, the later
#: axes would learn the occluders.
_RANKS = (2, 4, 8, 16, 24)
#: With fewer images than this for each axis, an image would explain its own occluder.
_IMAGES_PER_AXIS = 16
#: A cell speaks for being visible if it holds this share of what the axes predict, and this much more.
_SHARE, _MARGIN = 0.3, 0.15
#: The weight of how often the other images show a cell.
_PRIOR = 0.3
#: A step is an edge if it is this many times those beside it.
_EDGE = 1.3
#: In units of a cell's evidence: what an outline costs where it follows no edge, and what a box gains
#: by the log sharpness of its outline.
_CUT_COST, _BOX_GAIN = 5.0, 25.0
#: A box counts, from not at all to fully, between these sums of log sharpness over the image's side.
_SURE = (0.2, 0.8)
#: The evidence that a sure box adds inside and outside. Another occluder can outweigh the second.
_INSIDE, _OUTSIDE = -2.0, 0.15
#: Gaussian deviations, in cells. Weights rise over the first, as far as the filter spreads an occluder.
_FADE, _NEARBY = 0.8, 2.0

#: For the edges above the cells, and for those to their left.
_OnEdges = list[np.ndarray]


@dataclass(frozen=True)
class Masks:
    """For images of ``shape``, which is ``(H, W)`` or ``(H, W, channels)``.

    Methods take samples, and their filtered rows. A mask depends on its own sample and two fitted arrays:
    ``common``, the axes of what the images show, and ``shown``, how often they show each cell. A third,
    ``template``, is the mean of what they show.
    """

    shape: tuple[int, ...]

    def fit(self, samples: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        parts = self._parts(len(rows))
        cells, edges = self._on_grid(rows), [self._edges(samples[part]) for part in parts]
        # Wherever a large occluder falls it covers the middle, so the first axes come from the margins.
        middle = np.outer(*(np.sin(np.pi * (np.arange(count) + 0.5) / count) for count in self._grid))
        shown = 1 - middle.astype(np.float32).ravel()
        common = leading_axes(cells * shown, _RANKS[0])
        most = max(_RANKS[2], len(rows) // _IMAGES_PER_AXIS)
        for rank in _RANKS[1:]:
            pairs = zip(parts, edges, strict=True)
            visible = np.vstack([self._visible(cells[part], *own, common, shown) for part, own in pairs])
            weights = _faded(_blurred(visible, _FADE, _FADE))
            shown = _blurred(weights.mean(axis=0), _NEARBY, _NEARBY).ravel()
            common = leading_axes(cells * weights.reshape(cells.shape), min(rank, most))
        totals, counts = np.zeros((2, rows.shape[1]), np.float32)
        for part, weights in self._weights(samples, rows, common, shown):
            totals += (rows[part] * weights).sum(axis=0)
            counts += weights.sum(axis=0)
        # Where next to no image shows a pixel, the template tends to 0.
        return {"common": common, "shown": shown, "template": totals / (counts + 5)}

    def apply(
        self, samples: np.ndarray, filtered: Prepared, fitted: Mapping, trusted: np.ndarray | None
    ) -> None:
        """Fade the occluders out of the rows, and of ``trusted``, in place. Rows get unit norm again."""
        rows, template = filtered.rows, fitted.get("template")
        for part, weights in self._weights(samples, rows, fitted["common"], fitted.get("shown")):
            if filtered.observed is not None:
                weights *= filtered.observed[part]
            faded = rows[part] * weights
            if template is not None:
                # Cut to shape, what all images share would link those with like masks. Half of it goes.
                shared = unit_rows(weights * template)
                faded -= shared * (0.5 * np.vecdot(faded, shared))[:, None]
            rows[part] = unit_rows(faded)
            if trusted is not None:
                trusted[part] *= weights

    def _weights(
        self, samples: np.ndarray, rows: np.ndarray, common: np.ndarray, shown: np.ndarray | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time: which, and for each of their entries from 0 where it is occluded to 1."""
        if shown is None:  # A run stored by an earlier release has only axes, of whole images.
            common, shown = unit_rows(self._on_grid(common)), np.ones(math.prod(self._grid), np.float32)
        for part in self._parts(len(rows)):
            visible = self._visible(self._on_grid(rows[part]), *self._edges(samples[part]), common, shown)
            pixels = _faded(resample(visible, self._to_pixels)).reshape(len(visible), -1)
            yield part, pixels.repeat(self.shape[2], axis=1) if self.shape[2:] else pixels

    def _parts(self, count: int) -> list[slice]:
        """Enough images to fill vector instructions, and few enough for the processor's cache."""
        step = int(np.clip(2**19 // math.prod(self.shape), 1, 64))
        return [slice(start, start + step) for start in range(0, count, step)]

    def _visible(
        self, cells: np.ndarray, gains: _OnEdges, costs: _OnEdges, common: np.ndarray, shown: np.ndarray
    ) -> np.ndarray:
        """``[n, *grid]``: 1 where a cell is visible, and 0 where it is occluded.

        Long straight edges are far better evidence than single ones, so the best box has a say first.
        """
        evidence = self._agreement(cells, common, shown) + (_PRIOR * (shown - shown.mean()) - _MARGIN)
        evidence = _images_last(evidence.reshape(-1, *self._grid))
        boxes, totals = best_boxes(-evidence, *gains)
        outlines = (totals + (evidence * boxes).sum(axis=(0, 1))) / (_BOX_GAIN * math.sqrt(len(shown)))
        sure = np.interp(outlines, _SURE, (0, 1)).astype(np.float32)
        evidence += sure * (_OUTSIDE + (_INSIDE - _OUTSIDE) * boxes)
        visible = np.moveaxis(potts_beliefs(evidence, *costs) > 0, 2, 0).astype(np.float32, order="C")
        # An image that has next to nothing in common with the others is kept whole.
        visible[visible.mean(axis=(1, 2)) < 0.05] = 1
        return visible

    def _agreement(self, cells: np.ndarray, common: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """How well each cell follows its image's fit by the axes: ``1 - _SHARE`` on average if it does."""
        weighted = common * shown
        gram = weighted @ common.T + 0.02 * np.eye(len(common), dtype=np.float32)
        fits = cells @ weighted.T @ np.linalg.inv(gram) @ common
        # Even out the energy, so that a shadow is judged by its pattern.
        energies = _blurred(np.square(cells).reshape(-1, *self._grid), _NEARBY, _NEARBY).reshape(cells.shape)
        evened = cells / np.sqrt(energies / (energies.mean(axis=1, keepdims=True) + 1e-30) + 0.1)
        usual = np.square(fits) @ shown / shown.sum() + 1e-30
        return (evened - _SHARE * fits) * (fits / usual[:, None])

    def _edges(self, samples: np.ndarray) -> tuple[_OnEdges, _OnEdges]:
        """What each edge gives a box's outline, and what it costs any outline."""
        # One pixel stands for each cell. Their mean would spread an edge over two steps.
        y, x = (np.arange(1, 2 * n, 2) * self.shape[axis] // (2 * n) for axis, n in enumerate(self._grid))
        points = planes_of(samples.reshape(-1, *self.shape).take(y, axis=1).take(x, axis=2), self._grid)
        points = points.astype(np.result_type(points, np.float32))
        sizes = np.fmax.reduce(np.abs(points), axis=(1, 2, 3), keepdims=True)
        points = (points / np.where(sizes > 0, sizes, 1)).astype(np.float32, copy=False)
        gains, costs = [], []
        # On a smaller grid, a region has fewer cells to pay for each edge of its outline.
        cost = _CUT_COST * math.sqrt(math.prod(self._grid)) / _CELLS
        for axis, along, across in ((0, (0, _FADE), (_NEARBY, 0)), (1, (_FADE, 0), (0, _NEARBY))):
            # Beside a missing pixel there is no step. Those far below the image's mean count for little.
            steps = _blurred(np.fmax(np.abs(np.diff(points, axis=2 + axis)), 0).sum(axis=1), *along)
            steps += 0.6 * steps.mean(axis=(1, 2), keepdims=True) + 1e-30
            sharpness = _images_last(np.log(steps / (_EDGE * _blurred(steps, *across))))
            border = [(int(other == axis),) * 2 for other in range(3)]
            gains.append(np.pad(_BOX_GAIN * np.maximum(sharpness + 0.08, -0.3), border))
            costs.append(np.pad(cost / (1 + np.exp(16 * sharpness)), border))
        return gains, costs

    def _on_grid(self, rows: np.ndarray) -> np.ndarray:
        return resample(planes_of(rows, self.shape), self._to_cells).mean(axis=1).reshape(len(rows), -1)

    @cached_property
    def _grid(self) -> tuple[int, ...]:
        return tuple(max(2, count) for count in grid_of(self.shape, _CELLS))

    @cached_property
    def _to_cells(self) -> list[np.ndarray]:
        return [averaging(side, count, 0.3) for side, count in zip(self.shape, self._grid, strict=False)]

    @cached_property
    def _to_pixels(self) -> list[np.ndarray]:
        sides = zip(self.shape, self._grid, strict=False)
        return [averaging(count, side, _FADE * side / count) for side, count in sides]


@lru_cache(maxsize=32)
def _blur(length: int, deviation: float) -> np.ndarray:
    return averaging(length, length, deviation)


def _blurred(planes: np.ndarray, down: float, right: float) -> np.ndarray:
    height, width = planes.shape[-2:]
    if right:
        planes = (planes.reshape(-1, width) @ _blur(width, right).T).reshape(planes.shape)
    return _blur(height, down) @ planes if down else planes


def _faded(blurred: np.ndarray) -> np.ndarray:
    """From a blurred mask, weights that are 0 all over the occluder and rise outside it."""
    return np.square(np.clip(2 * blurred - 1, 0, 1))


def _images_last(planes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(planes, 0, 2))
