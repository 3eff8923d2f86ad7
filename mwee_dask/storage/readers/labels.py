"""Known labels of any type, turned into one code for each sample."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mwee_dask.errors import InputError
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


def attach(labels: Labels, source: BaseInput, ignore: str | None) -> None:
    """Give ``source`` its truth, in the order of its samples."""
    codes, grid = labels.codes, tuple(length for length in source.grid if length != 1)
    if (
        labels.dims
        and source.sample_dims
        and sorted(labels.dims) == sorted(source.sample_dims)
        and codes.ndim == len(labels.dims)
    ):
        codes = codes.transpose([labels.dims.index(dim) for dim in source.sample_dims])
    if (rows := _rows_by_id(labels, source)) is not None:
        codes = codes[rows]
        source.notes.append("labels are matched to samples by id")
    if codes.shape not in (grid, (source.n_samples,)):
        raise InputError(
            f"--truth has labels of shape {list(codes.shape)}, but the samples have shape {list(source.grid)}"
        )
    codes = codes.reshape(grid, order="F" if labels.column_major else "C").ravel()
    ignored = None if ignore is None else _spelling(str(ignore))
    if ignored and ignored not in labels.names:
        source.notes.append(f"no label equals --truth-ignore {ignore}")
    kept = Labels.of_codes(codes, ["" if name == ignored else name for name in labels.names])
    if not kept.names:
        raise InputError("--truth gives no sample a label")
    source.labels = Truth(kept.codes, kept.names)


def _rows_by_id(labels: Labels, source: BaseInput) -> np.ndarray | None:
    if source.names is None or not labels.keys:
        return None
    ids = as_text(source.names.read_all()).tolist()
    for column in labels.keys:
        row_of = {key: row for row, key in enumerate(column.tolist())}
        if len(row_of) == len(column) and all(name in row_of for name in ids) and len(set(ids)) == len(ids):
            return np.array([row_of[name] for name in ids])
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
