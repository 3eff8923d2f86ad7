"""Tracks in a file of arrays: homogeneous ``[3, points, frames]``, and masks of the points in view."""

import re
from collections.abc import Mapping

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.arrangement import AmbiguousInputError
from mwee_dask.storage.readers.containers import Container, long_axes, summary
from mwee_dask.storage.readers.files import some
from mwee_dask.storage.readers.names import HIDDEN_NAME, LABEL_NAME, SHOWN_NAME
from mwee_dask.storage.readers.stored import InMemory, Stored

#: Tracks are loaded whole. An array of more numbers than this is not taken for them.
_MOST_VALUES = 2**28


def find_tracks(file: Container, label_shape: tuple[int, ...] | None) -> tuple[str, Stored] | None:
    """The name of the array of tracks, and those as ``[points, frames, 2]``, NaN where out of view."""
    members, options = file.members, file.options
    if not file.matlab and options.layout not in (None, "tracks"):
        return None
    offered = list(members) if options.array is None else [file.named(options.array, "--array")]
    # Elsewhere an array of this shape whose axes are named, by the file or the options, is a scene.
    axes_given = options.sample_axis or options.feature_axis
    unsettled = [path for path in offered if file.matlab or not (axes_given or members[path].dims)]
    if paths := [path for path in unsettled if _is_homogeneous(members[path])]:
        path = _chosen(members, paths, label_shape)
        values = members[path].read_all()
        tracks = _masked(members, path, values[:2].transpose(1, 2, 0), values[2] == 1)
        tracks.dims = ("point", "frame", "xy")
        return path, tracks
    paths = [path for path in offered if members[path].is_numeric and members[path].shape[2:] == (2,)]
    if options.layout == "tracks" and len(paths) == 1 and _masks(members, members[paths[0]].shape[:2]):
        values = members[paths[0]].read_all()
        return paths[0], _masked(members, paths[0], values, np.ones(values.shape[:2], bool))
    return None


def _is_homogeneous(member: Stored) -> bool:
    """The third coordinate is 1, or 0 or NaN for a point that is out of view."""
    shape = member.shape
    if len(shape) != 3 or shape[0] != 3 or not member.is_numeric or not 0 < np.prod(shape) <= _MOST_VALUES:
        return False
    if not _is_binary(member.read((slice(2, 3), slice(0, 1), slice(0, shape[2])))):
        return False
    values = member.read_all()
    return _is_binary(values[2]) and bool((values[2] == 1).any()) and not _is_binary(values[:2])


def _is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _chosen(members: Mapping[str, Stored], paths: list[str], label_shape: tuple[int, ...] | None) -> str:
    """Hopkins 155 has its tracks twice, and KT3DMoSeg has all of them beside those that are labelled."""
    if "y" in paths:
        return "y"  # In pixels.
    lengths = {
        max(member.shape)
        for path, member in members.items()
        if long_axes(member) == 1 and LABEL_NAME.fullmatch(_words(path))
    }
    labelled = [path for path in paths if members[path].shape[1] in (label_shape or lengths)]
    if len(paths) > 1 and len(labelled) != 1:
        choices = [(f"--array {path}", summary(members[path])) for path in paths[:12]]
        raise AmbiguousInputError(f"{len(paths):,} arrays hold tracks", choices)
    return (labelled or paths)[0]


def _words(path: str) -> str:
    """A member's own name in lower case, with GtLabel as gt_label."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path.rpartition("/")[2]).lower()


def _masks(members: Mapping[str, Stored], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """By name, each mask of this shape or its transpose, true where a point is in view."""
    masks = {}
    for path, member in members.items():
        hides = bool(HIDDEN_NAME.fullmatch(_words(path)))
        named = hides or SHOWN_NAME.fullmatch(_words(path))
        if named and member.is_numeric and member.shape in (shape, shape[::-1]):
            # Some trackers give a probability.
            mask = (member.read_all() > 0.5) != hides
            masks[path] = mask if member.shape == shape else mask.T
    return masks


def _masked(members: Mapping[str, Stored], path: str, points: np.ndarray, shown: np.ndarray) -> Stored:
    masks = _masks(members, shown.shape)
    if len({mask.tobytes() for mask in masks.values()}) > 1:
        raise InputError(f"{some(masks)} disagree on which points of {path} are in view: keep one of them")
    for name, mask in masks.items():
        shown = shown & mask
        if not np.nan_to_num(points[shown]).any():
            raise InputError(
                f"{name} leaves no point of {path} in view: if it marks the hidden ones, call it occluded"
            )
    return InMemory(points if shown.all() else np.where(shown[..., None], points, np.nan))
