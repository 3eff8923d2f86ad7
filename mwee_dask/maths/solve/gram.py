"""The products of a held dictionary's atoms with each other."""

import threading

import numpy as np

from mwee_dask.maths.compiled import compiled

_PANEL = 512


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
        return _gather(self.matrix, chosen)


@compiled
def _gather(matrix: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    out = np.empty((len(chosen), len(chosen)))
    for j in range(len(chosen)):
        for k in range(j + 1):
            out[j, k] = out[k, j] = matrix[chosen[j], chosen[k]]
    return out
