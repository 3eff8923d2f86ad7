"""MATLAB files up to version 7, whose variables can only be loaded whole."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mwee_dask.storage.readers.files import File, blaming, join, open_file
from mwee_dask.storage.readers.stored import Box, InMemory, Stored
from mwee_dask.storage.readers.views import from_sparse

#: A cell array of up to this many matrices is a list of views; a longer one has a sample in each cell.
_MOST_VIEWS = 12


class Variable(Stored):
    """A numeric variable, loaded only once its type or its entries are asked for."""

    in_memory = True
    is_numeric = True

    def __init__(self, location: str, name: str, shape: tuple[int, ...], kind: str) -> None:
        self.location, self.name, self.shape, self.kind = location, name, shape, kind

    @cached_property
    def loaded(self) -> Stored:
        value = _load(self.location, self.name)
        return InMemory(value) if isinstance(value, np.ndarray) else from_sparse(value)

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.loaded.dtype

    @property
    def type_name(self) -> str:
        return self.kind

    def read(self, box: Box) -> np.ndarray:
        return self.loaded.read(box)


def _load(location: str, name: str) -> Any:
    from scipy.io import loadmat

    with blaming(location, "a MATLAB file"), open_file(location) as stream:
        return loadmat(stream, variable_names=[name], spmatrix=False)[name]


def mat_members(file: File) -> dict[str, Stored]:
    from scipy.io import whosmat

    with open_file(file.location) as stream:
        variables = whosmat(stream)
    members: dict[str, Stored] = {}
    for name, shape, kind in variables:
        if kind in ("struct", "cell", "char"):
            members |= {join(name, key): value for key, value in _members(_load(file.location, name)).items()}
        elif kind not in ("object", "function", "opaque", "unknown") and not name.startswith("__"):
            members[name] = Variable(file.location, name, tuple(map(int, shape)), kind)
    return members


def _members(value: Any) -> dict[str, Stored]:
    if not isinstance(value, np.ndarray):
        return {"": from_sparse(value)} if hasattr(value, "tocsr") else {}
    if value.dtype.names and value.size == 1:
        fields = {name: _members(value[name].item()) for name in value.dtype.names}
    elif value.dtype.names:
        fields = {name: _members(value[name]) for name in value.dtype.names}
    elif value.dtype.hasobject:
        cells = [_members(cell) for cell in value.ravel(order="F")]
        return cell_members([{key: member.read_all() for key, member in cell.items()} for cell in cells])
    else:
        return {"": InMemory(np.char.rstrip(value) if value.dtype.kind == "U" else value)}
    return {join(name, key): member for name, inner in fields.items() for key, member in inner.items()}


def cell_members(cells: Sequence[Mapping[str, np.ndarray]]) -> dict[str, Stored]:
    """A cell array as one array with a cell in each row if it can be, else as members 1, 2, ..."""
    values = [cell[""] for cell in cells if cell.keys() == {""}]
    if values and len(values) == len(cells):
        if all(value.size <= 1 for value in values):
            return {
                "": InMemory(np.array([value.item() if value.size else None for value in values], object))
            }
        if len(values) > _MOST_VIEWS and len({value.shape for value in values}) == 1:
            return {"": InMemory(np.stack([value.squeeze() for value in values]))}
    return {
        join(str(number), key): InMemory(value)
        for number, cell in enumerate(cells, 1)
        for key, value in cell.items()
    }
