"""From INPUT and the options to an `Input`: the right reader, and the labels that go with it."""

from dataclasses import fields

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.containers import READERS, Container
from mwee_dask.storage.readers.files import blaming, count, require, some
from mwee_dask.storage.readers.images import ImageInput, ImageReader
from mwee_dask.storage.readers.inputs import BaseInput
from mwee_dask.storage.readers.labels import Labels, attach
from mwee_dask.storage.readers.locate import KINDS, Located, locate
from mwee_dask.storage.readers.shards import ShardedInput
from mwee_dask.storage.stores import absolute, filesystem

#: Options that mean something for some formats only. For the others they are refused, not ignored.
_APPLIES_TO = {
    **dict.fromkeys(("array", "sample_axis", "feature_axis"), frozenset(READERS)),
    **dict.fromkeys(("columns", "ignore_columns"), frozenset({"csv", "parquet"})),
    **dict.fromkeys(("header", "decimal"), frozenset({"csv"})),
    **dict.fromkeys(("resize", "grey"), frozenset({"image"})),
    **dict.fromkeys(("id", "order"), frozenset(KINDS) - {"image"}),
}


def truth_file(truth: str) -> tuple[str, str | None] | None:
    """``FILE[:NAME]`` as an absolute location and a name; None if there is no such file."""
    head, _, name = truth.rpartition(":")
    for location, member in ((truth, None), (head, name)):
        if location and (member is None or not name.startswith("//")):
            fs, path = filesystem(location)
            if fs.exists(path):
                return absolute(location), member
    return None


def find_input(location: str, options: ReadOptions) -> Located:
    labels = truth_file(options.truth) if options.truth else None
    return locate(location, options.exclude, labels[0] if labels else None)


def open_located(found: Located, options: ReadOptions) -> BaseInput:
    for option in fields(options):
        if getattr(options, option.name) not in (None, False) and found.format not in _APPLIES_TO.get(
            option.name, KINDS
        ):
            raise InputError(f"--{option.name.replace('_', '-')} does not apply to {KINDS[found.format]}")
    if options.truth_ignore is not None and options.truth is None:
        raise InputError("--truth-ignore needs --truth")
    opener = (
        _open_arrays if found.format in READERS else _open_images if found.format == "image" else _open_table
    )
    source, labels, lengths = opener(found, options)
    if len(found.files) > 1 and found.format != "image":
        source.notes.insert(0, f"{count(len(found.files), 'shard')}, in this order: {some(found.files, 4)}")
    source.notes[:0] = found.notes
    if options.truth is not None:
        attach(labels or _outside_labels(options, lengths, source.n_samples), source, options.truth_ignore)
    return source


#: An input, the labels that came with it, and how many samples each of its files has.
_Opened = tuple[BaseInput, Labels | None, dict[str, int]]


def _open_images(found: Located, options: ReadOptions) -> _Opened:
    return ImageInput(found, options), None, dict.fromkeys(found.files, 1)


def _open_table(found: Located, options: ReadOptions) -> _Opened:
    require("pyarrow", "tables")
    from mwee_dask.storage.readers.tables import Table, TableInput

    table = Table(found, options)
    column = table.find(options.truth) if options.truth else None
    if column is None:
        _check_truth_is_outside(options, table.contents())
    source = TableInput(table, column)
    return source, source.own_labels, source.lengths


def _open_arrays(found: Located, options: ReadOptions) -> _Opened:
    parts, inside, outside = [], [], None
    for file in found.files.values():
        container = Container(file, found.format, options)
        with blaming(file.location, KINDS[found.format]):
            labels = None
            if options.truth and container.find(options.truth) is not None:
                inside.append(labels := container.labels(options.truth))
            else:
                _check_truth_is_outside(options, container.contents())
                if options.truth and len(found.files) == 1:
                    labels = outside = _array_labels(options)  # Their shape may settle the axes.
            parts.append(container.open(labels.codes.shape if labels else None))
    lengths = {name: part.n_samples for name, part in zip(found.files, parts, strict=True)}
    if len(parts) == 1:
        return parts[0], inside[0] if inside else outside, lengths
    return ShardedInput(found, parts), Labels.joined(inside) if inside else None, lengths


def _check_truth_is_outside(options: ReadOptions, contents: list[tuple[str, str]]) -> None:
    if options.truth not in (None, "folders") and not truth_file(str(options.truth)):
        raise InputError(f"--truth {options.truth} is neither a file nor one of {some(dict(contents), 12)}")


def _array_labels(options: ReadOptions) -> Labels | None:
    """The labels in another file, unless that is a table."""
    if options.truth == "folders" or not (place := truth_file(str(options.truth))):
        return None
    with blaming(place[0]):
        found = locate(place[0])
        if found.format == "image":
            return Labels.of(ImageReader().pixels(found.first.location))
        if found.format not in READERS:
            return None
        parts = [Container(file, found.format, options).labels(place[1]) for file in found.files.values()]
        return parts[0] if len(parts) == 1 else Labels.joined(parts)


def _outside_labels(options: ReadOptions, lengths: dict[str, int], n_samples: int) -> Labels:
    if options.truth == "folders":
        folders = [name.rpartition("/")[0] for name in lengths]
        if not any(folders):
            raise InputError("--truth folders needs the files to be in subfolders")
        by_file = Labels.of(np.array(folders, object))
        return Labels(np.repeat(by_file.codes, list(lengths.values())), by_file.names)
    if (place := truth_file(str(options.truth))) is None:
        raise InputError(f"--truth {options.truth} is neither a file nor the word folders")
    if labels := _array_labels(options):
        return labels
    require("pyarrow", "tables")
    from mwee_dask.storage.readers.tables import labels_from_table

    return labels_from_table(locate(place[0]), place[1], n_samples)
