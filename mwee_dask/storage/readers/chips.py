"""A folder of small rasters, one sample each, with all their bands at full depth."""

from collections.abc import Iterator

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.files import count
from mwee_dask.storage.readers.images import SEVERAL_FRAMES, PictureFolder, check_pixels, resized, spread
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.raster_bands import Bands, has_alpha
from mwee_dask.storage.readers.rasters import opened
from mwee_dask.storage.readers.stored import whole

#: The weights of red, green and blue in grey, as Pillow has them.
_LUMA = (0.299, 0.587, 0.114)


class ChipInput(PictureFolder):
    def __init__(self, found: Located, options: ReadOptions) -> None:
        alpha, self.parts = has_alpha(_datasets(spread(found))), {}
        for name, file in found.files.items():
            with opened(file.location) as dataset:
                check_pixels(*dataset.shape)
                if len(dataset.subdatasets) > 1:
                    raise InputError(SEVERAL_FRAMES)
                self.parts[name] = Bands(dataset, file.location, alpha)
        kinds = {(len(part.indexes), part.dtype): name for name, part in self.parts.items()}
        if len(kinds) > 1:
            words = ", ".join(f"{name} has {count(n, 'band')} of {type}" for (n, type), name in kinds.items())
            raise InputError(f"the images differ in depth ({words}): convert them, or add --exclude GLOB")
        bands, dtype = next(iter(kinds))
        self.grey = options.grey and bands > 1
        if self.grey and bands != 3:
            raise InputError(f"--grey needs red, green and blue, and these images have {bands} bands")
        parts = self.parts.values()
        self.as_floats = any(part.needs_floats or part.nodata is not None for part in parts)
        if self.as_floats or self.grey or options.resize:
            dtype = np.promote_types(dtype, np.float32)
        sizes = {name: part.size for name, part in self.parts.items()}
        super().__init__(found, options, sizes, 1 if self.grey else bands, dtype)
        self.notes += dict.fromkeys(note for part in parts for note in part.notes)

    def stored_blocks(self) -> Iterator[np.ndarray]:
        for part in self.parts.values():
            bands = np.empty((len(part.indexes), *part.size), self.decoding.stored_type)
            with opened(part.location) as dataset:
                part.read(dataset, whole(bands.shape), part.size, bands, self.as_floats)
            if self.grey:
                bands = np.tensordot([_LUMA], bands, 1)
            if part.size != self.size:
                from PIL import Image

                bands = np.stack([resized(Image.fromarray(band.astype("f4")), self.size) for band in bands])
            yield bands.transpose(1, 2, 0).reshape(1, -1)


def _datasets(locations: list[str]) -> Iterator[object]:
    for location in locations:
        with opened(location) as dataset:
            yield dataset
