"""Divide images into two regions, from each pixel's evidence and the edges between pixels.

Arrays are float32 ``[H, W, images]``, so that vector instructions treat many images at once. Values on
edges are ``[H + 1, W, images]`` above each pixel and ``[H, W + 1, images]`` to its left; the first and last
of them lie on the image's border.
"""

import numpy as np

from mwee_dask.maths.compiled import compiled

_SWEEPS = 3


@compiled
def best_boxes(inside: np.ndarray, above: np.ndarray, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's rectangle with the largest sum over its pixels and its outline: its mask, and that sum.

    This is Kadane's maximum subarray search, for each pair of first and last lines.
    """
    height, width, count = inside.shape
    best, places = np.zeros(count, np.float32), np.full(count, -1, np.int32)
    sums, starts = np.empty(count, np.float32), np.zeros(count, np.int32)
    for top in range(height):
        columns, sides = above[top].copy(), np.zeros((width + 1, count), np.float32)
        for bottom in range(top, height):
            _add(columns.reshape(-1), inside[bottom].ravel())
            _add(sides.reshape(-1), left[bottom].ravel())
            sums[:] = -np.inf
            for x in range(width):
                column, opening, closing, floor = columns[x], sides[x], sides[x + 1], above[bottom + 1, x]
                here, place = np.int32(x), np.int32(((top * height + bottom) * width + x) * width)
                for s in range(count):
                    starts[s] = here if opening[s] > sums[s] else starts[s]
                    sums[s] = max(sums[s], opening[s]) + column[s] + floor[s]
                    closed = sums[s] + closing[s]
                    places[s] = place + starts[s] if closed > best[s] else places[s]
                    best[s] = max(closed, best[s])
    boxes = np.zeros_like(inside)
    for image in np.flatnonzero(places >= 0):
        lines, ends = divmod(places[image], width * width)
        boxes[lines // height : lines % height + 1, ends % width : ends // width + 1, image] = 1
    return boxes, best


@compiled
def _add(totals: np.ndarray, values: np.ndarray) -> None:
    """Several times as quick as Numba's ``+=``."""
    for i in range(len(totals)):
        totals[i] += values[i]


@compiled
def potts_beliefs(evidence: np.ndarray, above: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The evidence once neighbours have had their say, if it costs so much to part them at each edge.

    Its sign is the label. This is min-sum belief propagation, in sweeps down, up, right and left.
    """
    height, width, count = evidence.shape
    beliefs, messages = evidence.copy(), np.zeros((4, height, width, count), np.float32)
    for sweep in range(4 * _SWEEPS):
        way = sweep % 4
        dy, dx, costs = (1, 0, above) if way < 2 else (0, 1, left)
        for i in range(dy, height):
            for j in range(dx, width):
                if way % 2:
                    y, x = height - 1 + dy - i, width - 1 + dx - j
                    source, target = beliefs[y, x], beliefs[y - dy, x - dx]
                else:
                    y, x = i, j
                    source, target = beliefs[y - dy, x - dx], beliefs[y, x]
                cost, sent, received = costs[y, x], messages[way, y, x], messages[way ^ 1, y, x]
                for s in range(count):
                    message = min(max(source[s] - received[s], -cost[s]), cost[s])
                    target[s] += message - sent[s]
                    sent[s] = message
    return beliefs
