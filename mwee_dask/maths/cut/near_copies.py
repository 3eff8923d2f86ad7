"""Find near copies, such as re-encoded files or adjacent frames. They explain only each other."""

import numpy as np

from mwee_dask.maths.sketches import count_sketch, unit_rows

_FEATURES = 64
#: Distances between unit rows, up to their sign. Copies lie within one, and nothing else within the next.
_RADII = 0.16 / 2.0 ** np.arange(9, -1, -1)
#: In a chain of random points, a quarter have such a moat by chance. Of a group this large, none has.
_COMMON, _LARGE = 1 / 3, 12
#: A group is a class if its nearest neighbour is this many times as far as is usual.
_APART = 3


def originals_of(rows: np.ndarray) -> np.ndarray:
    """For each row, the first of those that it is a near copy of, which is usually itself."""
    rows = unit_rows(count_sketch(rows, _FEATURES))
    firsts, places = np.unique(
        rows @ np.arange(1, 1 + rows.shape[1]), return_index=True, return_inverse=True
    )[1:]
    distinct = np.sort(firsts)
    # Rows that are equal tell nothing about distances, and follow the first of them only if it is a copy.
    found = distinct[_originals(rows[distinct])][np.searchsorted(distinct, firsts[places])]
    return np.where(found == firsts[places], np.arange(len(rows)), found)


def _originals(rows: np.ndarray) -> np.ndarray:
    size = len(rows)
    bars, step = (1 - _RADII**2 / 2).astype(np.float32), max(1, 2**20 // size)
    counts, firsts = np.ones((2, len(_RADII), size), np.int64)
    firsts[:] = np.arange(size)
    for start in range(0, size, step):
        cosines = np.abs(rows[start : start + step] @ rows.T)
        near = np.flatnonzero(np.count_nonzero(cosines > bars[-1], axis=1) > 1)
        for place, within in enumerate(cosines[near] > bar for bar in bars):
            counts[place, start + near], firsts[place, start + near] = (
                within.sum(axis=1),
                within.argmax(axis=1),
            )
    moated = (counts[:-1] > 1) & (counts[:-1] == counts[1:])
    shares, originals = moated.mean(axis=1), np.arange(size)
    for place in range(len(moated)):
        merged = (counts[place] >= _LARGE) & (counts[place + 1] <= counts[place] + counts[place] // _LARGE)
        merged &= counts[place + 1] < size - _LARGE  # Else they are all the data that there is.
        merged = np.isin(firsts[place], firsts[place, merged]) & (counts[place] > 1)
        merged |= shares[place] == shares.max() > _COMMON
        originals[merged] = firsts[place, merged]
    originals = np.minimum(originals, np.arange(size))
    while not np.array_equal(originals, further := originals[originals]):
        originals = further
    return _without_tight_classes(rows, originals)


def _without_tight_classes(rows: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """A sample with many copies is still among its like, whereas a tight class lies far from all else."""
    distinct, sizes = np.unique(originals, return_counts=True)
    if sizes.max() < _LARGE or len(distinct) < 2:
        return originals
    cosines = np.abs(rows[distinct] @ rows[distinct].T)
    np.fill_diagonal(cosines, 0)
    distances = np.sqrt(np.maximum(2 - 2 * cosines.max(axis=1), 0))
    classes = distinct[(sizes >= _LARGE) & (distances > _APART * np.median(distances))]
    return np.where(np.isin(originals, classes), np.arange(len(originals)), originals)
