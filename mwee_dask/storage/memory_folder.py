"""Working files that never leave this process, and so need no file format and no checksums."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mwee_dask.storage.records import Folder, Record


@dataclass(frozen=True)
class MemoryFolder(Folder):
    """Subfolders share ``files``, which nothing else holds: it is freed with them, and pickles with them."""

    location: str = "memory://work"
    files: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __truediv__(self, name: str) -> "MemoryFolder":
        return MemoryFolder(f"{self.location}/{name}", self.files)

    def write(self, name: str, content: bytes | memoryview) -> None:
        self.files[f"{self.location}/{name}"] = bytes(content)

    def read(self, name: str) -> bytes:
        try:
            return self.files[f"{self.location}/{name}"]
        except KeyError:
            raise FileNotFoundError(name) from None

    def read_range(self, name: str, start: int, stop: int) -> memoryview:
        return memoryview(self.read(name))[start:stop]

    def put(self, name: str, **arrays: Any) -> None:
        self.files[f"{self.location}/{name}.npz"] = {key: np.array(value) for key, value in arrays.items()}

    def get(self, name: str, *members: str) -> Record:
        if (record := self.files.get(f"{self.location}/{name}.npz")) is None:
            raise self.damaged(f"{name}.npz")
        return {member: record[member].copy("K") for member in members or record}

    def exists(self, name: str = "") -> bool:
        return bool(self._under(name))

    def names(self) -> list[str]:
        return sorted({path.removeprefix(f"{self.location}/").partition("/")[0] for path in self._under("")})

    def remove(self, name: str = "") -> None:
        for path in self._under(name):
            self.files.pop(path, None)

    def _under(self, name: str) -> list[str]:
        start = f"{self.location}/{name}".rstrip("/") + "/"
        return [path for path in list(self.files) if f"{path}/".startswith(start)]
