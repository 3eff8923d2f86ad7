"""What tables offer to the reader. Only files need Arrow, so it is not imported here."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

#: The columns' roles are judged from this many rows.
HEAD_ROWS = 1000


class Columns(ABC):
    """Columns go by their positions. Their ``kinds`` are "number", "list", "text" and "empty"."""

    #: Positions as text, in a file with no header.
    names: list[str]
    kinds: list[str]
    has_header = True
    #: The first column holds text that is different in each of the first rows.
    starts_with_keys = False

    def __init__(self) -> None:
        #: Columns that are marked as a data frame's index, or come from the names of a partition's folders.
        self.index_columns: list[int] = []
        self.key_columns: list[int] = []
        #: Columns whose lists are written as text.
        self.printed_columns: set[int] = set()
        #: Other columns that may well hold something else than the samples: structs of numbers, and bytes.
        self.doubtful_columns: set[int] = set()

    @abstractmethod
    def head(self, column: int) -> np.ndarray:
        """The first values of a column of numbers."""

    @abstractmethod
    def shape_of(self, column: int) -> tuple[int, ...] | None:
        """That of the first vector in a column of lists; None if all are empty."""


class TableFile(Columns):
    #: A data frame's index, where the file keeps only its start, stop and step.
    index_range: range | None = None

    def __init__(self, location: str) -> None:
        super().__init__()
        self.location = location
        self.notes: list[str] = []

    @abstractmethod
    def row_type(self, columns: Sequence[int]) -> np.dtype:
        """A type that holds the numbers of these columns."""

    @abstractmethod
    def scan(self, columns: Sequence[int]) -> tuple[int, list["pa.ChunkedArray"]]:
        """The number of rows, and these columns whole."""

    @abstractmethod
    def values(self, column: int) -> Iterator["pa.Array"]:
        """One column of a scanned file, in pieces."""

    @abstractmethod
    def blocks(self, columns: Sequence[int], widths: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
        """These columns, of so many numbers each, as blocks of rows with NaN for missing values."""
