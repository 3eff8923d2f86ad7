"""A run's folder: a zarr group whose attributes say which jobs it holds and how far they are."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mwee_dask.errors import InputError, redacted
from mwee_dask.storage.lock import holder
from mwee_dask.storage.own_files import JOB_NAME, RUN_FILES, SharedFolder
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
        self.location = absolute(location)
        self.root: Folder = SharedFolder(self.location, self.location, RUN_FILES)
        self.work = self.root / "work"

    def attributes(self) -> dict[str, Any]:
        """Raises `InputError` unless this is a run that this release can read."""
        copy = self.work.find("attributes")
        attributes = from_json(copy["attributes"]) if copy else self._group_attributes()
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.location} has format {attributes['format_version']}; upgrade mwee-dask to open it"
            )
        return _without_secrets(attributes)

    def added_attributes(self) -> dict[str, Any]:
        """Those that users have added to the group."""
        with suppress(InputError):
            ours = self.attributes()
            return {key: value for key, value in self._group_attributes().items() if key not in ours}
        return {}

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

    def write_attributes(self, attributes: dict[str, Any], added: dict[str, Any] | None = None) -> None:
        """``added`` are the users' own attributes; by default, those that the group has."""
        # JSON has no NaN and no infinity.
        attributes = json.loads(json.dumps(attributes | _marks()), parse_constant=lambda _: None)
        attributes = _without_secrets(attributes)
        self.root.write(
            "zarr.json", _group((self.added_attributes() if added is None else added) | attributes)
        )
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
                with suppress(FileExistsError):  # Another submit came first, and may have stored a job.
                    self.root.create("zarr.json", _group(_marks()))
                self.work.write("zarr.json", json.dumps(_OPAQUE).encode())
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
        return {name for name in self.work.names() if re.fullmatch(JOB_NAME, name)}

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


def _marks() -> dict[str, Any]:
    return {"creator": _CREATOR, "format_version": FORMAT_VERSION}


def _group(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, indent=1).encode()


def _without_secrets(attributes: dict[str, Any]) -> dict[str, Any]:
    """Files of labels are kept as they were typed, and so was the input's URL by release 0.1."""
    for part, name in (("reading", "truth"), ("reading", "known"), ("input", "location")):
        if url := attributes.get(part, {}).get(name):
            attributes[part][name] = redacted(url)
    return attributes
