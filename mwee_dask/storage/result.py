"""The result that users read: write it aside, put it in place, and load it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from mwee_dask.errors import InputError
from mwee_dask.levels import Tree
from mwee_dask.storage.own_files import MEMBERS
from mwee_dask.storage.records import Folder
from mwee_dask.storage.run_folder import ATTRIBUTE_FILES, RunFolder
from mwee_dask.storage.stores import create_array, open_array, open_store

if TYPE_CHECKING:
    import scipy.sparse as sp

#: Values in one chunk of a result's array.
CHUNK, TEXT_CHUNK = 2**20, 2**14


class Staging:
    """A result that is being written. Tasks may fill whole chunks of its arrays."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def array(self, name: str) -> zarr.Array:
        return open_array(open_store(self.folder.location, read_only=False), name)

    def create(
        self, name: str, shape: tuple[int, ...], dtype: Any, rows: int = CHUNK, **attributes: Any
    ) -> zarr.Array:
        store = open_store(self.folder.location, read_only=False)
        chunks = (min(rows, shape[0]), *shape[1:])
        # Plain zarr reads a lost chunk as the fill value, which must not pass for a cluster.
        fill = -1 if name == "labels" else None
        return create_array(store, name, shape, dtype, chunks, attributes=attributes, fill=fill)

    def write(self, name: str, values: np.ndarray, **attributes: Any) -> None:
        self.create(name, values.shape, values.dtype, **attributes)[:] = values

    def write_chunks(self, name: str, count: int, chunks: Iterable[np.ndarray], rows: int) -> None:
        """Integers or strings, given ``rows`` at a time."""
        array = None
        for number, values in enumerate(chunks):
            if array is None:
                array = self.create(name, (count,), values.dtype if values.dtype.kind in "iu" else str, rows)
            array[number * rows : (number + 1) * rows] = values

    def create_coefficients(self, shape: tuple[int, int], indptr: np.ndarray) -> None:
        """A CSR matrix as AnnData stores one, still without its ``data`` and ``indices``."""
        attributes = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(shape)}
        store = open_store(self.folder.location, read_only=False)
        zarr.create_group(store, path="coefficients", attributes=attributes)
        self.write("coefficients/indptr", indptr)
        self.create("coefficients/data", (int(indptr[-1]),), np.float32)
        self.create("coefficients/indices", (int(indptr[-1]),), np.int32 if shape[1] < 2**31 else np.int64)

    def publish(self, run: RunFolder, attributes: dict[str, Any]) -> None:
        """Replace the run's result. Wherever this is interrupted, old and new never pass for one result."""
        written = self.folder.names()
        attributes = attributes | {"members": [member for member in MEMBERS if member in written]}
        # Everything is written first, so that a full disk stops it before the old result is touched.
        RunFolder(self.folder.location).write_attributes(attributes, run.added_attributes())
        old, new = _members(run.attributes()), _members(attributes)
        for member in set(new) - set(old):
            if run.root.exists(f"{member}/zarr.json"):
                raise InputError(
                    f"{run.location}/{member} was not written by mwee-dask; move it, and submit again"
                )
        if old:
            run.root.remove("labels/zarr.json")
        for member in old:
            run.root.remove(member)
        for name in (*ATTRIBUTE_FILES, *new):
            self._move(name, run.root)
        self.folder.remove()

    def _move(self, name: str, target: Folder) -> None:
        (self.folder / name).move_files(target / name)


def _members(attributes: dict[str, Any]) -> list[str]:
    """The members that a run with these attributes has from us."""
    if "job" not in attributes:
        return []
    if "members" in attributes:
        return attributes["members"]
    # Release 0.1 did not list them.
    optional = {"truth": attributes["truth_names"], "noise_map": attributes["settings"]["noise_maps"]}
    always = ["ids", "confidence", "outlier_score", "coefficients"]
    return [*always, *(member for member, present in optional.items() if present), "labels"]


class Run:
    """A finished run. Arrays are read when first used; ``attrs`` holds its settings and summary."""

    def __init__(self, location: str) -> None:
        folder = RunFolder(location)
        self.location, self.attrs = folder.location, folder.attributes()
        if not folder.has_labels:
            raise InputError(f"{self.location} has not finished; see mwee-dask status")
        self._folder, self._store = folder, open_store(self.location, read_only=True)

    def __repr__(self) -> str:
        return (
            f"<Run {self.location}: {self.attrs['input']['n_samples']:,} samples, {self.n_clusters} clusters>"
        )

    def has(self, member: str) -> bool:
        return member in _members(self.attrs)

    def read(self, member: str, rows: slice = slice(None)) -> np.ndarray:
        """Some rows of a member, such as ``"labels"`` or ``"coefficients/data"``."""
        array = self._open(member)
        with self._blaming(member):
            return np.asarray(array[rows])

    def _open(self, member: str) -> zarr.Array:
        n = self.attrs["input"]["n_samples"]
        length = n + 1 if member == "coefficients/indptr" else n
        if member in ("coefficients/data", "coefficients/indices"):
            length = self.attrs["convergence"]["coefficients"]
        with self._blaming(member):
            array = open_array(self._store, member)
            if member != "tree" and array.shape[0] != length:  # Metadata has no checksum.
                raise ValueError(f"it has {array.shape[0]:,} rows, not {length:,}")
            return array

    @contextmanager
    def _blaming(self, member: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, RuntimeError, FileNotFoundError) as error:
            raise self._folder.root.damaged(member) from error

    @property
    def n_clusters(self) -> int:
        return self.attrs["n_clusters"]

    @property
    def cluster_numbers(self) -> list[int]:
        """The labels in use, ascending. After ``--match`` they may have gaps."""
        return self.attrs.get("cluster_numbers") or list(range(self.n_clusters))

    @property
    def levels(self) -> list[int]:
        """The numbers of clusters that the data supports, best first. Empty where none were sought."""
        return self.attrs.get("levels") or []

    def labels_at(self, clusters: int, rows: slice = slice(None)) -> np.ndarray:
        """Labels for this many clusters. The levels nest, and the run's own number gives its ``labels``."""
        if clusters == self.n_clusters:
            return self.read("labels", rows)
        if not self.has("tree"):
            raise InputError(f"{self.location} has no levels: release 0.1 clustered it; submit its job again")
        return self._tree.labels_at(clusters, self.read("leaves", rows))

    @cached_property
    def _tree(self) -> Tree:
        return Tree(*self.read("tree").T)

    @cached_property
    def text(self) -> np.ndarray | None:
        return self.read("text") if self.has("text") else None

    @cached_property
    def labels(self) -> np.ndarray:
        return self.read("labels")

    @cached_property
    def ids(self) -> np.ndarray:
        return self.read("ids")

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.read("confidence")

    @cached_property
    def outlier_score(self) -> np.ndarray:
        return self.read("outlier_score")

    @cached_property
    def resemblance(self) -> np.ndarray | None:
        """After ``predict``: higher for samples that fit a cluster."""
        return self.read("resemblance") if self.has("resemblance") else None

    @cached_property
    def truth(self) -> np.ndarray | None:
        """Numbers of the known classes in ``attrs["truth_names"]``; -1 where ignored."""
        return self.read("truth") if self.attrs["truth_names"] else None

    @cached_property
    def noise_map(self) -> zarr.Array | None:
        """uint8 ``[n, N]``, not read until it is sliced: 0 for a trusted entry, 255 for one set aside."""
        return self._open("noise_map") if self.attrs["settings"]["noise_maps"] else None

    @cached_property
    def coefficients(self) -> "sp.csr_array":
        """Row i expresses sample i. Columns are row numbers of the input that the dictionary came from."""
        import scipy.sparse as sp

        shape = self.attrs["input"]["n_samples"], self.attrs["model"]["samples"]
        parts = (self.read(f"coefficients/{part}") for part in ("data", "indices", "indptr"))
        return sp.csr_array(tuple(parts), shape=shape)  # type: ignore[arg-type]


def load(location: Any) -> Run:
    """Open a finished run by path or URL."""
    return Run(str(location))
