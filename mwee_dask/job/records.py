"""What stages leave in a job's working files for later ones. Field names are the stored names."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from mwee_dask.storage.records import DamagedRunError, Folder


@dataclass(frozen=True)
class Stored:
    """Arrays and plain scalars, kept as one file."""

    def put(self, folder: Folder, name: str) -> None:
        folder.put(name, **vars(self))

    @classmethod
    def get(cls, folder: Folder, name: str) -> Self:
        stored = folder.get(name)
        return cls(*(stored[f.name] if f.type is np.ndarray else stored[f.name].item() for f in fields(cls)))

    @classmethod
    def find(cls, folder: Folder, name: str) -> Self | None:
        """None where the work has to be done again."""
        try:
            return cls.get(folder, name)
        except DamagedRunError:
            return None

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Records of arrays, end to end."""
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class SurveyedBlock(Stored):
    """``survey/BLOCK``"""

    #: The CRC-32 of the block's values, and the number of missing ones.
    digest: int
    missing: int
    #: The block's share of the pool: row numbers, and the samples as they were read.
    rows: np.ndarray
    samples: np.ndarray


@dataclass(frozen=True)
class PilotSamples(Stored):
    """``pilot``, while trials run."""

    samples: np.ndarray
    impute: bool
    #: The shape of the images that flat samples were found to be; empty if none.
    image: np.ndarray


@dataclass(frozen=True)
class PoolPart(Stored):
    """``pool/PART``: candidates for exemplars."""

    rows: np.ndarray
    sketches: np.ndarray
    signatures: np.ndarray


@dataclass(frozen=True)
class Exemplars(Stored):
    """``exemplars``"""

    rows: np.ndarray


@dataclass(frozen=True)
class PieceIndex(Stored):
    """``atoms/PIECE``: the method that prepared one file of atoms, and a value for each atom."""

    method: np.ndarray
    rows: np.ndarray
    usable: np.ndarray
    signatures: np.ndarray
    sums: np.ndarray


@dataclass(frozen=True)
class DictionaryIndex(Stored):
    """``dictionary``: for each atom its file, its place there, its input row, signature and checksum."""

    pieces: np.ndarray
    places: np.ndarray
    rows: np.ndarray
    signatures: np.ndarray
    sums: np.ndarray


@dataclass(frozen=True)
class Centres(Stored):
    """``index/centres``, while the cells are fitted: the keys' axes, and a key for each cell."""

    basis: np.ndarray
    centres: np.ndarray


@dataclass(frozen=True)
class Cells(Stored):
    """``index/cells``: the digest of the dictionary, its `Centres`, and its atoms by cell."""

    dictionary: str
    basis: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray
    atoms: np.ndarray


@dataclass(frozen=True)
class Closeness(Stored):
    """``index/closeness``: the index beside the full dictionary, on some samples."""

    samples: int
    #: The share of the full dictionary's coefficients, by size, on atoms that the index opened.
    opened: float
    #: The mean share of a sample's energy that is explained with the index, and with all atoms.
    explained: float
    explained_by_all: float


@dataclass(frozen=True)
class Strays(Stored):
    """``index/strays/BLOCK``: the block's samples that the exemplars explain worst."""

    sketches: np.ndarray
    explained: np.ndarray

    def worst(self, count: int) -> "Strays":
        kept = np.argsort(self.explained, kind="stable")[:count]
        return Strays(self.sketches[kept], self.explained[kept])


@dataclass(frozen=True)
class SolvedBlock(Stored):
    """``solve/BLOCK``: the token of the model that solved it, a CSR matrix, and the arrays of `Solved`."""

    model: str
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    usable: np.ndarray
    own: np.ndarray
    converged: np.ndarray
    explained: np.ndarray
    width: np.ndarray
