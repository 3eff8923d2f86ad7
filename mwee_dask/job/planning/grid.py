"""How a job's samples are divided. This depends on the data alone, never on the cluster."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout

#: ``auto`` keeps the full dictionary while one pass of all samples over it costs at most this many
#: multiplications, a few seconds of one core, and always up to the number of exemplars.
_FULL_PRODUCT = 2e11
_FULL_SAMPLES = 20_000
#: The exemplars take 64 MB as float32, within these bounds on their number.
_EXEMPLAR_VALUES, _EXEMPLARS = 2**24, (512, 4096)
#: Tracks are cut on a dense affinity between this many of them at most.
DENSE_TRACKS = 3000
#: An index opens all of a dictionary with no more atoms than this.
_OPEN_ATOMS = 4096
_PIECE_VALUES = 2**23
#: The work of a usual task, and the least work that is worth sharing between cores.
_TASK_OPERATIONS, _SHARED_OPERATIONS = 3e11, 3e9
#: A job with fewer blocks than this gets smaller ones, so that cores do not idle through the last few.
_BALANCED_BLOCKS = 32


@dataclass(frozen=True)
class Grid:
    samples: int
    block_rows: int
    #: The number of exemplars, or None for the full dictionary.
    exemplars: int | None
    #: How many rows, spread over the input, are kept for the pilot, the exemplars and the report.
    pool: int
    pilot: int
    #: Atoms in one file of the dictionary.
    piece_rows: int
    #: Whether an index finds each sample's atoms in the full dictionary.
    indexed: bool = False

    @classmethod
    def of(cls, n: int, layout: Layout, method: Method, chunk_rows: int, atoms: int | None = None) -> "Grid":
        """``atoms`` is the size of another run's dictionary, if that is what the samples are solved on."""
        features = layout.size
        usual = int(np.clip(_EXEMPLAR_VALUES // features, *_EXEMPLARS))
        size = method.dictionary.size
        exemplars = size if isinstance(size, int) else None
        if size == "auto" and layout.kind == "tracks":
            exemplars = DENSE_TRACKS
        elif size == "auto" and (n > _FULL_SAMPLES or n * n * features > _FULL_PRODUCT):
            exemplars = usual
        if exemplars and exemplars >= n:
            exemplars = None
        indexed = size == "indexed" and (atoms or n) > _OPEN_ATOMS

        piece_rows = max(16, _PIECE_VALUES // features)
        operations = 6 * (usual if indexed else atoms or exemplars or n) * features + 8000 * features + 4e6
        usual_rows = _TASK_OPERATIONS / operations
        rows = max(np.clip(n / _BALANCED_BLOCKS, usual_rows / 4, usual_rows), min(512, piece_rows))
        if method.penalty.name == "trace_lasso":
            rows = min(rows, 128)
        # Even a small job gets a few blocks, so that several cores share it.
        blocks = max(math.ceil(n / rows), min(4, 2 * int(n * operations / _SHARED_OPERATIONS), n // 64), 1)
        block_rows = math.ceil(n / (blocks + blocks % 2 * (blocks > 1)))
        if chunk_rows <= block_rows / 2 or (blocks > 16 and chunk_rows <= 2 * block_rows):
            block_rows = math.ceil(block_rows / chunk_rows) * chunk_rows
        pilot = min(n, int(np.clip(_PIECE_VALUES // features, 64, 1000)))
        pool = 4 * exemplars if exemplars else max(pilot, min(4 * usual, 4 * _PIECE_VALUES // features))
        return cls(n, block_rows, exemplars, min(n, pool), pilot, piece_rows, indexed)

    @property
    def dictionary(self) -> int | str:
        """As ``--dictionary`` would pin it."""
        return self.exemplars or ("indexed" if self.indexed else "full")

    @property
    def blocks(self) -> int:
        return math.ceil(self.samples / self.block_rows)

    @property
    def atoms(self) -> int:
        """The dictionary's size before copies and empty samples are left out."""
        return self.exemplars or self.samples

    @property
    def pieces(self) -> int:
        return math.ceil(self.atoms / self.piece_rows)

    def may_index(self, method: Method) -> bool:
        """Whether exemplars were chosen for the user, so that an index takes over if they fall short."""
        chosen = method.dictionary.size == "auto" and bool(self.exemplars)
        return chosen and self.samples > _OPEN_ATOMS and not method.affine

    def rows(self, block: int) -> range:
        return range(block * self.block_rows, min((block + 1) * self.block_rows, self.samples))

    def pool_rows(self, seed: int) -> np.ndarray:
        """One random row from each of ``pool`` equal stretches, so that sorted input is covered too."""
        return _pool_rows(self.samples, self.pool, seed)


@lru_cache(maxsize=4)
def _pool_rows(samples: int, pool: int, seed: int) -> np.ndarray:
    """Every block of the survey asks for them."""
    edges = np.arange(pool + 1) * samples // pool
    rows = np.random.default_rng([seed, 0]).integers(edges[:-1], edges[1:])
    rows.flags.writeable = False
    return rows
