"""A run's working files. Each is written whole by one task, and checked when it is read."""

import io
import json
import os
import shutil
import threading
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mwee_dask.errors import JobError
from mwee_dask.storage.stores import filesystem, is_local

Record = dict[str, np.ndarray]
#: The end of a record: the length of its zip comment, and the comment.
_SEAL_BYTES = 10
#: NumPy parses headers with ``ast``, which Python 3.11 cannot run in two threads at once.
_PARSING = threading.Lock()


class DamagedRunError(JobError):
    """A file of the run is missing or fails its checksum."""


@dataclass(frozen=True)
class Folder:
    """Files under an absolute path or URL."""

    location: str

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    def write(self, name: str, content: bytes | memoryview) -> None:
        """Readers see the old file or the new one, never a part."""
        fs, path = filesystem(f"{self.location}/{name}")
        if not is_local(self.location):
            fs.pipe_file(path, bytes(content))
            return
        partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, name: str) -> bytes:
        fs, path = filesystem(f"{self.location}/{name}")
        return fs.cat_file(path)

    def read_range(self, name: str, start: int, stop: int) -> bytes | memoryview:
        fs, path = filesystem(f"{self.location}/{name}")
        return fs.cat_file(path, start=start, end=stop)

    def exists(self, name: str = "") -> bool:
        fs, path = filesystem(f"{self.location}/{name}")
        return fs.exists(path)

    def make_private(self) -> None:
        """Create a local folder that only its owner can enter."""
        if is_local(self.location):
            Path(self.location).mkdir(0o700, parents=True)

    def is_file(self) -> bool:
        fs, path = filesystem(self.location)
        return fs.isfile(path)

    def names(self) -> list[str]:
        """What is directly inside, without files that are still being written."""
        fs, path = filesystem(self.location)
        try:
            found = [name.rstrip("/") for name in fs.ls(path, detail=False)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(
            name.rpartition("/")[2] for name in found if name != path and not name.endswith(".partial")
        )

    def remove(self, name: str = "") -> None:
        fs, path = filesystem(f"{self.location}/{name}")
        with suppress(FileNotFoundError):
            if is_local(self.location):  # fsspec would take brackets in a local path for a pattern.
                (shutil.rmtree if Path(path).is_dir() else os.unlink)(path)
            else:
                fs.rm(path, recursive=True)

    def remove_partial_files(self, *, nested: bool) -> None:
        """What a killed `write` left behind."""
        if is_local(self.location):
            for path in Path(self.location).glob(f"{'**/' * nested}*.{'[0-9a-f]' * 32}.partial"):
                path.unlink(missing_ok=True)

    def put(self, name: str, **arrays: Any) -> None:
        """Store arrays as an ``.npz`` file, whose zip comment is the CRC-32 of all before it."""
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        # The buffer cannot grow once it has been viewed, so the seal's room is made first.
        buffer.seek(-2, io.SEEK_END)
        buffer.write(bytes(_SEAL_BYTES))
        content = buffer.getbuffer()
        content[-_SEAL_BYTES:] = _seal(content[:-_SEAL_BYTES])
        self.write(f"{name}.npz", content)

    def get(self, name: str, *members: str) -> Record:
        """The arrays of `put`, or only some of them."""
        try:
            content = self.read(f"{name}.npz")
        except (FileNotFoundError, NotADirectoryError) as error:
            raise self.damaged(f"{name}.npz") from error
        # Zip's own checksums cover neither its directory nor a member that is read only in part.
        if content[-_SEAL_BYTES:] != _seal(memoryview(content)[:-_SEAL_BYTES]):
            raise self.damaged(f"{name}.npz")
        with _PARSING, np.load(io.BytesIO(content)) as stored:
            return {member: stored[member] for member in members or stored.files}

    def find(self, name: str) -> Record | None:
        """Like `get`, but None where the work has to be done again."""
        try:
            return self.get(name)
        except DamagedRunError:
            return None

    def damaged(self, name: str) -> DamagedRunError:
        return DamagedRunError(
            f"{self.location}/{name} is missing or damaged; submit the job again to repair it"
        )


def _seal(content: memoryview) -> bytes:
    return b"\x08\x00%08x" % zlib.crc32(content)


def as_json(value: Any) -> np.ndarray:
    """Plain values as a member of a record."""
    return np.frombuffer(json.dumps(value, sort_keys=True).encode(), np.uint8)


def from_json(member: np.ndarray) -> Any:
    return json.loads(member.tobytes())
