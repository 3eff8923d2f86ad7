"""What `mwee-dask inspect` prints."""

import itertools
import shlex
from collections import Counter
from dataclasses import fields

import numpy as np

from mwee_dask.errors import InputError, redacted
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError
from mwee_dask.storage.readers.containers import READERS, Container
from mwee_dask.storage.readers.files import blaming, count, require, some
from mwee_dask.storage.readers.inputs import BaseInput
from mwee_dask.storage.readers.locate import KINDS, Located
from mwee_dask.storage.readers.opening import find_input, open_located
from mwee_dask.storage.stores import absolute, is_local

_MOST_LINES = 24


def inspect_input(location: str, options: ReadOptions) -> str:
    """What is in the input and how it would be read, or the commands that would settle that.

    Raises `InputError` only if not even its contents can be listed.
    """
    place = absolute(location)
    location = location if is_local(location) else place  # A URL as it was typed may hold secrets.
    with blaming(place):
        found = find_input(place, options)
        files = "" if len(found.files) == 1 else f"{count(len(found.files), 'file')}, each "
        lines = [f"{location}: {files}{KINDS[found.format]}"]
        try:
            lines += _aligned(_contents(found, options))
            return "\n".join([*lines, "", *_reading(open_located(found, options))])
        except AmbiguousInputError as error:
            command = shlex.join(["mwee-dask", "submit", location, *_flags(options)])
            choices = [
                (f"{command} {flags} --clusters K --out RUN", f"# {meaning}")
                for flags, meaning in error.choices
            ]
            return "\n".join([*lines, "", f"Ambiguous: {error.cause}. Choose one of", *_aligned(choices)])
        except InputError as error:
            if len(lines) == 1 or "truncated" in str(error):
                raise
            return "\n".join([*lines, "", f"Cannot be read as it is: {error}"])


def _contents(found: Located, options: ReadOptions) -> list[tuple[str, str]]:
    if found.format in READERS:
        return Container(found.first, found.format, options).contents()
    if found.format == "image":
        folders = Counter(name.rpartition("/")[0] or "." for name in found.files)
        return [(f"{folder}/", count(number, "image")) for folder, number in folders.items()]
    require("pyarrow", "tables")
    from mwee_dask.storage.readers.tables import Table

    runs = [
        list(run) for _, run in itertools.groupby(Table(found, options).contents(), lambda column: column[1])
    ]
    return [
        line
        for run in runs
        for line in (
            run if len(run) <= 4 else [(f"{run[0][0]} to {run[-1][0]}", f"{run[0][1]}, {len(run):,} columns")]
        )
    ]


def _reading(source: BaseInput) -> list[str]:
    access = (
        "copied into the run first"
        if source.direct is None
        else "loaded whole"
        if source.direct.in_memory
        else "read in place"
    )
    rows = [("type", f"{source.dtype}, {access}")]
    rows.append(("ids", some(next(source.ids(3))) + ", ..." if source.names else "row numbers"))
    if source.feature_names:
        rows.append(("features", some(source.feature_names)))
    for option, labels in source.labels.items():
        unlabelled = count(int(np.count_nonzero(labels.codes < 0)), "sample")
        rows.append(
            (option, f"{count(len(labels.names), 'label')} ({some(labels.names)}); {unlabelled} without one")
        )
    return [f"Read as {source.description}", *_aligned(rows + [("note", note) for note in source.notes])]


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    if len(rows) > _MOST_LINES:
        rows = [*rows[: _MOST_LINES - 5], ("...", f"{len(rows) - _MOST_LINES + 1:,} more"), *rows[-4:]]
    width = max((len(name) for name, _ in rows), default=0)
    return [f"  {name:<{width}}  {text}" for name, text in rows]


def _flags(options: ReadOptions) -> list[str]:
    flags = []
    for option in fields(options):
        value, flag = getattr(options, option.name), f"--{option.name.replace('_', '-')}"
        for item in value if isinstance(value, tuple | list) else [value]:
            if item is not None and item is not False:
                flags += [flag] if item is True else [flag, redacted(str(item))]
    return flags
