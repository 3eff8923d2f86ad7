"""Tracks as trackers save them: a long table with a row for each track in each frame."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.arrangement import AmbiguousInputError, arrange
from mwee_dask.storage.readers.columns import select
from mwee_dask.storage.readers.files import count
from mwee_dask.storage.readers.inputs import ArrayInput, Origin
from mwee_dask.storage.readers.label_tables import joined, labels_of
from mwee_dask.storage.readers.labels import Labels
from mwee_dask.storage.readers.names import HIDDEN_NAME, SHOWN_NAME
from mwee_dask.storage.readers.stored import Box, InMemory, Stored
from mwee_dask.storage.readers.tables import Table

_NUMBERED = "(id|idx|index|n|no|nr|num|number)?"
#: Patterns of names, without case, punctuation or units. Of several, the first that a column has wins.
_TRACK = (f"(track|tracklet|trajectory|traj|particle){_NUMBERED}", f"(point|feature){_NUMBERED}", "id")
_FRAME = (f"frame{_NUMBERED}", "(position)?t|time|timepoint|slice")
_AXIS = "(pos|position|centroid|cent(er|re))?{}(pos|position|coord|px)?"
#: The ids of points that were linked to no track.
_NO_TRACK = ("None", "NA", "-1")


class _Scattered(Stored):
    """``[tracks, frames, 2]`` from its points, which are sorted by track. Most of it may be gaps."""

    in_memory = True

    def __init__(self, tracks: np.ndarray, frames: np.ndarray, points: np.ndarray, length: int) -> None:
        self.tracks, self.frames, self.points = tracks, frames, points
        self.shape, self.dtype = (int(tracks[-1]) + 1, length, 2), points.dtype

    def read(self, box: Box) -> np.ndarray:
        first, last, _ = box[0].indices(self.shape[0])
        part = slice(*np.searchsorted(self.tracks, [first, last]))
        values = np.full((last - first, *self.shape[1:]), np.nan)
        values[self.tracks[part] - first, self.frames[part]] = self.points[part]
        return values[:, box[1], box[2]]


def open_tracks(table: Table, labels: dict[str, int]) -> tuple[ArrayInput, dict[str, Labels]] | None:
    """A sample for each track, in the order of their ids; None if the table is no long table of tracks."""
    if not (columns := _columns(table)):
        return None
    options, names = table.options, table.first.names
    ids, *own = _texts(table, [columns[0], *labels.values()])
    ids = Labels.of_codes(ids.codes, ["" if name in _NO_TRACK else name for name in ids.names])
    if np.bincount(ids.codes + 1)[1:].max(initial=0) < 2:
        return None
    if options.text is not None:
        raise InputError("--text does not apply to a table of tracks")
    rows, numbers, notes = _points(table, columns, ids.codes >= 0)
    times, frames = np.unique(numbers[rows, 0], return_inverse=True)
    order = np.lexsort((frames, ids.codes[rows]))
    rows, frames = rows[order], frames[order]
    kept, tracks = np.unique(ids.codes[rows], return_inverse=True)
    track_names = [ids.names[code] for code in kept]
    if len(twice := np.flatnonzero((np.diff(tracks) == 0) & (np.diff(frames) == 0))):
        raise InputError(
            f"track {track_names[tracks[twice[0]]]} has two points in frame {times[frames[twice[0]]]:g}: "
            "give each branch and each video ids of its own, or add --layout flat to cluster the rows"
        )

    stored = _Scattered(tracks, frames, numbers[rows, 1:3], len(times))
    origin = Origin(table.found.location, table.found.format, list(table.found.files.values()))
    origin.details["files"] = list(table.files)
    if options.columns:
        origin.details |= {"columns": [names[column] for column in columns[1:]], "n_columns": len(names)}
        origin.details["has_header"] = table.first.has_header
    source = ArrayInput(origin, stored, arrange(stored.shape, replace(options, layout="tracks")), options)
    are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in track_names)
    source.names = InMemory(np.array(track_names, object).astype(np.int64 if are_numbers else object))
    used = ", ".join(names[column] for column in columns)
    source.notes += [f"the track, frame, x and y are the columns {used}; --layout flat clusters rows", *notes]
    source.notes += table.notes
    return source, {
        option: _of_each_track(replace(each, codes=each.codes[rows]), tracks, track_names, option)
        for option, each in zip(labels, own, strict=True)
    }


def _columns(table: Table) -> list[int] | None:
    """Those of the track, the frame, x and y."""
    options, names = table.options, table.first.names
    if options.layout not in (None, "tracks"):
        return None
    track = select(names, options.id, "--id")[0] if options.id else _named(table, _TRACK)
    if options.columns:
        given = select(names, options.columns, "--columns")
        return [track, *given] if options.layout and track is not None and len(given) == 3 else None
    found = [track, *(_named(table, role) for role in (_FRAME, [_AXIS.format("x")], [_AXIS.format("y")]))]
    # An id and a time beside other measurements are in many tables that hold no tracks.
    is_plain = _named(table, (_TRACK[0], _FRAME[0])) is not None or len(names) == 4 or options.layout
    columns = [column for column in found if column is not None]
    return columns if is_plain and len(set(columns)) == 4 else None


def _named(table: Table, patterns: Sequence[str]) -> int | None:
    names, ignored = table.first.names, table.options.ignore_columns
    aside = select(names, ignored, "--ignore-columns") if ignored else []
    words = [re.sub(r"[(\[].*|[\W_]", "", name.lower()) for name in names]
    for pattern in patterns:
        for column, word in enumerate(words):
            if column not in aside and table.first.kinds[column] != "list" and re.fullmatch(pattern, word):
                return column
    return None


def _texts(table: Table, columns: list[int]) -> list[Labels]:
    scans = [file.scan(table.places(file, columns))[1] for file in table.files.values()]
    return [labels_of(joined(list(parts))) for parts in zip(*scans, strict=True)]


def _points(table: Table, columns: list[int], linked: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The rows that hold a point in view; each row's frame, x and y; and notes."""
    names = table.first.names
    patterns = {"depth": _AXIS.format("z"), "hidden": HIDDEN_NAME.pattern, "shown": SHOWN_NAME.pattern}
    found = {role: _named(table, [pattern]) for role, pattern in patterns.items()}
    others = {role: column for role, column in found.items() if column is not None and column not in columns}
    numbers = np.column_stack(
        [_numbers(table, columns[1:]), *(_flags(table, column) for column in others.values())]
    )
    shown = linked & ~np.isnan(numbers[:, :3]).any(axis=1)
    for role, values in zip(others, numbers.T[3:], strict=True):
        if role != "depth":
            shown &= ~(values > 0.5 if role == "hidden" else values <= 0.5)
        elif not table.options.layout and np.fmax.reduce(values) > np.fmin.reduce(values):
            choices = [("--layout tracks", "tracks of x and y alone"), ("--layout flat", "cluster the rows")]
            raise AmbiguousInputError(f"these tracks also move in {names[others[role]]}", choices)
    if not shown.any():
        raise InputError("no row has a track, a frame and a point in view")
    left_out = f"left out {count(int((~shown).sum()), 'row')} with no track, or no point in view"
    return np.flatnonzero(shown), numbers, [] if shown.all() else [left_out]


def _numbers(table: Table, columns: list[int]) -> np.ndarray:
    blocks: list[np.ndarray] = []
    for file in table.files.values():
        places = table.places(file, columns)
        file.row_type(places)  # Names a column of text.
        blocks += file.blocks(places, [1] * len(places), np.dtype(np.float64))
    return np.concatenate(blocks)


def _flags(table: Table, column: int) -> np.ndarray:
    """A column of numbers, or of True and False as a text file spells them; NaN where it has neither."""
    if table.first.kinds[column] == "number":
        return _numbers(table, [column])
    (words,) = _texts(table, [column])
    return np.array([{"true": 1, "false": 0}.get(word.lower(), np.nan) for word in [*words.names, ""]])[
        words.codes
    ]


def _of_each_track(labels: Labels, tracks: np.ndarray, names: list[str], option: str) -> Labels:
    """From the labels of the tracks' points, of which some may have none."""
    codes = np.full(len(names), -1, labels.codes.dtype)
    np.maximum.at(codes, tracks, labels.codes)
    if len(odd := np.flatnonzero((labels.codes >= 0) & (labels.codes != codes[tracks]))):
        raise InputError(f"--{option} gives track {names[tracks[odd[0]]]} several labels")
    return replace(labels, codes=codes)
