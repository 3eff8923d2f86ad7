"""Which axes of an array count the samples, and how the rest make up one sample."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mwee_dask.errors import InputError
from mwee_dask.layout import Layout
from mwee_dask.limits import MAX_FEATURES
from mwee_dask.storage.read_options import ReadOptions

SAMPLE_DIMS = {"sample", "obs", "observation", "image", "point", "track", "cell", "id", "index", "item"}
FEATURE_DIMS = {
    "feature",
    "var",
    "variable",
    "band",
    "wavelength",
    "wavenumber",
    "spectral",
    "channel",
    "gene",
}
PICTURE_DIMS = ({"y", "row", "height", "h"}, {"x", "col", "column", "width", "w"})


class AmbiguousInputError(InputError):
    """An input that can be read in several ways. Each choice is (options to add, what they mean)."""

    def __init__(self, cause: str, choices: Sequence[tuple[str, str]]) -> None:
        super().__init__(cause, choices)
        self.choices = choices

    @property
    def cause(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return f"{self.cause}: add " + ", or ".join(f"{flags} ({meaning})" for flags, meaning in self.choices)


@dataclass(frozen=True)
class Arrangement:
    """Samples run over ``sample_axes`` in C order, and a sample's numbers over ``feature_axes``."""

    sample_axes: tuple[int, ...]
    feature_axes: tuple[int, ...]
    layout: Layout
    #: Those numbers are a picture that was flattened column by column.
    column_major: bool = False
    #: They are taken as flat, but would be so if they proved to be a picture.
    by_columns: bool = False


def parse_size(text: str) -> tuple[int, ...] | None:
    """(96, 84) for "96x84"; None for anything but positive numbers joined by x."""
    if re.fullmatch(r"[1-9]\d*(x[1-9]\d*){1,2}", text, re.IGNORECASE | re.ASCII):
        return tuple(map(int, text.lower().split("x")))
    return None


def picture_size(options: ReadOptions) -> tuple[int, ...] | None:
    if options.layout in (None, "flat", "signal", "tracks"):
        return None
    size = parse_size(str(options.layout))
    if size is None:
        raise InputError(f"--layout is flat, signal, tracks or a size such as 96x84, not {options.layout!r}")
    return size


def arrange(
    shape: tuple[int, ...],
    options: ReadOptions,
    *,
    dims: tuple[str, ...] | None = None,
    label_shape: tuple[int, ...] | None = None,
    matlab: bool = False,
) -> Arrangement:
    """Settle how an array is read, from the options, its axes' names and the shape of its labels."""
    if len(shape) < 2:
        raise InputError(
            f"expected a 2D array of samples and features, got shape {list(shape)}. Reshape your data"
        )
    if options.order not in (None, "C", "F"):
        raise InputError(f"--order is C or F, not {options.order!r}")
    sample_axes = (
        _axes_from_options(shape, dims, options)
        or _axes_from_names(dims)
        or _axes_that_fit(shape, options, label_shape)
        or _default_axes(shape, matlab)
    )
    if not math.prod(shape[axis] for axis in sample_axes):
        raise InputError(f"found 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    rest = tuple(axis for axis in range(len(shape)) if axis not in sample_axes)
    size = math.prod(shape[axis] for axis in rest)
    if not size:
        raise InputError(f"found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if size > MAX_FEATURES:
        raise InputError(f"a sample has {size:,} features, and the limit is {MAX_FEATURES:,}")
    if picture := picture_size(options):
        return _as_pictures(shape, sample_axes, _upright(rest, dims), picture, options.order, matlab)
    if options.layout == "tracks":
        return _as_tracks(shape, sample_axes, rest)
    if options.layout == "signal" or (options.layout is None and len(sample_axes) > 1):
        return Arrangement(sample_axes, rest, Layout("signal", (size,)))
    if options.layout == "flat" or len(rest) == 1:
        layout = Layout("flat", (size,), assumed=options.layout is None)
        by_columns = layout.assumed and (options.order or "CF"[matlab]) == "F"
        return Arrangement(sample_axes, rest, layout, by_columns=by_columns)
    rest = _upright(rest, dims)
    sides = tuple(shape[axis] for axis in rest)
    if len(sides) > 3:
        raise InputError(f"a sample of shape {list(sides)} is no image: add --layout flat or --feature-axis")
    if len(sides) == 3 and sides[0] <= 4 < sides[2]:
        raise AmbiguousInputError(
            f"in samples of shape {list(sides)}, the channels seem to come first",
            [
                (f"--layout {sides[1]}x{sides[2]}", "channels first"),
                (f"--layout {sides[0]}x{sides[1]}", "channels last"),
            ],
        )
    return _as_pictures(shape, sample_axes, rest, sides[:2], options.order, matlab)


def _axis(text: str, option: str, ndim: int, dims: tuple[str, ...] | None) -> int:
    if dims and text in dims:
        return dims.index(text)
    if re.fullmatch(r"-?[0-9]+", str(text)) and -ndim <= int(text) < ndim:
        return int(text) % ndim
    raise InputError(
        f"{option} {text} is not an axis: choose from {', '.join(dims or map(str, range(ndim)))}"
    )


def _others(axis: int, ndim: int) -> tuple[int, ...]:
    return tuple(other for other in range(ndim) if other != axis)


def _axes_from_options(
    shape: tuple[int, ...], dims: tuple[str, ...] | None, options: ReadOptions
) -> tuple[int, ...]:
    ndim, found = len(shape), set[tuple[int, ...]]()
    if options.sample_axis is not None:
        found.add((_axis(options.sample_axis, "--sample-axis", ndim, dims),))
    if options.feature_axis is not None:
        found.add(_others(_axis(options.feature_axis, "--feature-axis", ndim, dims), ndim))
    if len(found) > 1:
        raise InputError("--sample-axis and --feature-axis disagree: give one of them")
    return found.pop() if found else ()


def _named(dims: tuple[str, ...] | None, names: set[str]) -> list[int]:
    return [
        axis
        for axis, dim in enumerate(dims or ())
        if dim.lower().removesuffix("s") in names or dim.lower() in names
    ]


def _axes_from_names(dims: tuple[str, ...] | None) -> tuple[int, ...]:
    if not dims:
        return ()
    samples, features = _named(dims, SAMPLE_DIMS), _named(dims, FEATURE_DIMS)
    if len(samples) == 1:
        return (samples[0],)
    if len(features) == 1 and (len(dims) <= 3 or not _named(dims, {"channel"})):
        return _others(features[0], len(dims))
    picture = _named(dims, PICTURE_DIMS[0] | PICTURE_DIMS[1])
    left = [axis for axis in range(len(dims)) if axis not in picture + features]
    return (left[0],) if len(picture) == 2 and len(left) == 1 else ()


def _upright(axes: tuple[int, ...], dims: tuple[str, ...] | None) -> tuple[int, ...]:
    """``axes`` as (rows, columns, channels), where their names tell."""
    sides = [axis for names in PICTURE_DIMS for axis in _named(dims, names) if axis in axes]
    return (*sides, *(axis for axis in axes if axis not in sides)) if len(sides) == 2 else axes


def _axes_that_fit(
    shape: tuple[int, ...], options: ReadOptions, label_shape: tuple[int, ...] | None
) -> tuple[int, ...]:
    ndim = len(shape)
    without = [tuple(shape[other] for other in _others(axis, ndim)) for axis in range(ndim)]
    tests: list[list[tuple[int, ...]]] = []
    if label_shape:
        tests.append([(axis,) for axis in range(ndim) if label_shape == (shape[axis],)])
        tests.append([_others(axis, ndim) for axis in range(ndim) if label_shape == without[axis]])
    if picture := picture_size(options):
        pixels = math.prod(picture)
        tests.append([(axis,) for axis in range(ndim) if without[axis] in (picture, (pixels,))])
        colour = [(*picture, 3), (3, *picture), (*picture, 1), (1, *picture), (3 * pixels,)]
        tests.append([(axis,) for axis in range(ndim) if without[axis] in colour])
    if options.layout == "tracks" and ndim == 3 and shape[2] == 2:
        tests.append([(0,)])
    return next((fits[0] for fits in tests if len(fits) == 1), ())


def _default_axes(shape: tuple[int, ...], matlab: bool) -> tuple[int, ...]:
    ndim = len(shape)
    if 0 in shape or not (matlab or (ndim == 3 and shape[0] < max(shape))):
        return (0,)
    choices = []
    for axis in (0, ndim - 1):
        rest = "x".join(str(shape[other]) for other in _others(axis, ndim))
        meaning = f"samples of {int(rest):,} features" if ndim == 2 else f"images of {rest}"
        choices.append((f"--sample-axis {axis}", f"{shape[axis]:,} {meaning}"))
    if ndim == 3:
        choices += [
            (f"--feature-axis {axis}", f"{math.prod(shape) // shape[axis]:,} pixels of {shape[axis]} bands")
            for axis in (2, 0)
        ]
    raise AmbiguousInputError(f"the shape {list(shape)} does not say where the samples are", choices)


def _as_pictures(
    shape: tuple[int, ...],
    sample_axes: tuple[int, ...],
    rest: tuple[int, ...],
    picture: tuple[int, ...],
    order: str | None,
    matlab: bool,
) -> Arrangement:
    sides = tuple(shape[axis] for axis in rest)
    channels, remainder = divmod(math.prod(sides), picture[0] * picture[1])
    layout = Layout("image", picture[:2] if channels == 1 else (*picture[:2], channels))
    if not remainder and picture[2:] in ((), (channels,)):
        if len(sides) == 1 and (channels in (1, 3) or picture[2:]):
            return Arrangement(sample_axes, rest, layout, order == "F" or (order is None and matlab))
        if len(sides) in (2, 3) and sides[:2] == picture[:2]:
            return Arrangement(sample_axes, rest, layout)
        if len(sides) == 3 and sides[1:] == picture[:2]:
            return Arrangement(sample_axes, (*rest[1:], rest[0]), layout)
    raise InputError(
        f"--layout {'x'.join(map(str, picture))} means {math.prod(picture):,} pixels, "
        f"which does not fit samples of shape {list(sides)}"
    )


def _as_tracks(shape: tuple[int, ...], sample_axes: tuple[int, ...], rest: tuple[int, ...]) -> Arrangement:
    sides = tuple(shape[axis] for axis in rest)
    if math.prod(sides) % 2 or not (len(sides) == 1 or (len(sides) == 2 and 2 in sides)):
        raise InputError(f"--layout tracks needs samples of shape [frames, 2], not {list(sides)}")
    return Arrangement(
        sample_axes, rest if sides[-1] == 2 else rest[::-1], Layout("tracks", (math.prod(sides) // 2, 2))
    )
