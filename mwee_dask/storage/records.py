"""A run's working files. Each is written whole by one task, and checked when it is read."""

import io
import json
import os
import re
import shutil
import threading
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mwee_dask.errors import JobError
from mwee_dask.storage.stores import delete, filesystem, is_local

Record = dict[str, np.ndarray]
#: How the name of a file ends while it is being written, by us or by zarr.
PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial\Z")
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
        with _aside(path, content) as partial:
            partial.replace(path)

    def create(self, name: str, content: bytes) -> None:
        """Like `write`, but raises `FileExistsError` for all except the first of those who try."""
        fs, path = filesystem(f"{self.location}/{name}")
        if not is_local(self.location):
            fs.pipe_file(path, content, mode="create")
            return
        with _aside(path, content) as partial:  # fsspec would look first and write afterwards.
            try:
                os.link(partial, path)
            except OSError:  # It exists, or this file system has no hard links.
                Path(path).touch(exist_ok=False)
                partial.replace(path)

    def read(self, name: str) -> bytes:
        fs, path = filesystem(f"{self.location}/{name}")
        return fs.cat_file(path)

    def read_range(self, name: str, start: int, stop: int) -> bytes | memoryview:
        fs, path = filesystem(f"{self.location}/{name}")
        return fs.cat_file(path, start=start, end=stop)

    def exists(self, name: str = "") -> bool:
        fs, path = filesystem(f"{self.location}/{name}")
        return fs.exists(path)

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
        return sorted(name.rpartition("/")[2] for name in found if name != path and not PARTIAL.search(name))

    def all_files(self) -> list[str]:
        """What follows ``location`` for each file below it, such as "/a/b". A file itself gives [""]."""
        fs, path = filesystem(self.location)
        if not is_local(self.location):
            return sorted(file[len(path) :] for file in fs.find(path))
        if Path(path).is_file():
            return [""]
        return sorted(f"{home}/{name}"[len(path) :] for home, _, names in os.walk(path) for name in names)

    def move_files(self, target: "Folder") -> None:
        """Add `all_files` to ``target``, with zarr's metadata last. Remote ones are only copied."""
        (fs, old), new = filesystem(self.location), filesystem(target.location)[1]
        for name in sorted(self.all_files(), key=lambda name: name.endswith("zarr.json")):
            if is_local(self.location):
                Path(new + name).parent.mkdir(parents=True, exist_ok=True)
                Path(old + name).replace(new + name)
            else:
                fs.cp_file(old + name, new + name)

    def remove_files(self, files: Sequence[str]) -> None:
        """Remove some of `all_files`, and the folders that are then empty."""
        delete(self.location, files)
        if is_local(self.location):
            for home, _, _ in os.walk(self.location, topdown=False):
                with suppress(OSError):
                    Path(home).rmdir()

    def remove(self, name: str = "") -> None:
        """Remove a file, or a folder with all that it holds."""
        place = self / name if name else self
        if not is_local(self.location):
            place.remove_files(place.all_files())
            return
        path = Path(place.location)
        with suppress(FileNotFoundError):
            (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)

    def remove_partial_files(self, *, nested: bool) -> None:
        """What a killed `write` left behind."""
        if is_local(self.location):
            for path in Path(self.location).glob(f"{'**/' * nested}*.partial"):
                if PARTIAL.search(path.name):
                    path.unlink(missing_ok=True)

    def put(self, name: str, **arrays: Any) -> None:
        """Store arrays as an ``.npz`` file, whose zip comment is the CRC-32 of all before it."""
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.comment = bytes(8)
        seal = _seal(buffer.getvalue())
        buffer.seek(-len(seal), io.SEEK_END)
        buffer.write(seal)
        self.write(f"{name}.npz", buffer.getvalue())

    def get(self, name: str, *members: str) -> Record:
        """The arrays of `put`, or only some of them."""
        try:
            content = self.read(f"{name}.npz")
        except (FileNotFoundError, NotADirectoryError) as error:
            raise self.damaged(f"{name}.npz") from error
        # Zip's own checksums cover neither its directory nor a member that is read only in part.
        if content[-_SEAL_BYTES:] != _seal(content):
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


@contextmanager
def _aside(path: str, content: bytes | memoryview) -> Iterator[Path]:
    """A file beside ``path`` with this content, which is gone afterwards."""
    partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _seal(record: bytes) -> bytes:
    """How a sound record ends."""
    return b"\x08\x00%08x" % zlib.crc32(memoryview(record)[:-_SEAL_BYTES])


def as_json(value: Any) -> np.ndarray:
    """Plain values as a member of a record."""
    return np.frombuffer(json.dumps(value, sort_keys=True).encode(), np.uint8)


def from_json(member: np.ndarray) -> Any:
    return json.loads(member.tobytes())
