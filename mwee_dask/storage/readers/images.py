"""A folder of image files, one sample each."""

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
from mwee_dask.storage.readers.files import blaming, count, open_file, require, some
from mwee_dask.storage.readers.inputs import Origin, StreamedInput
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.samples import Decoding
from mwee_dask.storage.readers.stored import InMemory

#: Only these are tried, whatever a file claims to be: Pillow hands some others to outside programs.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
#: The modes that images are brought to, and the type of their pixels.
_TYPES = {"L": np.uint8, "RGB": np.uint8, "I;16": np.uint16, "I": np.int32, "F": np.float32}
_ORIENTATION = 0x0112


class ImageReader:
    def __init__(self) -> None:
        self.pillow = require("PIL.Image", "images")
        self.operations = require("PIL.ImageOps", "images")
        self.pillow.init()
        self.formats = [name for name in _FORMATS if name in self.pillow.OPEN]

    @contextmanager
    def opened(self, location: str) -> Iterator[Any]:
        with blaming(location, "an image"), open_file(location) as stream:
            try:
                image = self.pillow.open(stream, formats=self.formats)
            except self.pillow.DecompressionBombError as error:
                raise InputError(f"has more pixels than the limit, {MAX_IMAGE_PIXELS:,}") from error
            except self.pillow.UnidentifiedImageError as error:
                raise InputError("is empty, damaged or not an image") from error
            yield image

    def describe(self, location: str) -> tuple[tuple[int, int], str, bool]:
        """The upright height and width, the mode, and whether it has transparency."""
        with self.opened(location) as image:
            width, height = image.size
            if width * height > MAX_IMAGE_PIXELS:
                raise InputError(f"has {height}x{width} pixels, and the limit is {MAX_IMAGE_PIXELS:,}")
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError("has several frames: save one image in each file, or the stack as an array")
            size = (width, height) if _orientation(image) > 4 else (height, width)
            return size, _mode(image), image.mode in ("RGBA", "LA", "PA")

    def pixels(
        self, location: str, mode: str | None = None, size: tuple[int, ...] | None = None
    ) -> np.ndarray:
        with self.opened(location) as image:
            if _orientation(image) > 1:
                image = self.operations.exif_transpose(image)
            if mode in ("L", "RGB") and image.mode != mode:
                image = image.convert("RGBA" if image.mode == "P" else mode).convert(mode)
            if size and size != image.size[::-1]:
                image = image.convert("I") if image.mode.startswith("I;") else image
                shrinks = size[0] <= image.height and size[1] <= image.width
                method = self.pillow.Resampling.BOX if shrinks else self.pillow.Resampling.BILINEAR
                exact = shrinks and not (image.height % size[0] or image.width % size[1])
                image = image.resize(size[::-1], method, reducing_gap=1.0 if exact else None)
            return np.asarray(image)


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


class ImageInput(StreamedInput):
    def __init__(self, found: Located, options: ReadOptions) -> None:
        size = None if options.resize is None else parse_size(options.resize)
        if options.resize is not None and len(size or ()) != 2:
            raise InputError(f"--resize takes a size such as 96x84, not {options.resize!r}")
        if len(found.files) == 1:
            raise InputError("is one image: give the folder that holds them all")
        self.reader, self.files = ImageReader(), found.files
        kinds = self._describe(size)
        self.size, self.mode = size or _common_size(kinds), _common_mode(kinds, options.grey)
        shape = (len(kinds), *self.size, *((3,) if self.mode == "RGB" else ()))
        # The axes are known, so a tiny picture is never mistaken for one with its channels first.
        options = replace(options, sample_axis="0", layout=options.layout or "x".join(map(str, self.size)))
        layout = arrange(shape, options).layout
        origin = Origin(found.location, "images", list(found.files.values()), details={"n_files": len(kinds)})
        decoding = Decoding.of(InMemory(np.empty(0, _TYPES[self.mode])), options.nodata)
        super().__init__(origin, (len(kinds), layout.size), Arrangement((0,), (1,), layout), decoding)
        self.names = InMemory(
            np.array([name.encode(errors="backslashreplace").decode() for name in kinds], object)
        )
        if self.mode == "RGB" and (grey := sum(mode == "L" for _, mode, _ in kinds.values())):
            self.notes.append(f"{count(grey, 'grey image')} read as colour; --grey makes them all grey")
        if transparent := sum(alpha for *_, alpha in kinds.values()):
            self.notes.append(f"the alpha channel of {count(transparent, 'image')} is left out")

    def _describe(self, resize: tuple[int, ...] | None) -> dict[str, tuple[tuple[int, int], str, bool]]:
        kinds = {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", self.reader.pillow.DecompressionBombWarning)
            for name, file in self.files.items():
                kinds[name] = self.reader.describe(file.location)
                height, width = resize or kinds[name][0]
                if height * width > MAX_FEATURES:
                    raise InputError(
                        f"{name} would be a sample of {height}x{width} pixels, and the limit is "
                        f"{MAX_FEATURES:,} features: choose a smaller size with --resize HxW"
                    )
        return kinds

    def stored_blocks(self) -> Iterator[np.ndarray]:
        for file in self.files.values():
            yield self.reader.pixels(file.location, self.mode, self.size).reshape(1, -1)


def _common_size(kinds: dict[str, tuple[tuple[int, int], str, bool]]) -> tuple[int, ...]:
    usual, number = Counter(size for size, *_ in kinds.values()).most_common(1)[0]
    odd = [f"{name} ({size[0]}x{size[1]})" for name, (size, *_) in kinds.items() if size != usual]
    if odd:
        text = f"{usual[0]}x{usual[1]}"
        raise InputError(
            f"{number:,} of {len(kinds):,} images are {text}, but not {some(odd)}: "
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
