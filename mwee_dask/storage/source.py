"""What every reader hands to the job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from zarr.abc.store import Store

from mwee_dask.layout import Layout


class Samples(ABC):
    """Rows that any worker can read by range.

    Unless it is ``in_memory``, an instance pickles to a few hundred bytes: an absolute location,
    with no data and no secret.
    """

    #: Reads that start and stop on multiples of this many rows waste nothing.
    chunk_rows: int = 1
    #: Memory that one read takes besides its result, whatever the number of rows.
    decode_bytes: int = 0
    #: The rows live in this process, so other processes need a copy of them.
    in_memory: bool = False

    @abstractmethod
    def read(self, start: int, stop: int) -> np.ndarray:
        """Rows ``[stop - start, N]`` in their stored type, or as floats with NaN for missing entries.

        The result may be a view of the user's array: never write to it.
        """


@dataclass(frozen=True)
class Truth:
    """Known labels: ``codes`` index ``names``, and are -1 where the label is to be ignored."""

    codes: np.ndarray
    names: list[str]


class Input(ABC):
    """An input whose reading is settled. Opening one checks it and writes nothing."""

    n_samples: int
    layout: Layout
    #: The type that `Samples.read` returns.
    dtype: np.dtype
    #: For example "7,138 samples (y, x) of 204 features (band), signal".
    description: str
    #: What else the user must be told, such as files or columns that were left out.
    notes: list[str]
    #: Each feature's name, where the input has them: columns, genes or bands.
    feature_names: list[str] | None
    #: `turn_upright` took the samples for flattened images.
    unflattened: bool = False
    #: The input itself, where tasks read it efficiently; None if it has to be copied first.
    direct: Samples | None

    @abstractmethod
    def copy_to(self, store: Store, advance: Callable[[int], None]) -> Samples:
        """Stream the rows into ``store``, in their own type. ``advance`` gets each count of rows written."""

    @abstractmethod
    def open_copy(self, store: Store) -> Samples:
        """What `copy_to` returned, for a copy that it finished earlier."""

    @abstractmethod
    def stamp(self) -> str:
        """A cheap digest (names, sizes, modification times) that changes whenever the data may have."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What the run keeps about the input, as JSON: its location, files and ``feature_names``.

        Bands add ``wavelengths`` and ``wavelength_units``, and a ``grid`` its ``crs`` and ``transform``.
        """

    @abstractmethod
    def ids(self, rows: int) -> Iterator[np.ndarray]:
        """Each sample's id (integers or strings), ``rows`` at a time; row numbers if it has none."""

    @abstractmethod
    def truth(self) -> Truth | None:
        """The labels that ``--truth`` names."""

    @abstractmethod
    def known(self) -> Truth | None:
        """The labels that ``--known`` names."""

    @abstractmethod
    def texts(self, rows: int) -> Iterator[np.ndarray] | None:
        """The strings that ``--text`` names, ``rows`` at a time."""

    @abstractmethod
    def align(self, names: list[str] | None, owner: str) -> None:
        """From now on give just ``owner``'s features, in the order of their ``names``, if both have names."""

    @abstractmethod
    def turn_upright(self, shape_of: Callable[[np.ndarray], tuple[int, ...] | None]) -> None:
        """From now on give upright images, if the samples are flat and would have been flattened by columns.

        ``shape_of`` gets some rows. It returns the shape that they have in C order, or None.
        """
