"""What text and Parquet files offer to the table reader."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from mwee_dask.storage.readers.files import File

#: The columns' roles are judged from this many rows.
HEAD_ROWS = 1000


class TableFile(ABC):
    """Columns go by their positions. Their ``kinds`` are "number", "list", "text" and "empty"."""

    #: Positions as text, in a file with no header.
    names: list[str]
    kinds: list[str]
    has_header = True
    #: Columns that the file itself marks as a data frame's index.
    index_columns: Sequence[int] = ()

    def __init__(self, file: File) -> None:
        self.location = file.location
        self.notes: list[str] = []

    @abstractmethod
    def head(self, column: int) -> np.ndarray:
        """The first values of a column of numbers."""

    @abstractmethod
    def row_type(self, columns: Sequence[int]) -> tuple[int, np.dtype]:
        """How many numbers these columns give a row, and a type that holds them."""

    @abstractmethod
    def scan(self, columns: Sequence[int]) -> tuple[int, list[pa.ChunkedArray]]:
        """The number of rows, and these columns whole."""

    @abstractmethod
    def blocks(self, columns: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
        """These columns as consecutive blocks of rows, with NaN for missing values."""
