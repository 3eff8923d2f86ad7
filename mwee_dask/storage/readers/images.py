"""A folder of image files, one sample each."""

import logging
import math
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.limits import MAX_FEATURES, MAX_IMAGE_PIXELS
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import Arrangement, arrange, parse_size
from mwee_dask.storage.readers.decoding import Decoding
from mwee_dask.storage.readers.files import blaming, count, open_file, require, some
from mwee_dask.storage.readers.inputs import Origin, StreamedInput
from mwee_dask.storage.readers.locate import Located, suffix
from mwee_dask.storage.readers.raster_bands import is_transparency
from mwee_dask.storage.readers.stored import InMemory

#: Only these are tried, whatever a file claims to be: Pillow hands some others to outside programs.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
#: The modes that images are brought to, and the type of their pixels.
_TYPES = {"L": np.uint8, "RGB": np.uint8, "I;16": np.uint16, "I": np.int32, "F": np.float32}
_ORIENTATION, _BITS, _SAMPLES, _SAMPLE_FORMAT = 274, 258, 277, 339
#: TIFF tags that place an image on the ground, and those of GDAL for scales and the no-data value.
_PLACE_TAGS, _GDAL_TAGS = {33550, 33922, 34264, 34735}, {42112, 42113}
#: What lies behind transparent pixels. Both black ink and white show on it.
_BACKGROUND = (128, 128, 128, 255)
SEVERAL_FRAMES = "has several frames: save one image in each file, or the stack as an array"


class NoPictureError(InputError):
    """A raster, of which Pillow would drop bands, depth or the no-data value."""


def check_pixels(height: int, width: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise InputError(f"has {height}x{width} pixels, and the limit is {MAX_IMAGE_PIXELS:,}")


def spread(found: Located) -> list[str]:
    """A few of the files, from all over the folder."""
    return [file.location for file in list(found.files.values())[:: max(1, len(found.files) // 32)]]


def resized(image: Any, size: tuple[int, ...]) -> Any:
    from PIL.Image import Resampling

    image = image.convert("I") if image.mode.startswith("I;") else image
    shrinks = size[0] <= image.height and size[1] <= image.width
    exact = shrinks and not (image.height % size[0] or image.width % size[1])
    method = Resampling.BOX if shrinks else Resampling.BILINEAR
    return image.resize(size[::-1], method, reducing_gap=1.0 if exact else None)


class ImageReader:
    def __init__(self) -> None:
        self.pillow = require("PIL.Image", "images")
        self.operations = require("PIL.ImageOps", "images")
        self.pillow.init()
        logging.getLogger("PIL.TiffImagePlugin").setLevel(
            logging.CRITICAL
        )  # It logs each file of many bands.
        self.formats = [name for name in _FORMATS if name in self.pillow.OPEN]

    @contextmanager
    def opened(self, location: str) -> Iterator[Any]:
        with blaming(location, "an image"), open_file(location) as stream:
            try:
                image = self.pillow.open(stream, formats=self.formats)
            except self.pillow.DecompressionBombError as error:
                raise InputError(f"has more pixels than the limit, {MAX_IMAGE_PIXELS:,}") from error
            except self.pillow.UnidentifiedImageError as error:
                kind = NoPictureError if suffix(location) in (".tif", ".tiff") else InputError
                raise kind("is empty, damaged or not an image") from error
            yield image

    def is_georeferenced(self, location: str) -> bool:
        try:
            with self.opened(location) as image:
                return image.format == "TIFF" and bool(_PLACE_TAGS & image.tag_v2.keys())
        except NoPictureError:
            return True  # It may be: only rasterio can tell.

    def has_band_called_alpha(self, locations: list[str]) -> bool:
        alphas = []
        for location in locations:
            with self.opened(location) as image:
                if image.format == "TIFF" and image.mode in ("RGBA", "LA"):
                    alphas.append(np.asarray(image.getchannel("A")))
        return bool(alphas) and not is_transparency(alphas)

    def describe(self, location: str) -> tuple[tuple[int, int], str, bool]:
        """The upright height and width, the mode, and whether it has transparency."""
        with self.opened(location) as image:
            width, height = image.size
            check_pixels(height, width)
            if image.format != "MPO" and getattr(image, "is_animated", False) and not _has_overviews(image):
                raise InputError(SEVERAL_FRAMES)
            if _is_raster(image):
                raise NoPictureError("is no plain picture")
            size, mode = (width, height) if _orientation(image) > 4 else (height, width), _mode(image)
            return size, mode, mode in ("L", "RGB") and image.has_transparency_data

    def pixels(
        self, location: str, mode: str | None = None, size: tuple[int, ...] | None = None
    ) -> np.ndarray:
        with self.opened(location) as image:
            if _orientation(image) > 1:
                image = self.operations.exif_transpose(image)
            if mode in ("L", "RGB") and image.has_transparency_data:
                background = self.pillow.new("RGBA", image.size, _BACKGROUND)
                image = self.pillow.alpha_composite(background, image.convert("RGBA"))
            if mode in ("L", "RGB") and image.mode != mode:
                image = image.convert(mode)
            return np.asarray(resized(image, size) if size and size != image.size[::-1] else image)


def _has_overviews(image: Any) -> bool:
    """A raster's further frames may be its mask or smaller copies, which rasterio tells from pages."""
    return image.format == "TIFF" and _is_raster(image)


def _is_raster(image: Any) -> bool:
    if image.format == "PNG":  # Pillow reads 16 bits of grey, but only 8 of colour.
        return image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0][3])
    if image.format != "TIFF":
        return False
    tags = image.tag_v2
    bands, bits = tags.get(_SAMPLES, 1), max(tags.get(_BITS, (1,)))
    is_exact = bits <= 8 or bands == 1
    is_signed = tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    if (
        bands != len(image.getbands())
        or image.mode == "RGBX"
        or not is_exact
        or (image.mode == "L" and is_signed)
    ):
        return True
    if image.mode == "I" and bits == 32 and not is_signed:
        return True
    return image.mode != "P" and bool(
        _GDAL_TAGS & tags.keys() or (_PLACE_TAGS & tags.keys() and image.is_animated)
    )


def _orientation(image: Any) -> int:
    # Pillow turns a TIFF upright by itself.
    return image.getexif().get(_ORIENTATION, 1) if "exif" in image.info and image.format != "TIFF" else 1


def _mode(image: Any) -> str:
    if image.mode == "P":
        palette = np.reshape(image.getpalette(), (-1, 3))
        return "L" if (palette == palette[:, :1]).all() else "RGB"
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        return "I;16"
    return {"1": "L", "L": "L", "LA": "L", "I": "I", "F": "F"}.get(image.mode, "RGB")


class PictureFolder(StreamedInput):
    """Files that are a sample each. ``sizes`` are their upright heights and widths, by their names."""

    def __init__(
        self,
        found: Located,
        options: ReadOptions,
        sizes: dict[str, tuple[int, int]],
        channels: int,
        dtype: np.dtype,
    ) -> None:
        size = None if options.resize is None else parse_size(options.resize)
        if options.resize is not None and len(size or ()) != 2:
            raise InputError(f"--resize takes a size such as 96x84, not {options.resize!r}")
        if len(found.files) == 1:
            raise InputError("is one image: give the folder that holds them all")
        largest = max(sizes, key=lambda name: math.prod(sizes[name]))
        height, width = size or sizes[largest]
        if height * width > MAX_FEATURES:
            raise InputError(
                f"{largest} would be a sample of {height}x{width} pixels, and the limit is "
                f"{MAX_FEATURES:,} features: choose a smaller size with --resize HxW"
            )
        self.size = size or _common_size(sizes)
        shape = (len(sizes), *self.size, *[channels] * (channels > 1))
        # The axes are known, so a tiny picture is never mistaken for one with its channels first.
        options = replace(options, sample_axis="0", layout=options.layout or "x".join(map(str, self.size)))
        layout = arrange(shape, options).layout
        origin = Origin(found.location, "images", list(found.files.values()), details={"n_files": len(sizes)})
        decoding = Decoding.of(dtype, {}, options.nodata)
        super().__init__(origin, (len(sizes), layout.size), Arrangement((0,), (1,), layout), decoding)
        self.names = InMemory(
            np.array([name.encode(errors="backslashreplace").decode() for name in sizes], object)
        )


class ImageInput(PictureFolder):
    """Pictures as a viewer shows them. Raises `NoPictureError` if the files hold more than that."""

    def __init__(self, found: Located, options: ReadOptions) -> None:
        self.reader, self.files = ImageReader(), found.files
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", self.reader.pillow.DecompressionBombWarning)
            kinds = {name: self.reader.describe(file.location) for name, file in self.files.items()}
        transparent = sum(alpha for *_, alpha in kinds.values())
        if transparent and self.reader.has_band_called_alpha(spread(found)):
            raise NoPictureError("its last band holds data")
        self.mode = _common_mode(kinds, options.grey)
        sizes = {name: size for name, (size, *_) in kinds.items()}
        super().__init__(found, options, sizes, 3 if self.mode == "RGB" else 1, np.dtype(_TYPES[self.mode]))
        if self.mode == "RGB" and (grey := sum(mode == "L" for _, mode, _ in kinds.values())):
            self.notes.append(f"{count(grey, 'grey image')} read as colour; --grey makes them all grey")
        if transparent:
            self.notes.append(f"{count(transparent, 'image')} with transparency read as shown on mid-grey")

    def stored_blocks(self) -> Iterator[np.ndarray]:
        for file in self.files.values():
            yield self.reader.pixels(file.location, self.mode, self.size).reshape(1, -1)


def _common_size(sizes: dict[str, tuple[int, int]]) -> tuple[int, ...]:
    usual, number = Counter(sizes.values()).most_common(1)[0]
    odd = [f"{name} ({size[0]}x{size[1]})" for name, size in sizes.items() if size != usual]
    if odd:
        text = f"{usual[0]}x{usual[1]}"
        raise InputError(
            f"{number:,} of {len(sizes):,} images are {text}, but not {some(odd)}: "
            f"add --exclude GLOB to leave such files out, or --resize {text}"
        )
    return usual


def _common_mode(kinds: dict[str, tuple[tuple[int, int], str, bool]], grey: bool) -> str:
    examples = {mode: name for name, (_, mode, _) in kinds.items()}
    if examples.keys() <= {"L", "RGB"}:
        return "L" if grey or "RGB" not in examples else "RGB"
    if len(examples) > 1:
        found = ", ".join(f"{name} is {np.dtype(_TYPES[mode])}" for mode, name in examples.items())
        raise InputError(f"the images differ in depth ({found}): convert them, or add --exclude GLOB")
    return next(iter(examples))
