"""Colours, and arrays as inline PNG images."""

import base64
import colorsys
import io

import numpy as np
from PIL import Image

_PALETTE = [
    *("#3a6ea5", "#e0913a", "#4d9a7c", "#c4584f", "#8470b0", "#6db5cf"),
    *("#b9a23c", "#d486ae", "#96684a", "#93bb6a", "#2aa9a4", "#e8bf94"),
]
_NO_CLUSTER = "#8e949c"
#: Ramps from 0 to 1: blue for what holds clusters together, and red for what is amiss.
BLUES = ("#ffffff", "#a9c4e0", "#3a6ea5", "#14283f")
REDS = ("#fdf9f4", "#f3c893", "#cf5f3c", "#5e1a1c")
RIGHT_WRONG = ("#c9d6e6", "#c4281c")
GREYS = ("#000000", "#ffffff")
MISSING = "#6db5cf"
_LEVELS = 64


def cluster_colour(label: int) -> str:
    if label < len(_PALETTE):
        return _NO_CLUSTER if label < 0 else _PALETTE[label]
    parts = colorsys.hls_to_rgb(label * 0.381966 % 1, (0.42, 0.54, 0.66)[label % 3], 0.55)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def _rgb(colours: list[str] | tuple[str, ...]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)


def _png(pixels: np.ndarray, palette: np.ndarray | None = None) -> str:
    """A data URL for uint8 ``[H, W, 3]``, or ``[H, W]`` with a palette."""
    image, content = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    image.save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _levels(values: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(values).clip(0, 1) * (_LEVELS - 1)).astype(np.uint8)


def shaded(values: np.ndarray, ramp: tuple[str, ...], missing: str = MISSING) -> str:
    """Values ``[H, W]`` from 0 to 1 along a ramp; NaN is missing."""
    stops, places = _rgb(ramp), np.linspace(0, len(ramp) - 1, _LEVELS)
    palette = np.column_stack([np.interp(places, range(len(ramp)), channel) for channel in stops.T])
    palette = np.vstack([palette.round().astype(np.uint8), _rgb([missing])])
    return _png(np.where(np.isnan(values), np.uint8(_LEVELS), _levels(values)), palette)


def coloured(values: np.ndarray) -> str:
    """Red, green and blue ``[H, W, 3]`` from 0 to 1; NaN is missing."""
    pixels = _levels(values) * np.uint8(256 // _LEVELS)
    pixels[np.isnan(values).any(axis=2)] = _rgb([MISSING])
    return _png(pixels)


def labelled(labels: np.ndarray) -> str:
    """Labels ``[H, W]`` in their clusters' colours."""
    present, places = np.unique(labels, return_inverse=True)
    palette, places = _rgb([cluster_colour(int(label)) for label in present]), places.reshape(labels.shape)
    return _png(places.astype(np.uint8), palette) if len(present) <= 256 else _png(palette[places])


def shrunk(values: np.ndarray, side: int) -> np.ndarray:
    """Means over squares, so that neither of the first two axes is longer than ``side``. NaN is left out."""
    step = -(-max(values.shape[:2]) // side)
    sums, counts = np.nan_to_num(values), (~np.isnan(values)).astype(np.float32)
    for axis in (0, 1):
        starts = np.arange(0, values.shape[axis], step)
        sums, counts = (np.add.reduceat(part, starts, axis) for part in (sums, counts))
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
