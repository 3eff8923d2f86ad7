"""The index on storage: the record ``index/cells``, and the atoms' keys in the order of their cells."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mwee_dask.job.records import Cells
from mwee_dask.maths.index.cells import SHARD_KEYS, search
from mwee_dask.storage.atom_files import checksums
from mwee_dask.storage.records import Folder


class StoredIndex:
    """Keys lie in shards of equal length: raw float32 rows, and then the sum of their words."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self.cells = folder, Cells.get(folder, "index/cells")
        self.shards = -(-len(self.cells.atoms) // SHARD_KEYS)
        self._held: dict[int, np.ndarray] = {}

    def atoms_of(self, shard: int) -> np.ndarray:
        return self.cells.atoms[shard * SHARD_KEYS : (shard + 1) * SHARD_KEYS]

    def write(self, shard: int, keys: np.ndarray) -> None:
        words = keys.astype("<f4", copy=False).reshape(1, -1)
        self._folder.write(f"index/keys/{shard}.f32", np.append(words.view(np.uint32), checksums(words)).data)

    def read(self, shard: int) -> np.ndarray:
        name, shape = f"index/keys/{shard}.f32", (len(self.atoms_of(shard)), self.cells.centres.shape[1])
        try:
            content = self._folder.read(name)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise self._folder.damaged(name) from error
        if len(content) == 4 * shape[0] * shape[1] + 4:
            words = np.frombuffer(content, "<u4")
            if checksums(words[None, :-1])[0] == words[-1]:
                return words[:-1].view("<f4").reshape(shape)
        raise self._folder.damaged(name)

    def search(self, queries: np.ndarray, count: int, hold: bool) -> np.ndarray:
        """The numbers of the ``count`` atoms that are found for each of these keys, and then -1."""
        places = search(queries, self.cells.centres, self._keys_by_cell(hold), count)
        return np.where(places >= 0, self.cells.atoms[places], -1)

    def _keys_by_cell(self, hold: bool) -> Iterator[tuple[int, np.ndarray]]:
        edges = np.append(0, np.cumsum(self.cells.sizes))
        for shard in range(self.shards):
            keys = self._held[shard] if shard in self._held else self.read(shard)
            if hold:
                self._held[shard] = keys
            for cell, (start, stop) in enumerate(
                pairwise((edges - shard * SHARD_KEYS).clip(0, len(keys)).tolist())
            ):
                if start < stop:
                    yield cell, keys[start:stop]
