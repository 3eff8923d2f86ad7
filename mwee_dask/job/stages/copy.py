"""Copy an input that tasks cannot read by rows where it is."""

import zlib

import numpy as np

from mwee_dask.job.progress import Progress
from mwee_dask.storage.records import Folder
from mwee_dask.storage.source import Input, Samples
from mwee_dask.storage.stores import open_store


class _Copy(Samples):
    """A copy that, once it is found damaged, is made anew by the next submit."""

    def __init__(self, samples: Samples, folder: Folder) -> None:
        self._samples, self._folder = samples, folder
        self.chunk_rows, self.decode_bytes = samples.chunk_rows, samples.decode_bytes

    def read(self, start: int, stop: int) -> np.ndarray:
        try:
            return self._samples.read(start, stop)
        except (ValueError, RuntimeError, FileNotFoundError) as error:
            self._folder.remove("finished")
            raise self._folder.damaged("rows") from error


def copy_of(data: Input, stamp: str, folder: Folder, progress: Progress) -> Samples:
    """The copy in ``folder``, made first unless a whole one with this stamp is there."""
    rows = folder / "rows"

    def mark() -> bytes:
        metadata = [rows.read(f"{name}/zarr.json") for name in rows.names() if name != "zarr.json"]
        return f"{stamp} {zlib.crc32(b''.join(metadata))}".encode()

    try:
        whole = folder.read("finished") == mark()
    except FileNotFoundError:
        whole = False
    if not whole:
        with progress.stage("copy", data.n_samples) as advance:
            folder.remove("finished")
            folder.remove()
            data.copy_to(open_store(rows.location, read_only=False), advance)
            folder.write("finished", mark())
    return _Copy(data.open_copy(open_store(rows.location, read_only=True)), folder)
