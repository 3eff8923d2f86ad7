"""Cells by k-means on ``|cosine|``, and their search by matrix products."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.axes import principal_axes
from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.sketches import sketch, unit_rows
from mwee_dask.maths.top_k import merge_top_k

#: Wider atoms are searched by their leading components: as many as hold this share of the energy.
KEY_FEATURES, _ENERGY = (128, 256), 0.9
#: The least and the most cells that a sample searches. Among more cells, its class is harder to hit.
PROBES = (8, 24)
#: For each step of k-means, the atoms that are drawn for each cell.
DRAWN = (24, 24, 48, 48)
#: The keys in one stored file, and the most that one task makes while the index is built.
SHARD_KEYS, TASK_ATOMS = 2**14, 2**15
_TILE = 2**18


def cell_count(atoms: int) -> int:
    return min(atoms, int(2 * atoms**0.5))


def key_basis(sketches: np.ndarray) -> np.ndarray:
    """The axes for `keys_of`, from some atoms' sketches. Narrow ones need none."""
    if sketches.shape[1] <= KEY_FEATURES[1]:
        return np.empty((0, 0), np.float32)
    energies, axes = principal_axes(sketches, KEY_FEATURES[1])
    return axes[: max(KEY_FEATURES[0], 1 + np.searchsorted(np.cumsum(energies), _ENERGY * len(sketches)))]


def keys_of(atoms: np.ndarray, basis: np.ndarray, affine: bool) -> np.ndarray:
    """Unit rows with about the atoms' cosines."""
    keys = sketch(atoms, affine)
    return unit_rows(keys @ basis.T) if basis.size else keys


def closest_cells(keys: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    """``[keys, count]``, from the closest on."""
    index, score = _empty_lists(len(keys), min(count, len(centres)))
    nobody, step = np.empty((len(keys), 0), np.int32), max(256, _TILE // len(centres))
    for rows in (slice(start, start + step) for start in range(0, len(keys), step)):
        tile = keys[rows] @ centres.T
        if count == 1:
            index[rows, 0] = np.abs(tile, out=tile).argmax(axis=1)
        else:
            merge_top_k(
                tile, 0, nobody[rows], np.zeros(len(tile), np.float32), False, index[rows], score[rows]
            )
    return index


def cell_sums(keys: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The sum of each cell's keys, each turned to its centre's side. Its direction is the next centre."""
    cells = closest_cells(keys, centres, 1)[:, 0]
    signs = np.sign(np.vecdot(keys, centres[cells]))
    return sp.csc_array((signs, cells, np.arange(len(keys) + 1)), (len(centres), len(keys))) @ keys


def search(
    queries: np.ndarray, centres: np.ndarray, cells: Iterable[tuple[int, np.ndarray]], count: int
) -> np.ndarray:
    """For each query, the places of the ``count`` keys with the largest ``|cosine|`` in its closest cells.

    ``cells`` gives the keys of each cell, or of its consecutive parts, and places count them in that order.
    -1 follows the last.
    """
    probes = closest_cells(queries, centres, int(np.clip(len(centres) ** 0.5 / 3.7, *PROBES)))
    order = np.argsort(probes.ravel().astype(np.min_scalar_type(len(centres))), kind="stable")
    askers, starts = (
        order // probes.shape[1],
        np.append(0, np.cumsum(np.bincount(probes.ravel(), None, len(centres)))),
    )
    (index, score), first = _empty_lists(len(queries), count), 0
    for cell, keys in cells:
        theirs, step = askers[starts[cell] : starts[cell + 1]], max(64, _TILE // len(keys))
        for rows in (theirs[start : start + step] for start in range(0, len(theirs), step)):
            _merge_rows(queries[rows] @ keys.T, first, rows, index, score)
        first += len(keys)
    return index


def _empty_lists(rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((rows, count), -1, np.int32), np.full((rows, count), -np.inf, np.float32)


@compiled
def _merge_rows(tile: np.ndarray, first: int, rows: np.ndarray, index: np.ndarray, score: np.ndarray) -> None:
    """`merge_top_k` into the lists of some rows."""
    count = index.shape[1]
    theirs, scores = np.empty((len(rows), count), np.int32), np.empty((len(rows), count), np.float32)
    for s in range(len(rows)):
        for j in range(count):
            theirs[s, j], scores[s, j] = index[rows[s], j], score[rows[s], j]
    nobody, unshifted = np.empty((len(rows), 0), np.int32), np.zeros(len(rows), np.float32)
    merge_top_k(tile, first, nobody, unshifted, False, theirs, scores)
    for s in range(len(rows)):
        for j in range(count):
            index[rows[s], j], score[rows[s], j] = theirs[s, j], scores[s, j]
