"""A run's folder: a zarr group whose attributes say which jobs it holds and how far they are."""

import json
from typing import Any

from mwee_dask.errors import InputError
from mwee_dask.storage.records import Folder
from mwee_dask.storage.stores import absolute

FORMAT_VERSION = 1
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
        try:
            attributes = json.loads(self.root.read("zarr.json"))["attributes"]
            ours = attributes["creator"] == _CREATOR
        except (FileNotFoundError, NotADirectoryError, KeyError, TypeError):
            ours = False
        except ValueError as error:
            raise InputError(f"{self.location}/zarr.json is damaged: {error}") from error
        if not ours:
            raise InputError(
                f"{self.location} {'is not a run of mwee-dask' if self.root.exists() else 'does not exist'}"
            )
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.location} has format {attributes['format_version']}; upgrade mwee-dask to open it"
            )
        return attributes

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
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.root.write("zarr.json", json.dumps(group, indent=1).encode())
        self.work.write("zarr.json", json.dumps(_OPAQUE).encode())

    @property
    def has_labels(self) -> bool:
        return self.root.exists("labels/zarr.json")
