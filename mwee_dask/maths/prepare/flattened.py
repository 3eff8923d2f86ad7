"""Tell whether flat rows are flattened images, and of what shape, from how their features vary together."""

import math

import numpy as np

from mwee_dask.layout import LEAST_SIDE
from mwee_dask.maths.sketches import unit_rows

_LEAST_ROWS, _VALUES = 12, 2**19
#: Pixels that touch correlate this much or, in a large image, this many deviations beyond chance.
_TOUCHING, _DEVIATIONS = 0.2, 3


def possible_shapes(features: int) -> list[tuple[int, ...]]:
    """The grey and colour images with this many numbers, but no strips."""
    shapes: list[tuple[int, ...]] = []
    for colour in ((), (3,)):
        pixels, rest = divmod(features, math.prod(colour))
        widths = range(LEAST_SIDE, 0 if rest else math.isqrt(8 * pixels) + 1)
        sides = [(pixels // width, width) for width in widths if pixels % width == 0]
        shapes += [(*pair, *colour) for pair in sides if min(pair) >= max(LEAST_SIDE, max(pair) / 8)]
    return shapes


def image_shape(samples: np.ndarray) -> tuple[int, ...] | None:
    """The shape in C order, or None. An image that was flattened by columns is found transposed.

    A pixel resembles the next one and, more than those beside that, the one a line later. A periodic
    signal does so too, but it has no seam where one line ends and the next begins.
    """
    if len(samples) < _LEAST_ROWS:
        return None
    rows = _variations(samples[:: max(1, min(samples.size // _VALUES, len(samples) // _LEAST_ROWS))])
    energy = np.vecdot(rows, rows).sum() + 1e-30

    def likeness(lag: int) -> float:
        return float(np.vecdot(rows[:, lag:], rows[:, :-lag]).sum() / energy)

    touching = min(_TOUCHING, _DEVIATIONS / math.sqrt(min(rows.shape[1], 1000)))
    if max(likeness(1), likeness(3)) < touching:
        return None
    step = 3 if rows.shape[1] % 3 == 0 and _has_channels(rows) else 1
    fits = {}
    for shape in possible_shapes(rows.shape[1]):
        line = math.prod(shape[1:])
        if line == shape[1] * step and (below := likeness(line)) > touching:
            beside = max(likeness(line - step), likeness(line + step))
            between = min(likeness(shape[1] * quarters // 4 * step) for quarters in (1, 2, 3))
            if below > beside and _is_far_below(between, below) and _has_seams(rows, step, line):
                fits[shape] = below
    return max(fits, key=fits.__getitem__) if fits and likeness(step) > touching else None


def _variations(samples: np.ndarray) -> np.ndarray:
    """What is left without each sample's level and scale, and each feature's mean. Missing entries are 0."""
    seen = ~np.isnan(samples)
    rows = np.nan_to_num(samples.astype(np.float64))
    rows /= np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)
    for axis in (1, 0):
        rows -= rows.sum(axis, keepdims=True) / np.maximum(seen.sum(axis, keepdims=True), 1) * seen
    return unit_rows(rows)


def _pairs(rows: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """For each two features ``step`` apart: their product, and their mean energy where neither is missing."""
    a, b = rows[:, :-step], rows[:, step:]
    products = a * b
    return products.sum(axis=0), (a * a + b * b).sum(axis=0, where=products != 0) / 2 + 1e-30


def _has_channels(rows: np.ndarray) -> bool:
    """Whether features go in threes. The median leaves out the ends of lines."""
    likeness = np.divide(*_pairs(rows, 1))
    first, second, across = (float(np.median(likeness[start::3])) for start in range(3))
    return _is_far_below(across, min(first, second))


def _has_seams(rows: np.ndarray, step: int, line: int) -> bool:
    """Whether a line's last pixel is unlike the next line's first. Quiet margins count too."""
    products, energies = _pairs(rows, step)
    ends = np.arange(len(products)) % line >= line - step
    across, within = (products[part].sum() / energies[part].sum() for part in (ends, ~ends))
    return _is_far_below(across, within) or bool(energies[ends].mean() < 0.5 * energies.mean())


def _is_far_below(low: float, high: float) -> bool:
    """For correlations, which smoothness presses towards 1, and noise towards 0."""
    return bool(high - low > 0.3 * min(abs(high), 1 - high))
