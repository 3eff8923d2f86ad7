"""The products of a held dictionary's atoms with each other."""

import threading

import numpy as np

from mwee_dask.maths.compiled import compiled

_PANEL = 512
_CACHED_ATOMS = 4096


def gram_pays(atoms: int, features: int, samples: int) -> bool:
    """Enough samples must use it. Among many narrow atoms, products are quicker than reading its rows."""
    return 4 * samples >= atoms and atoms <= max(_CACHED_ATOMS, 64 * features)


class Gram:
    """It is computed when it is first needed, by all the threads that need it."""

    def __init__(self, atoms: np.ndarray) -> None:
        self._atoms, self._matrix = atoms, np.empty((len(atoms), len(atoms)), np.float32)
        self._locks = {start: threading.Lock() for start in reversed(range(0, len(atoms), _PANEL))}
        self._filled: set[int] = set()

    @property
    def matrix(self) -> np.ndarray:
        for wait in (False, True):
            for start, lock in self._locks.items():
                if start not in self._filled and lock.acquire(wait):
                    try:
                        self._fill(start)
                    finally:
                        lock.release()
        return self._matrix

    def _fill(self, start: int) -> None:
        if start not in self._filled:
            rows = slice(start, start + _PANEL)
            panel = self._atoms[rows]
            self._matrix[rows, rows] = panel @ panel.T
            self._matrix[rows, :start] = before = panel @ self._atoms[:start].T
            self._matrix[:start, rows] = before.T
            self._filled.add(start)

    def correlations(self, targets: np.ndarray, own: np.ndarray) -> np.ndarray:
        """``targets @ atoms.T``. That is a row of the matrix for a target that is its ``own`` atom."""
        if (own < 0).any():
            return targets @ self._atoms.T
        rows = self.matrix[own]
        rows[np.vecdot(targets, self._atoms[own]) < 0] *= -1  # A copy may be negated.
        return rows

    def among(self, chosen: np.ndarray) -> np.ndarray:
        """The float64 Gram matrix of some atoms."""
        out = np.empty((len(chosen), len(chosen)))
        gather(self.matrix, chosen, out)
        return out


@compiled
def gather(matrix: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    """Put these rows and columns of a symmetric matrix into the corner of ``out``."""
    # A bare loop with unsigned indices keeps many of these scattered reads in flight at once.
    for j in range(len(chosen)):
        row, columns, to = matrix[chosen[j]], chosen[j:], out[j, j:]
        for k in range(len(columns)):
            to[k] = row[np.uint32(columns[k])]
    for j in range(len(chosen)):
        for k in range(j):
            out[j, k] = out[k, j]
