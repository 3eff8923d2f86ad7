"""GeoTIFF and ENVI scenes, in one file or in a file for each band, read by rasterio a window at a time."""

import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import File, blaming, count, file_at, open_file, require, some
from mwee_dask.storage.readers.locate import TIFF_SIGNATURES, suffix
from mwee_dask.storage.readers.raster_bands import Bands, has_alpha
from mwee_dask.storage.readers.stored import MB, Box, InMemory, Stored, box_shape, judge_gaps
from mwee_dask.storage.stores import is_local

#: GDAL's own default for its cache of blocks is 5% of the machine's memory, in each process.
_CACHE_BYTES = 32 * MB
_MOST_OPEN_FILES = 32
_DRIVERS = {".png": "PNG", ".jp2": "JP2OpenJPEG"}


def _open(location: str, page: int = 0) -> Any:
    """The driver is named, since some of GDAL's others follow references to other files and hosts."""
    rasterio = require("rasterio", "rasters")
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    drivers = [_DRIVERS[kind]] if (kind := suffix(location)) in _DRIVERS else ["GTiff", "ENVI"]
    if page:
        return rasterio.open(f"GTIFF_DIR:{page}:{location}", driver="GTiff")
    folder, _, name = location.rpartition("/")

    def remote(asked: str, mode: str = "rb") -> IO[bytes]:
        if not asked.startswith(Path(name).stem):  # The raster itself, or a header or mask beside it.
            raise FileNotFoundError(asked)
        return open_file(f"{folder}/{asked}")

    # Listing a large folder for each of its files would take quadratic time.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        if is_local(location):
            return rasterio.io.DatasetReader(location, driver=drivers)
        with open_file(location) as stream:
            is_tiff = stream.read(4) in TIFF_SIGNATURES
        return rasterio.open(name, driver=drivers[0 if is_tiff else -1], opener=remote)


@contextmanager
def opened(location: str, page: int = 0) -> Iterator[Any]:
    with blaming(location, "a raster"), _open(location, page) as dataset:
        yield dataset


class Raster(Stored):
    """``[band, y, x]``, from the bands of one or more files that cover the same ground."""

    def __init__(self, parts: Sequence[Bands]) -> None:
        self.parts, finest = parts, max(parts, key=lambda part: part.size)
        self.shape = (sum(len(part.indexes) for part in parts), *finest.size)
        self.chunks = (len(finest.indexes) if finest.interleaved else 1, *finest.block)
        marks = {str(part.nodata) for part in parts}
        self.as_floats = len(marks) > 1 or any(part.needs_floats for part in parts)
        self.dtype = np.result_type(*(part.dtype for part in parts), *[np.float32] * self.as_floats)
        self.attrs = dict(finest.georeference) | ({} if self.as_floats else {"nodata": finest.nodata})
        self.notes = [note for part in parts for note in part.notes][:10]
        self.files = [file for part in parts for file in part.files]
        self.is_local = is_local(finest.location)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("attrs", "files", "_open")}

    @contextmanager
    def _dataset(self, part: Bands) -> Iterator[Any]:
        """GDAL's datasets serve one thread each. They stay open for as long as this object lives."""
        if not self.is_local or len(self.parts) > _MOST_OPEN_FILES:
            with opened(part.location, part.page) as dataset:
                yield dataset
            return
        held, key = vars(self).setdefault("_open", {}), (threading.get_ident(), part.location, part.page)
        with blaming(part.location, "a raster"):
            if key not in held:
                held[key] = _open(part.location, part.page)
            yield held[key]

    def read(self, box: Box) -> np.ndarray:
        values, first = np.empty(box_shape(box), self.dtype), 0
        for part in self.parts:
            start, stop = max(box[0].start, first), min(box[0].stop, first + len(part.indexes))
            if start < stop and values.size:
                out = values[start - box[0].start : stop - box[0].start]
                with self._dataset(part) as dataset:
                    bands = slice(start - first, stop - first)
                    part.read(dataset, (bands, *box[1:]), self.shape[1:], out, self.as_floats)
            first += len(part.indexes)
        return values

    @property
    def decode_bytes(self) -> int:
        return super().decode_bytes + min(self.nbytes, _CACHE_BYTES)

    def serves_rows(self, sample_axes: Sequence[int]) -> bool:
        few = self.is_local and len(self.parts) <= _MOST_OPEN_FILES
        return few and not self.has_tall_chunks(sample_axes)

    def verify(self, gaps_are_meant: bool, nodata: Sequence[float]) -> list[str]:
        notes = list(self.notes)
        for part in self.parts:
            with opened(part.location, part.page) as dataset:
                if part.nodata is None and not part.masked and (absent := part.absent_blocks(dataset)):
                    notes += judge_gaps(f"{count(absent, 'block')} never written", 0, gaps_are_meant, nodata)
        return notes


def raster_members(file: File) -> dict[str, Stored]:
    with opened(file.location) as dataset:
        if (pages := len(dataset.subdatasets)) > 1:
            return _page_members(file.location, pages)
        bands = Bands(dataset, file.location, has_alpha([dataset]))
        return _scene([bands], bands.names(dataset), *bands.wavelengths(dataset))


def _page_members(location: str, pages: int) -> dict[str, Stored]:
    """A stack has no names for its axes, since its pages may be bands or pictures."""
    if not is_local(location):
        raise InputError("has several pages, which can only be read from a local disk")
    parts = []
    for page in range(1, pages + 1):
        with opened(location, page) as dataset:
            parts.append(Bands(dataset, location, False, page))
    if len({part.size for part in parts}) > 1 or any(len(part.indexes) > 1 for part in parts):
        raise InputError("has pages that differ in size or are in colour: save one image in each file")
    return {"": Raster(parts)}


def band_members(files: Sequence[File]) -> dict[str, Stored]:
    """Bands go in the order of the numbers in their files' names: B2 comes before B10."""
    locations = sorted((file.location for file in files), key=_natural)
    parts, names, grounds = [], [], []
    for location, name in zip(locations, _band_names(locations), strict=True):
        with opened(location) as dataset:
            parts.append(part := Bands(dataset, location, has_alpha([dataset])))
            names += [name] if len(part.indexes) == 1 else [f"{name}:{band}" for band in part.names(dataset)]
            grounds.append((dataset.crs, np.array(dataset.bounds), min(dataset.res)))
    crs, bounds, pixel = grounds[0]
    for location, ground in zip(locations, grounds, strict=True):
        if ground[0] != crs or np.abs(ground[1] - bounds).max() > pixel / 2:
            raise InputError(f"{location} covers other ground than {locations[0]}: add --exclude GLOB")
    members = _scene(parts, names, None, "")
    scene: Any = members[""]
    scene.notes.insert(0, f"the files are bands, in this order: {some(names, 12)}")
    if coarse := sum(part.size != scene.shape[1:] for part in parts):
        scene.notes.append(f"the pixels of {count(coarse, 'coarser file')} are repeated to fit the finest")
    return members


def are_bands(files: Sequence[File]) -> bool:
    """Whether these are single bands that all lie at one place on the ground."""
    places = set()
    for file in files:
        with opened(file.location) as dataset:
            places.add(tuple(dataset.bounds))
            if dataset.count > 1 or not dataset.crs or len(places) > 1:
                return False
    return True


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.rpartition(".")[0])]


def _band_names(locations: Sequence[str]) -> list[str]:
    """The words in which the files' names differ, so that another scene's bands are called the same."""
    words = [re.split(r"[/_]", location.rpartition(".")[0]) for location in locations]
    places = range(min(map(len, words)))
    start = next((at for at in places if len({parts[at] for parts in words}) > 1), 0)
    end = next((at for at in places if len({parts[-1 - at] for parts in words}) > 1), 0)
    return ["_".join(parts[start : len(parts) - end]) for parts in words]


def _scene(
    parts: list[Bands], names: list[str], wavelengths: list[float] | None, units: str
) -> dict[str, Stored]:
    raster = Raster(parts)
    raster.dims = ("band", "y", "x")
    raster.files = [*raster.files, *filter(None, (file_at(part.location) for part in parts))]
    members: dict[str, Stored] = {"": raster, "band": InMemory(np.array(names, object))}
    if wavelengths:
        members["wavelength"] = InMemory(np.array(wavelengths))
        members["wavelength"].attrs = {"units": units}
    if "affine" in raster.attrs:
        a, b, c, d, e, f = raster.attrs["affine"]
        if not (b or d):
            members["y"] = InMemory(f + e * (np.arange(raster.shape[1]) + 0.5))
            members["x"] = InMemory(c + a * (np.arange(raster.shape[2]) + 0.5))
    return members
