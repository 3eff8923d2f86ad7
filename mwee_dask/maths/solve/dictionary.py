"""The dictionary, which the solver reaches through two block-wide calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwee_dask.maths.sketches import SKETCH_FEATURES, count_sketch
from mwee_dask.maths.solve.gram import Gram
from mwee_dask.maths.top_k import merge_top_k

#: Correlations are formed in square tiles of this side, so memory does not grow with the dictionary.
TILE = 1024


def sketch_size(features: int) -> int:
    """The length of the sketches by which rows this wide are roughly compared, or 0 if it does not pay."""
    return SKETCH_FEATURES if features > 2 * SKETCH_FEATURES else 0


@dataclass(frozen=True)
class Candidates:
    """For each query, atom numbers from the best down (-1 where there are no more), and their scores."""

    index: np.ndarray
    score: np.ndarray

    @classmethod
    def none(cls, queries: int, count: int, floor: np.ndarray | None = None) -> "Candidates":
        """Empty lists, which only scores above ``floor`` can enter."""
        score = np.full((queries, count), -np.inf, np.float32)
        if floor is not None:
            score[:] = floor[:, None]
        return cls(np.full(score.shape, -1, np.int32), score)

    def take(self, keep: np.ndarray) -> "Candidates":
        return Candidates(self.index[keep], self.score[keep])


class Dictionary(ABC):
    """``size`` float32 atoms, in rows."""

    size: int
    #: The most atoms that one call should fetch.
    fetch_limit: int = 2**62
    #: The atoms' products with each other, if they are kept. A penalty may take a shortcut through them.
    gram: Gram | None = None

    def open_to(self, rows: np.ndarray) -> "Dictionary":
        """The dictionary as these samples of the block see it. Its next queries are theirs, in this order."""
        return self

    @abstractmethod
    def _chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Consecutive runs of atoms, each with the number of its first."""

    def _sketched_chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        return ((first, count_sketch(chunk)) for first, chunk in self._chunks())

    @abstractmethod
    def fetch(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``atoms`` and ``slots``, such that ``atoms[slots[s, j]]`` is atom ``index[s, j]``. -1 stays -1."""

    def numbers(self, index: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Which atoms lie in these ``slots`` after a `fetch` of ``index``."""
        return slots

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
        """The ``count`` atoms with the highest ``|query . atom - offset|`` above ``floor``.

        ``exclude [b, e]`` lists atoms that each query may not have. With ``nearest`` the score is
        ``query . atom - |atom|^2 / 2``, which ranks by distance. With ``rough``, wide rows are
        compared by their sketches, which is several times quicker and off by a few percent.
        """
        b = len(queries)
        offset = np.zeros(b, np.float32) if offset is None else offset.astype(np.float32)
        found = Candidates.none(b, max(1, min(count, self.size)), floor)
        index, score = found.index, found.score
        exclude = np.ascontiguousarray(exclude, np.int32)
        buffer = np.empty(min(b, TILE) * min(self.size, TILE), np.float32)
        rough = rough and sketch_size(queries.shape[1]) > 0
        queries = count_sketch(queries) if rough else queries
        for first, chunk in self._sketched_chunks() if rough else self._chunks():
            for start in range(0, len(chunk), TILE):
                atoms = chunk[start : start + TILE]
                for rows in (slice(row, row + TILE) for row in range(0, b, TILE)):
                    part = queries[rows]
                    tile = buffer[: len(part) * len(atoms)].reshape(len(part), len(atoms))
                    np.matmul(part, atoms.T, out=tile)
                    if nearest:
                        tile -= np.vecdot(atoms, atoms) / 2
                    merge_top_k(
                        tile, first + start, exclude[rows], offset[rows], nearest, index[rows], score[rows]
                    )
        return found


class HeldDictionary(Dictionary):
    """Atoms that fit in memory."""

    def __init__(self, atoms: np.ndarray, with_gram: bool = False) -> None:
        self.atoms = np.ascontiguousarray(atoms, np.float32)
        self.size = len(atoms)
        self.gram = Gram(self.atoms) if with_gram else None

    def _chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        yield 0, self.atoms

    @cached_property
    def _sketched(self) -> np.ndarray:
        return count_sketch(self.atoms)

    def _sketched_chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        yield 0, self._sketched

    def fetch(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.atoms, index


class StreamedDictionary(Dictionary):
    """Atoms that are read again for each call. ``read`` gives the atoms with these ascending numbers."""

    def __init__(self, read: Callable[[np.ndarray], np.ndarray], size: int, fetch_limit: int) -> None:
        self._read, self.size, self.fetch_limit = read, size, fetch_limit

    def _chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        step = min(self.fetch_limit, TILE)
        for first in range(0, self.size, step):
            yield first, self._read(np.arange(first, min(first + step, self.size)))

    def fetch(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wanted = np.unique(index[index >= 0])
        return self._read(wanted), np.where(index >= 0, np.searchsorted(wanted, index), -1).astype(np.int32)

    def numbers(self, index: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return np.unique(index[index >= 0])[slots]
