"""The dictionary on storage: raw float32 rows in a few files, so that any row can be read alone."""

import errno
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mwee_dask.storage.records import Folder
from mwee_dask.storage.stores import filesystem, is_local


def checksums(rows: np.ndarray) -> np.ndarray:
    """Each row's words added up. It catches any flipped bit, at the speed of memory."""
    return rows.view(np.uint32).sum(axis=1, dtype=np.uint32)


def write_atoms(folder: Folder, piece: int, rows: np.ndarray) -> np.ndarray:
    """Store one file of atoms, and return their checksums."""
    folder.write(f"{piece}.f32", rows.astype("<f4", copy=False).reshape(-1).data)
    return checksums(rows)


@dataclass(frozen=True)
class AtomFiles:
    """Atom j is row ``places[j]`` of file ``pieces[j]``."""

    folder: Folder
    features: int
    pieces: np.ndarray
    places: np.ndarray
    sums: np.ndarray

    def read(self, atoms: np.ndarray) -> np.ndarray:
        """The atoms with these ascending numbers. Neighbours in a file are read together."""
        out = np.empty((len(atoms), self.features), "<f4")
        pieces, places, width = self.pieces[atoms], self.places[atoms].astype(np.int64), 4 * self.features
        for piece in np.unique(pieces):
            first, last = np.searchsorted(pieces, [piece, piece + 1])
            edges = np.concatenate(
                [[first], first + 1 + np.flatnonzero(np.diff(places[first:last]) != 1), [last]]
            )
            targets = [out[start:stop].reshape(-1).view(np.uint8) for start, stop in pairwise(edges)]
            try:
                self._fill(f"{piece}.f32", (places[edges[:-1]] * width).tolist(), targets)
            except (FileNotFoundError, EOFError) as error:
                raise self.folder.damaged(f"{piece}.f32") from error
            if not np.array_equal(checksums(out[first:last]), self.sums[atoms[first:last]]):
                raise self.folder.damaged(f"{piece}.f32")
        return out

    def _fill(self, name: str, starts: list[int], targets: list[np.ndarray]) -> None:
        if is_local(self.folder.location):
            path = filesystem(f"{self.folder.location}/{name}")[1]
            with open(path, "rb") as file:  # noqa: PTH123
                for start, target in zip(starts, targets, strict=True):
                    file.seek(start)
                    if file.readinto(target.data) != len(target):
                        raise EOFError
            return
        # One request costs more than the bytes in between.
        stop = starts[-1] + len(targets[-1])
        try:
            content = np.frombuffer(self.folder.read_range(name, starts[0], stop), np.uint8)
        except OSError as error:
            if error.errno == errno.EINVAL:  # S3 refuses a range that starts past the end.
                raise EOFError from error
            raise
        if len(content) != stop - starts[0]:
            raise EOFError
        for start, target in zip(starts, targets, strict=True):
            target[:] = content[start - starts[0] :][: len(target)]
