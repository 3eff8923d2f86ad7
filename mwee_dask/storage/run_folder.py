"""A run's folder: a zarr group whose attributes say which jobs it holds and how far they are."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.lock import holder
from mwee_dask.storage.records import Folder, from_json
from mwee_dask.storage.stores import absolute, is_local

FORMAT_VERSION = 1
#: The files that hold the attributes: for zarr, and again with a checksum.
ATTRIBUTE_FILES = ("zarr.json", "work/attributes.npz")
_CREATOR = "mwee-dask"
#: ``work`` is declared an empty array, so that zarr does not look inside it when it lists the run.
_OPAQUE = {
    "zarr_format": 3,
    "node_type": "array",
    "shape": [0],
    "data_type": "uint8",
    "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1]}},
    "chunk_key_encoding": {"name": "default"},
    "fill_value": 0,
    "codecs": [{"name": "bytes"}],
}


class RunFolder:
    def __init__(self, location: str) -> None:
        self.root = Folder(absolute(location))
        self.location = self.root.location
        self.work = self.root / "work"

    def attributes(self) -> dict[str, Any]:
        """Raises `InputError` unless this is a run that this release can read."""
        copy = self.work.find("attributes")
        attributes = from_json(copy["attributes"]) if copy else self._group_attributes()
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.location} has format {attributes['format_version']}; upgrade mwee-dask to open it"
            )
        return attributes

    def _group_attributes(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
            attributes = json.loads(self.root.read("zarr.json"))["attributes"]
            if attributes["creator"] == _CREATOR:
                return attributes
        fault = "is not a run of mwee-dask" if self.root.exists() else "does not exist"
        raise InputError(f"{self.location} {fault}")

    def attributes_for_writing(self) -> dict[str, Any]:
        """Like `attributes`, but empty where there is nothing yet. Anything else there is never touched."""
        if self.root.names():
            try:
                return self.attributes()
            except InputError as error:
                raise InputError(f"{error}; choose another --out") from error
        if self.root.is_file():
            raise InputError(f"{self.location} is a file; choose another --out")
        return {}

    def write_attributes(self, attributes: dict[str, Any]) -> None:
        attributes = attributes | {"creator": _CREATOR, "format_version": FORMAT_VERSION}
        # JSON has no NaN and no infinity.
        attributes = json.loads(json.dumps(attributes), parse_constant=lambda _: None)
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.root.write("zarr.json", json.dumps(group, indent=1).encode())
        self.work.write("zarr.json", json.dumps(_OPAQUE).encode())
        self.work.put("attributes", attributes=np.frombuffer(json.dumps(attributes).encode(), np.uint8))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder a run if it is not one yet, and undo that if it fails with no job stored."""
        if self.attributes_for_writing():
            yield
            return
        path = Path(self.location)
        made = [folder for folder in (path, *path.parents) if is_local(self.location) and not folder.exists()]
        try:
            try:
                self.write_attributes({})
            except OSError as error:
                raise InputError(f"cannot write {self.location}: {error.strerror or error}") from error
            yield
        except BaseException:
            with suppress(OSError):
                if not (self._job_folders() or holder(self.work / "lock")):
                    self.root.remove("work")
                    self.root.remove("zarr.json")
                    for folder in made:
                        folder.rmdir()
            raise

    def _job_folders(self) -> set[str]:
        return set(self.work.names()) - {"attributes.npz", "lock", "zarr.json"}

    def remove_unlisted_jobs(self) -> None:
        for name in self._job_folders() - {job["name"] for job in self.attributes().get("jobs", [])}:
            self.work.remove(name)

    def remove_partial_files(self) -> None:
        self.root.remove_partial_files(nested=False)
        for name in self._job_folders():
            (self.work / name).remove_partial_files(nested=True)

    @property
    def has_labels(self) -> bool:
        return self.root.exists("labels/zarr.json")
