"""Find copies of a sample. Left in the dictionary, a copy explains its twin and links it to nothing else."""

from functools import lru_cache

import numpy as np

from mwee_dask.maths.compiled import compiled

#: Prepared rows, whose norm is about 1, are copies if they are about this close.
TOLERANCE = 5e-4
SIGNATURE_SIZE = 12
#: How far the numbers of a copy's signature may differ, and how far apart strips are laid.
_REACH, _STRIP_LENGTH = 2 * TOLERANCE, 64


@lru_cache(maxsize=2)
def _directions(features: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((features, SIGNATURE_SIZE), np.float32)


def signatures(rows: np.ndarray, affine: bool) -> np.ndarray:
    """A few random projections of each row. Without the affine constraint, a negated row is a copy too."""
    projections = rows @ _directions(rows.shape[1])
    return projections if affine else np.abs(projections)


class CopyFinder:
    """Looks signatures up among known ones, which are sorted into strips by their first two numbers."""

    def __init__(self, known: np.ndarray) -> None:
        places = _places(known, 0)
        self._order = np.argsort(places, kind="stable")
        self._places, self._sorted = places[self._order], np.ascontiguousarray(known[self._order])

    def first(self, wanted: np.ndarray) -> np.ndarray:
        """For each signature, the first known row that it is a copy of, or -1."""
        found, wanted = np.full(len(wanted), -1, np.int32), np.ascontiguousarray(wanted)
        for places in (_places(wanted, -_REACH), _places(wanted, _REACH)):
            spans = np.searchsorted(self._places, places[:, None] + [-_REACH, _REACH])
            _scan(self._sorted, self._order, spans, wanted, found)
        return found

    def distinct(self) -> np.ndarray:
        """The known rows, in order, without most of those that equal an earlier one."""
        differs = np.ones(len(self._order), bool)
        differs[1:] = (self._sorted[1:] != self._sorted[:-1]).any(axis=1)
        return np.sort(self._order[differs])


def _places(marks: np.ndarray, shift: float) -> np.ndarray:
    return np.floor((marks[:, 0].astype(np.float64) + shift) / (2 * _REACH)) * _STRIP_LENGTH + marks[:, 1]


def originals(known: np.ndarray) -> np.ndarray:
    """The rows that are no copy of an earlier one, in order."""
    distinct = CopyFinder(known).distinct()
    known = known[distinct]
    return distinct[CopyFinder(known).first(known) == np.arange(len(known))]


@compiled
def _scan(
    known: np.ndarray, order: np.ndarray, spans: np.ndarray, wanted: np.ndarray, found: np.ndarray
) -> None:
    for s in range(len(wanted)):
        for j in range(spans[s, 0], spans[s, 1]):
            k = 0
            while k < known.shape[1] and abs(known[j, k] - wanted[s, k]) <= _REACH:
                k += 1
            if k == known.shape[1] and (found[s] < 0 or order[j] < found[s]):
                found[s] = order[j]
