"""The dictionary on storage: raw float32 rows in a few files, so that any row can be read alone."""

import errno
import mmap
import os
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mwee_dask.storage.records import Folder
from mwee_dask.storage.stores import filesystem, is_local

#: Short rows in more runs than this are taken from a map of their file, and not by a call for each run.
_SCATTERED = 256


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
        pieces, places = self.pieces[atoms], self.places[atoms].astype(np.int64)
        for piece in np.unique(pieces):
            part = slice(*np.searchsorted(pieces, [piece, piece + 1]))
            try:
                self._fill(f"{piece}.f32", places[part], out[part])
            except (FileNotFoundError, EOFError) as error:
                raise self.folder.damaged(f"{piece}.f32") from error
            if not np.array_equal(checksums(out[part]), self.sums[atoms[part]]):
                raise self.folder.damaged(f"{piece}.f32")
        return out

    def _fill(self, name: str, places: np.ndarray, out: np.ndarray) -> None:
        width = 4 * self.features
        start, stop = int(places[0]) * width, (int(places[-1]) + 1) * width
        if not is_local(self.folder.location):  # One request costs more than the bytes in between.
            _gather(self._requested(name, start, stop), places - places[0], out)
            return
        with open(filesystem(f"{self.folder.location}/{name}")[1], "rb") as file:  # noqa: PTH123
            if file.seek(0, os.SEEK_END) < stop:
                raise EOFError
            edges = [0, *(1 + np.flatnonzero(np.diff(places) != 1)).tolist(), len(places)]
            if len(edges) > _SCATTERED and width < mmap.PAGESIZE:
                _gather(mmap.mmap(file.fileno(), stop, access=mmap.ACCESS_READ), places, out)
                return
            for first, last in pairwise(edges):
                file.seek(places[first] * width)
                file.readinto(out[first:last].reshape(-1).view(np.uint8).data)

    def _requested(self, name: str, start: int, stop: int) -> bytes | memoryview:
        try:
            content = self.folder.read_range(name, start, stop)
        except OSError as error:
            if error.errno == errno.EINVAL:  # S3 refuses a range that starts past the end.
                raise EOFError from error
            raise
        if len(content) != stop - start:
            raise EOFError
        return content


def _gather(content: bytes | memoryview | mmap.mmap, places: np.ndarray, out: np.ndarray) -> None:
    np.frombuffer(content, "<f4").reshape(-1, out.shape[1]).take(places, 0, out, "clip")
