"""A dictionary in which each sample has only the atoms that an index found for it."""

from collections.abc import Iterator

import numpy as np

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.solve.dictionary import Candidates, Dictionary
from mwee_dask.maths.solve.products import correlate
from mwee_dask.maths.top_k import merge_top_k


class Shortlists(Dictionary):
    """Sample s may use ``atoms[lists[s]]``, where -1 follows the last. Atoms are numbered by their rows."""

    #: However few atoms are at hand, no penalty may take them all to be open.
    size = 2**31 - 1

    def __init__(self, atoms: np.ndarray, lists: np.ndarray) -> None:
        self._atoms, self._lists = atoms, lists

    def open_to(self, rows: np.ndarray) -> "Shortlists":
        return Shortlists(self._atoms, self._lists[rows])

    def _chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        yield 0, self._atoms

    def fetch(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._atoms, index

    def top_candidates(
        self,
        queries: np.ndarray,
        count: int,
        exclude: np.ndarray,
        *,
        offset: np.ndarray | None = None,
        floor: np.ndarray | None = None,
        nearest: bool = False,
        rough: bool = False,
    ) -> Candidates:
        found = Candidates.none(len(queries), min(count, self._lists.shape[1]), floor)
        offset = np.zeros(len(queries), np.float32) if offset is None else offset.astype(np.float32)
        tile = _closeness(queries, self._atoms, self._lists, nearest)
        closed = _closed(self._lists, np.ascontiguousarray(exclude, np.int32))
        merge_top_k(tile, 0, closed, offset, nearest, found.index, found.score)
        atoms = np.take_along_axis(self._lists, found.index, 1)
        return Candidates(np.where(found.index >= 0, atoms, -1), found.score)


def without(lists: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The lists one shorter: without each sample's ``own`` atom, or else without the last."""
    after = np.logical_or.accumulate(lists[:, :-1] == own[:, None], axis=1)
    return np.where(after, lists[:, 1:], lists[:, :-1])


@compiled
def _closeness(queries: np.ndarray, atoms: np.ndarray, lists: np.ndarray, nearest: bool) -> np.ndarray:
    tile = np.zeros(lists.shape, np.float32)
    for s in range(len(lists)):
        listed = lists[s, : np.count_nonzero(lists[s] >= 0)]
        correlate(atoms, listed, queries[s], tile[s])
        for j in range(len(listed) * nearest):
            for value in atoms[listed[j]]:
                tile[s, j] -= value * value / 2
    return tile


@compiled
def _closed(lists: np.ndarray, exclude: np.ndarray) -> np.ndarray:
    """Each list's empty and excluded places, and -1 for the others."""
    closed = np.empty(lists.shape, np.int32)
    for s in range(len(lists)):
        for j in range(lists.shape[1]):
            hit = lists[s, j] < 0
            for k in range(exclude.shape[1]):
                hit |= exclude[s, k] == lists[s, j]
            closed[s, j] = j if hit else -1
    return closed
