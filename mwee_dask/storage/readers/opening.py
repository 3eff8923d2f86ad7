"""From INPUT and the options to an `Input`: the right reader, and the labels that go with it."""

import re
from dataclasses import fields

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage import urls
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError
from mwee_dask.storage.readers.array_files import ArrayFile, NoSamplesError
from mwee_dask.storage.readers.chips import ChipInput
from mwee_dask.storage.readers.containers import READERS, Container
from mwee_dask.storage.readers.files import File, blaming, count, require, some
from mwee_dask.storage.readers.images import ImageInput, ImageReader, NoPictureError
from mwee_dask.storage.readers.inputs import BaseInput
from mwee_dask.storage.readers.labels import Labels, attach
from mwee_dask.storage.readers.locate import KINDS, Located, locate
from mwee_dask.storage.readers.rasters import are_bands, band_members
from mwee_dask.storage.readers.shards import ShardedInput
from mwee_dask.storage.stores import absolute, filesystem

TABLES = frozenset({"csv", "parquet", "arrow"})
#: Options that mean something for some formats only. For the others they are refused, not ignored.
_APPLIES_TO = {
    "array": frozenset(READERS),
    **dict.fromkeys(("sample_axis", "feature_axis"), frozenset({*READERS, "image"})),
    **dict.fromkeys(("columns", "ignore_columns"), TABLES),
    **dict.fromkeys(("header", "decimal"), frozenset({"csv"})),
    **dict.fromkeys(("resize", "grey"), frozenset({"image"})),
    **dict.fromkeys(("id", "order", "text"), frozenset(KINDS) - {"image"}),
}


def applies(option: str, format: str) -> bool:
    return format in _APPLIES_TO.get(option, KINDS)


def truth_file(truth: str) -> tuple[str, str | None] | None:
    """``FILE[:NAME]`` as an absolute location and a name; None if there is no such file."""
    head, _, name = truth.rpartition(":")
    is_name = "@" not in name and not re.match(r"//|\d+/", name)  # Else it is a URL's host, password or port.
    for location, member in ((truth, None), (head, name)):
        if location and (member is None or is_name):
            fs, path = filesystem(location)
            if fs.exists(path):
                return absolute(location), member
    return None


def _asked(options: ReadOptions) -> dict[str, str]:
    """The options that name labels, and what they say."""
    return {name: value for name in ("truth", "known") if (value := getattr(options, name)) is not None}


def label_files(options: ReadOptions) -> list[str]:
    return [place[0] for place in map(truth_file, _asked(options).values()) if place]


def find_input(location: str, options: ReadOptions) -> Located:
    return locate(location, options.exclude, label_files(options))


def open_located(found: Located, options: ReadOptions) -> BaseInput:
    for field in fields(options):
        if getattr(options, field.name) not in (None, False) and not applies(field.name, found.format):
            raise InputError(f"--{field.name.replace('_', '-')} does not apply to {KINDS[found.format]}")
    if options.truth_ignore is not None and options.truth is None:
        raise InputError("--truth-ignore needs --truth")
    opener = (
        _open_arrays if found.format in READERS else _open_table if found.format in TABLES else _open_images
    )
    source, labels, lengths = opener(found, options)
    if len(found.files) > 1 and found.format != "image":
        source.notes.insert(0, f"{count(len(found.files), 'shard')}, in this order: {some(found.files, 4)}")
    source.notes[:0] = found.notes
    if urls.has_credentials(found.location):  # Workers never get the secret, so this process makes a copy.
        source.direct = None
    for option, name in _asked(options).items():
        named = labels.get(option) or _outside_labels(option, name, options, lengths, source.n_samples)
        attach(named, source, option, options.truth_ignore if option == "truth" else "-1")
    return source


#: An input, the labels that came with it by their options, and how many samples each of its files has.
_Opened = tuple[BaseInput, dict[str, Labels], dict[str, int]]


def _open_images(found: Located, options: ReadOptions) -> _Opened:
    files = list(found.files.values())
    if options.feature_axis in ("0", "band") and options.sample_axis is None:
        if options.resize or options.grey:
            raise InputError("--resize and --grey do not apply to the bands of a scene")
        scene = ArrayFile(File(found.location, 0, ""), "raster", options, band_members(files)).open(None)
        return scene, {}, {"": scene.n_samples}
    if options.feature_axis is not None or options.sample_axis not in (None, "0"):
        raise InputError(
            "image files are samples (--sample-axis 0) or the bands of a scene (--feature-axis 0)"
        )
    in_doubt = options.sample_axis is None and not any("/" in name for name in found.files) and len(files) > 1
    if in_doubt and ImageReader().is_georeferenced(files[0].location) and are_bands(files):
        raise AmbiguousInputError(
            f"its {len(files):,} files have one band each, and cover the same ground",
            [("--feature-axis 0", "they are the bands of a scene"), ("--sample-axis 0", "each is a sample")],
        )
    try:
        source: BaseInput = ImageInput(found, options)
    except NoPictureError:
        source = ChipInput(found, options)
    return source, {}, dict.fromkeys(found.files, 1)


def _open_table(found: Located, options: ReadOptions) -> _Opened:
    require("pyarrow", "tables")
    from mwee_dask.storage.readers.tables import Table, TableInput
    from mwee_dask.storage.readers.track_tables import open_tracks

    table, columns = Table(found, options), {}
    for option, name in _asked(options).items():
        if (column := table.find(name)) is None:
            _check_is_outside(option, name, table.contents())
        else:
            columns[option] = column
    if tracks := open_tracks(table, columns):
        return *tracks, {"": tracks[0].n_samples}
    source = TableInput(table, columns)
    return source, source.own_labels, source.lengths


def _open_arrays(found: Located, options: ReadOptions) -> _Opened:
    parts, labels = {}, dict[str, list[Labels]]()
    for shard, file in found.files.items():
        container, own = ArrayFile(file, found.format, options), {}
        with blaming(file.location, KINDS[found.format]):
            for option, name in _asked(options).items():
                if container.find(name) is not None:
                    own[option] = container.labels(name, f"--{option}")
                else:
                    _check_is_outside(option, name, container.contents())
                    if len(found.files) == 1 and (outside := _array_labels(option, name, options)):
                        own[option] = outside
            try:  # The labels' shape may settle the axes.
                parts[shard] = container.open(next((each.codes.shape for each in own.values()), None))
            except NoSamplesError:
                if not parts and file is next(reversed(found.files.values())):
                    raise
                found.notes.append(f"{shard} has no rows")
                continue
        for option, each in own.items():
            labels.setdefault(option, []).append(each)
    lengths = {name: part.n_samples for name, part in parts.items()}
    if len(found.files) == 1:
        return next(iter(parts.values())), {option: each[0] for option, each in labels.items()}, lengths
    joined = {option: Labels.joined(each) for option, each in labels.items()}
    return ShardedInput(found, list(parts.values())), joined, lengths


def _check_is_outside(option: str, name: str, contents: list[tuple[str, str]]) -> None:
    if name != "folders" and not truth_file(name):
        raise InputError(f"--{option} {name} is neither a file nor one of {some(dict(contents), 12)}")


def _array_labels(option: str, name: str, options: ReadOptions) -> Labels | None:
    """The labels in another file, unless that is a table."""
    if name == "folders" or not (place := truth_file(name)):
        return None
    with blaming(place[0]):
        found = locate(place[0])
        if found.format == "image":
            return Labels.of(ImageReader().pixels(found.first.location))
        if found.format not in READERS:
            return None
        parts = [
            Container(file, found.format, options).labels(place[1], f"--{option}")
            for file in found.files.values()
        ]
        return parts[0] if len(parts) == 1 else Labels.joined(parts)


def _outside_labels(
    option: str, name: str, options: ReadOptions, lengths: dict[str, int], n_samples: int
) -> Labels:
    if name == "folders":
        folders = [name.rpartition("/")[0] for name in lengths]
        if not any(folders):
            raise InputError(f"--{option} folders needs the files to be in subfolders")
        by_file = Labels.of(np.array(folders, object))
        return Labels(np.repeat(by_file.codes, list(lengths.values())), by_file.names)
    if (place := truth_file(name)) is None:
        raise InputError(f"--{option} {name} is neither a file nor the word folders")
    if labels := _array_labels(option, name, options):
        return labels
    require("pyarrow", "tables")
    from mwee_dask.storage.readers.label_tables import labels_from_table

    return labels_from_table(locate(place[0]), place[1], n_samples, f"--{option}")
