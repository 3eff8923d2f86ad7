"""Single samples as small pictures: thumbnails, curves, bars or tracks."""

from dataclasses import dataclass

import numpy as np

from mwee_dask.frontends.report import pictures
from mwee_dask.layout import Layout

#: The SVG coordinates of a drawing. templates/parts.html has the same box.
WIDTH, HEIGHT = 240, 150
_MARGIN = 8
_POINTS = 116


@dataclass(frozen=True)
class Drawing:
    """A PNG's data URL, or else SVG paths: the sample's own, and faint ones to compare it with."""

    image: str = ""
    path: str = ""
    behind: str = ""
    #: The values at the bottom and the top of a curve.
    span: tuple[float, ...] = ()


class Painter:
    """Draws samples of one layout. ``samples`` are those on the page, and set the scale that they share."""

    def __init__(self, layout: Layout, samples: np.ndarray, side: int) -> None:
        self.layout, self._side = layout, side
        self._bounds = None
        if layout.kind == "tracks":
            self._bounds = np.array([_bounds(samples[:, axis::2]) for axis in (0, 1)]).T
        elif layout.kind == "signal" and len(samples):
            bounds, spans = _bounds(samples), [np.ptp(_bounds(sample)) for sample in samples]
            # Scale means nothing to the clustering, so it is shared only if that leaves the curves legible.
            self._bounds = bounds if np.ptp(bounds) < 4 * np.median(spans) else None

    def sample(self, sample: np.ndarray, peers: np.ndarray | None = None) -> Drawing:
        """``peers`` are typical samples of its cluster, the most typical first."""
        if self.layout.kind == "image":
            return Drawing(self._thumbnail(sample))
        if self.layout.kind == "flat":
            return Drawing(path=self._bars(sample))
        if self.layout.kind == "signal":
            span = tuple((_bounds(sample) if self._bounds is None else self._bounds).tolist())
            behind = "" if peers is None else self._curve(peers[0])
            return Drawing(path=self._curve(sample), behind=behind, span=span)
        return Drawing(path=self.tracks(sample[None]), behind="" if peers is None else self.tracks(peers, 3))

    def heat(self, values: np.ndarray) -> str:
        """A value from 0 to 1 for each feature: an image like the sample, or else a strip along it."""
        shape = self.layout.shape
        if self.layout.kind == "image":
            grid, side = np.fmax.reduce(values.reshape(*shape[:2], -1), axis=2), self._side
        else:
            grid, side = np.fmax.reduce(values.reshape(1, shape[0], -1), axis=2), WIDTH
        return pictures.shaded(pictures.shrunk(grid, side), pictures.REDS)

    def tracks(self, samples: np.ndarray, frames: int = 24, zoom: int = 1) -> str:
        """Paths in the frame that holds all tracks, with y pointing down as in a video."""
        assert self._bounds is not None
        low, high = self._bounds
        box, length = np.array([WIDTH, HEIGHT]), self.layout.shape[0]
        points = samples.reshape(len(samples), length, 2)[
            :, np.unique(np.linspace(0, length - 1, frames).astype(int))
        ]
        scale = ((box - 2 * _MARGIN) / (high - low)).min()
        return "".join(path(track) for track in zoom * (box / 2 + (points - (low + high) / 2) * scale))

    def _thumbnail(self, sample: np.ndarray) -> str:
        """With its contrast stretched, since the clustering ignores brightness too."""
        image = pictures.shrunk(sample.astype(np.float64).reshape(*self.layout.shape[:2], -1), self._side)
        colour = image.shape[2] in (3, 4)
        image = image[..., :3] if colour else image.mean(axis=2)
        low, high = _bounds(image, 0.005)
        image = (image - low) / (high - low)
        return pictures.coloured(image) if colour else pictures.shaded(image, pictures.GREYS)

    def _curve(self, sample: np.ndarray) -> str:
        places, least, most = _envelope(sample)
        heights = _height(
            np.column_stack([least, most]), *(_bounds(sample) if self._bounds is None else self._bounds)
        )
        if len(sample) <= 4 * _POINTS:
            return path(np.column_stack([places, heights.mean(axis=1)]))
        return path(np.column_stack([places.repeat(2), heights.ravel()]))

    def _bars(self, sample: np.ndarray) -> str:
        places, least, most = _envelope(sample)
        ends = np.column_stack([np.maximum(most, 0), np.minimum(least, 0)])
        ends, width = _height(ends, *_bounds(ends)), 0.8 * WIDTH / len(places)
        return "".join(
            f"M{x - width / 2:.0f} {top:.0f}h{width:.1f}V{bottom + 1:.0f}h-{width:.1f}z"
            for x, (top, bottom) in zip(places, ends, strict=True)
            if not np.isnan(top)
        )


def _bounds(values: np.ndarray, tail: float = 0) -> np.ndarray:
    """The least and the greatest value that is not missing, always apart."""
    known = values[~np.isnan(values)].astype(np.float64)
    if not len(known):
        return np.array([0.0, 1.0])
    low, high = np.quantile(known, [tail, 1 - tail])
    low, high = (low, high) if high > low else (known.min(), known.max())
    return np.array([low, high if high > low else low + max(abs(low), 1)])


def _envelope(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For equal stretches of the features: where each is drawn, and its least and greatest value."""
    starts = np.unique(np.arange(_POINTS) * len(sample) // _POINTS)
    least, most = (extreme.reduceat(sample.astype(np.float64), starts) for extreme in (np.fmin, np.fmax))
    return (np.arange(len(starts)) + 0.5) * WIDTH / len(starts), least, most


def _height(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return HEIGHT - _MARGIN - (values - low) / (high - low) * (HEIGHT - 2 * _MARGIN)


def path(points: np.ndarray) -> str:
    """A line through the points, broken where one is missing. A lone point shows as a dot."""
    parts, drawing = [], False
    for (x, y), known in zip(points.tolist(), ~np.isnan(points).any(axis=1), strict=True):
        if known:
            parts.append(f" {x:.0f} {y:.0f}" if drawing else f"M{x:.0f} {y:.0f}L{x:.0f} {y:.0f}")
        drawing = known
    return "".join(parts)
