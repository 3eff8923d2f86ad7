"""Find copies of a sample. Left in the dictionary, a copy explains its twin and links it to nothing else."""

from functools import lru_cache

import numpy as np

from mwee_dask.maths.compiled import compiled

#: Prepared rows, whose norm is about 1, are copies if they are about this close.
TOLERANCE = 5e-4
SIGNATURE_SIZE = 12


@lru_cache(maxsize=2)
def _directions(features: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((features, SIGNATURE_SIZE), np.float32)


def signatures(rows: np.ndarray, affine: bool) -> np.ndarray:
    """A few random projections of each row. Without the affine constraint, a negated row is a copy too."""
    projections = rows @ _directions(rows.shape[1])
    return projections if affine else np.abs(projections)


class CopyFinder:
    """Looks signatures up among known ones."""

    def __init__(self, known: np.ndarray) -> None:
        self._order = np.argsort(known[:, 0], kind="stable")
        self._sorted = np.ascontiguousarray(known[self._order])

    def first(self, wanted: np.ndarray) -> np.ndarray:
        """For each signature, the first known row that it is a copy of, or -1."""
        starts = np.searchsorted(self._sorted[:, 0], wanted[:, 0] - 2 * TOLERANCE)
        return _scan(self._sorted, self._order, starts, np.ascontiguousarray(wanted))


def originals(known: np.ndarray) -> np.ndarray:
    """The rows that are no copy of an earlier one, in order."""
    distinct = np.sort(np.unique(known, axis=0, return_index=True)[1])
    known = known[distinct]
    return distinct[CopyFinder(known).first(known) == np.arange(len(known))]


@compiled
def _scan(known: np.ndarray, order: np.ndarray, starts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.full(len(wanted), -1, np.int32)
    for s in range(len(wanted)):
        for j in range(starts[s], len(known)):
            if known[j, 0] > wanted[s, 0] + 2 * TOLERANCE:
                break
            k = 1
            while k < known.shape[1] and abs(known[j, k] - wanted[s, k]) <= 2 * TOLERANCE:
                k += 1
            if k == known.shape[1] and (found[s] < 0 or order[j] < found[s]):
                found[s] = order[j]
    return found
