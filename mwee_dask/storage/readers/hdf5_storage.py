"""Where an HDF5 dataset's entries lie. HDF5 itself reads absent ones as the fill value, with no error."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import File, blaming, count, file_at, open_file, require
from mwee_dask.storage.stores import is_local

#: Filters with higher numbers than this come from plug-ins.
_BUILT_IN = 255
NOT_LOCAL = "it reaches into other files, which can only be followed on a local disk"


@contextmanager
def opened(location: str, extra: str = "hdf5") -> Iterator[Any]:
    h5py = require("h5py", extra)
    with ExitStack() as stack:
        source = location if is_local(location) else stack.enter_context(open_file(location))
        yield stack.enter_context(h5py.File(source, "r"))


@dataclass
class Storage:
    #: The other files that hold its entries.
    files: list[File] = field(default_factory=list)
    #: What was never written, in words.
    gaps: list[str] = field(default_factory=list)
    #: Its compression is not built into h5py.
    needs_plugins: bool = False
    #: The folder from which the names of its external raw files count.
    folder: str | None = None

    def add(self, dataset: Any, location: str, above: tuple[Any, ...] = ()) -> None:
        import h5py

        plist = dataset.id.get_create_plist()
        filters = {plist.get_filter(index)[0] for index in range(plist.get_nfilters())}
        self.needs_plugins |= any(code > _BUILT_IN for code in filters - {h5py.h5z.FILTER_LZF})
        if (dataset.is_virtual or dataset.external) and not is_local(location):
            raise InputError(NOT_LOCAL)
        if dataset in above:
            raise InputError("it is a virtual dataset that is its own source")
        if dataset.is_virtual:
            self._add_virtual(dataset, above)
        elif dataset.external:
            self._add_external(dataset)
        elif dataset.chunks:
            grid = (-(-length // chunk) for length, chunk in zip(dataset.shape, dataset.chunks, strict=True))
            if (absent := math.prod(grid) - dataset.id.get_num_chunks()) > 0:
                self.gaps.append(f"{count(absent, 'chunk')} of {dataset.name}")
        elif dataset.size and not dataset.id.get_storage_size():
            self.gaps.append(f"all of {dataset.name}")

    def _reach(self, name: str, dataset: Any) -> File:
        """The file, looked for where HDF5 looks."""
        folder = Path(dataset.file.filename).parent
        for path in (folder / name, folder / Path(name).name, Path(name).absolute()):
            if file := file_at(str(path)):
                self.files.append(file)
                return file
        raise InputError(f"{dataset.name} has entries in {name}, which is missing")

    def _add_virtual(self, dataset: Any, above: tuple[Any, ...]) -> None:
        mapped = 0
        for target, name, path, _ in dataset.virtual_sources():
            location = dataset.file.filename if name == "." else self._reach(name, dataset).location
            with blaming(location, "an HDF5 file"), opened(location) as file:
                if (source := file.get(path)) is None:
                    raise InputError(f"{dataset.name} has entries in {path} of {location}, which is missing")
                entries = _entries(target, source.size)
                if source.size < entries:
                    raise InputError(f"{dataset.name} has more entries in {location} than that file holds")
                self.add(source, location, (*above, dataset))
            mapped += entries
        if mapped < dataset.size:
            self.gaps.append(f"{dataset.size - mapped:,} entries of {dataset.name}")

    def _add_external(self, dataset: Any) -> None:
        left = dataset.nbytes
        for name, offset, size in dataset.external:
            file, needed = self._reach(name, dataset), min(size, left)
            if file.size < offset + needed:
                raise InputError(f"{dataset.name} has entries in {file.location}, which is truncated")
            if not Path(name).is_absolute():
                self.folder = file.location.removesuffix(str(Path(name)))
            elif file.location != name:
                raise InputError(f"{dataset.name} has entries in {name}, which is missing")
            left -= needed


def _entries(selection: Any, unlimited: int) -> int:
    import h5py

    regular = selection.get_select_type() == h5py.h5s.SEL_HYPERSLABS and selection.is_regular_hyperslab()
    if regular and any(h5py.h5s.UNLIMITED in part for part in selection.get_regular_hyperslab()):
        return unlimited
    return selection.get_select_npoints()
