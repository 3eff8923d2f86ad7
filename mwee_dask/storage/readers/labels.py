"""Known labels of any type, turned into one code for each sample."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.coordinates import axis_name, matches
from mwee_dask.storage.readers.inputs import BaseInput, as_text
from mwee_dask.storage.source import Truth


@dataclass
class Labels:
    """``codes``, of any shape, index ``names``; they are -1 where there is no label."""

    codes: np.ndarray
    names: list[str]
    dims: tuple[str, ...] | None = None
    #: Other columns of the labels' table. One that holds the samples' ids says which row is whose.
    keys: list[np.ndarray] = field(default_factory=list)
    column_major: bool = False
    #: The coordinates of those of ``dims`` that have some.
    coords: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        values = np.atleast_1d(values.squeeze())
        distinct, codes = np.unique(
            as_text(values.ravel()) if values.dtype.kind == "O" else values.ravel(), return_inverse=True
        )
        return cls.of_codes(codes.reshape(values.shape), as_text(distinct).tolist())

    @classmethod
    def of_codes(cls, codes: np.ndarray, names: Sequence[str]) -> Self:
        """Sort the names, numbers first, and merge those that are spelled differently, as 1 and 1.0 are."""
        spelled = [_spelling(name) for name in names]
        kept = sorted(set(spelled) - {""}, key=lambda name: (_number(name), name))
        code_of = {name: code for code, name in enumerate(kept)}
        return cls(np.array([*(code_of.get(name, -1) for name in spelled), -1], np.int32)[codes], kept)

    @classmethod
    def joined(cls, parts: Iterable["Labels"]) -> Self:
        codes, names = [], list[str]()
        for part in parts:
            codes.append(np.where(part.codes < 0, -1, part.codes + len(names)).ravel())
            names += part.names
        return cls.of_codes(np.concatenate(codes), names)


def attach(labels: Labels, source: BaseInput, option: str, ignore: str | None) -> None:
    """Give ``source`` the labels of ``option``, truth or known, in the order of its samples."""
    codes, grid = (
        _by_coordinates(labels, source, option),
        tuple(length for length in source.grid if length != 1),
    )
    if source.names and not source.coords and codes.ndim == 1:  # A table or shards have ids, and no axes.
        labels = replace(labels, keys=labels.keys + [as_text(values) for values in labels.coords.values()])
    if (rows := _rows_by_id(labels, source)) is not None:
        codes = np.append(codes, -1)[rows]
        source.notes.append(f"the labels of --{option} are matched to samples by id")
    if codes.shape not in (grid, (source.n_samples,)):
        raise InputError(
            f"--{option} has labels of shape {list(codes.shape)}, "
            f"but the samples have shape {list(source.grid)}"
        )
    codes = codes.reshape(grid, order="F" if labels.column_major else "C").ravel()
    ignored = None if ignore is None else _spelling(str(ignore))
    if ignored and ignored not in labels.names and option == "truth":
        source.notes.append(f"no label equals --truth-ignore {ignore}")
    kept = Labels.of_codes(codes, ["" if name == ignored else name for name in labels.names])
    if not (kept.codes >= 0).any():
        raise InputError(f"--{option} gives no sample a label")
    source.labels[option] = Truth(kept.codes, kept.names)


def _by_coordinates(labels: Labels, source: BaseInput, option: str) -> np.ndarray:
    """The codes with their axes in the samples' order, and running the same way, where names tell."""
    dims = labels.dims or ()
    wanted = [dim for dim, length in zip(source.sample_dims or (), source.grid, strict=False) if length > 1]
    names = [axis_name(dim) for dim in dims]
    if sorted(names) != sorted(map(axis_name, wanted)) or labels.codes.ndim != len(dims):
        return labels.codes
    order = [names.index(axis_name(dim)) for dim in wanted]
    codes = labels.codes.transpose(order)
    for axis, (dim, own) in enumerate(zip(wanted, (dims[at] for at in order), strict=True)):
        if dim in source.coords and own in labels.coords:
            found = matches(source.coords[dim], labels.coords[own], f"the {own} coordinates of --{option}")
            if found is not None:
                # An index of -1 takes the padding, which has no label.
                padding = [(0, int(other == axis)) for other in range(codes.ndim)]
                codes = np.pad(codes, padding, constant_values=-1).take(found, axis)
                source.notes.append(
                    f"the labels of --{option} are matched to samples by their {dim} coordinates"
                )
    return codes


def _rows_by_id(labels: Labels, source: BaseInput) -> np.ndarray | None:
    """Each sample's row in a table that lists them all, or lists only some of them; -1 if it has none."""
    if not labels.keys or (source.names is None and len(labels.codes) >= source.n_samples):
        return None
    ids = as_text(next(source.ids(source.n_samples))).tolist()
    distinct = set(ids)
    for column in labels.keys if len(distinct) == len(ids) else ():
        row_of = {key: row for row, key in enumerate(column.tolist())}
        if len(row_of) == len(column) and (row_of.keys() >= distinct or row_of.keys() <= distinct):
            return np.array([row_of.get(name, -1) for name in ids])
    return None


def _number(name: str) -> float:
    try:
        value = float(name)
    except ValueError:
        return math.inf
    return math.inf if math.isnan(value) else value


def _spelling(name: str) -> str:
    name = name.strip()
    if name.lower() == "nan":
        return ""
    number = _number(name)
    return str(int(number)) if "." in name and number.is_integer() else name
