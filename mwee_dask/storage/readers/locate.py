"""From INPUT as typed to the files it names, and their format."""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import File, count, file_at, files_under, open_file, some
from mwee_dask.storage.stores import filesystem

_SUFFIXES = {
    "npy": ".npy",
    "npz": ".npz",
    "mat": ".mat",
    "hdf5": ".h5 .hdf5 .hdf .he5 .h5ad .h5mu .loom",
    "netcdf": ".nc .nc4 .cdf .netcdf",
    "raster": ".hdr",
    "mtx": ".mtx",
    "arrow": ".arrow .arrows .feather .ipc",
    "parquet": ".parquet .parq .pq",
    "csv": ".csv .tsv .tab",
    "image": ".png .jpg .jpeg .jpe .jfif .pgm .ppm .pbm .pnm .bmp .tif .tiff .gif .webp .jp2 .avif",
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
    b"MATLAB 5.0 MAT": "mat",
    b"\x89HDF\r\n": "hdf5",
    b"PAR1\x15": "parquet",
    b"ARROW1": "arrow",
    b"%%MatrixMarket": "mtx",
    **dict.fromkeys((b"CDF\x01", b"CDF\x02", b"CDF\x05"), "netcdf"),
    **dict.fromkeys(TIFF_SIGNATURES, "raster"),
}
_REFUSED = {
    b"\x80": "is a pickle, which is never loaded. Save the array with numpy.save",
    b"\x0e\x03\x13\x01": "is HDF4. Convert it to netCDF or GeoTIFF",
    b"\xd0\xcf\x11\xe0": "is a spreadsheet. Save it as CSV",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the data with git lfs pull",
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_10X_LIST = re.compile(r"(barcodes|features|genes)\.tsv(\.gz)?$")
_ENVI_DATA = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".envi")
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
#: How each format is called in messages.
KINDS = {
    "zarr": "a zarr store",
    "npy": "a .npy file",
    "npz": "a .npz file",
    "mat": "a MATLAB file",
    "mat73": "a MATLAB 7.3 file",
    "hdf5": "an HDF5 file",
    "netcdf": "a netCDF file",
    "raster": "a raster",
    "mtx": "a Matrix Market file",
    "parquet": "a Parquet file",
    "arrow": "an Arrow file",
    "csv": "a text table",
    "image": "an image",
}


@dataclass
class Located:
    """``files`` are in sorted order, by their paths from the folder that they share."""

    location: str
    format: str
    files: dict[str, File]
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> File:
        return next(iter(self.files.values()))


def locate(location: str, exclude: Sequence[str] = (), skip: Sequence[str] = ()) -> Located:
    """``location`` is absolute. The files in ``skip`` hold no samples, but such things as their labels."""
    fs, path = filesystem(location)
    if is_zarr(location):
        return Located(location, "zarr", {"": File(location, 0, "")})
    try:
        info = fs.info(path)
    except FileNotFoundError:
        bucket = path.partition("/")[0]
        if "s3" in fs.protocol and not fs.exists(bucket):
            raise InputError(f"the bucket {bucket} does not exist") from None
        if not glob.has_magic(path):
            raise InputError("no such file or folder") from None
        return _select(location, _matches(location), exclude, skip, picked=True)
    if fs.isdir(path):
        return _select(location, files_under(location), exclude, skip, picked=False)
    file = _envi_data(File.of(location, info))
    return Located(location, format_of(file), {path.rpartition("/")[2]: file})


def _envi_data(file: File) -> File:
    """The data file that an ENVI header describes; any other file itself."""
    if suffix(file.location) != ".hdr":
        return file
    for end in (*_ENVI_DATA, *map(str.upper, _ENVI_DATA[1:])):
        if data := file_at(file.location[:-4] + end):
            return data
    raise InputError(f"is an ENVI header with no data file beside it ({', '.join(_ENVI_DATA[1:])})")


def _has_envi_header(location: str) -> bool:
    stems = {location, location.removesuffix(PurePosixPath(location).suffix)}
    return any(file_at(stem + end) for stem in stems for end in (".hdr", ".HDR"))


def is_zarr(location: str) -> bool:
    fs, path = filesystem(location)
    return any(fs.exists(f"{path}/{mark}") for mark in _ZARR_MARKS)


def suffix(name: str) -> str:
    stem, dot, last = name.rpartition("/")[2].lower().rpartition(".")
    if dot + last in COMPRESSIONS:
        return suffix(stem)
    return dot + last if stem else ""


def format_of(file: File) -> str:
    """By the first bytes, else by the name. What is neither known nor binary is a text table."""
    with open_file(file.location) as stream:
        start = stream.read(520)
    if not start:
        raise InputError("is empty")
    if start.startswith(b"MATLAB") and start[512:].startswith(b"\x89HDF"):
        return "mat73"
    named = named_format(file.location) or "csv"
    if (
        named == "csv"
        and suffix(file.location) not in (".csv", ".tsv", ".txt")
        and _has_envi_header(file.location)
    ):
        return "raster"
    if named == "netcdf" and start.startswith(b"\x89HDF"):
        return named
    for signature, cause in _REFUSED.items():
        if start.startswith(signature):
            raise InputError(cause)
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), named)


def named_format(name: str) -> str | None:
    return _FORMAT_OF_SUFFIX.get(suffix(name))


def glob_matches(pattern: str) -> Iterator[tuple[str, File, bool]]:
    """Each match's path from the folder that all share, the match, and whether it is a folder."""
    fs, path = filesystem(pattern)
    root = path.rpartition("/")[0]
    while glob.has_magic(root) and not fs.isdir(root):  # A folder that exists is never a pattern.
        root = root.rpartition("/")[0]
    folder = pattern[: len(pattern) - len(path) + len(root)]
    for match, info in fs.glob(glob.escape(root) + path[len(root) :], detail=True).items():
        name = match[len(root) :].strip("/")
        location, is_folder = f"{folder}/{name}", info["type"] == "directory"
        yield name, File(location, 0, "") if is_folder else File.of(location, info), is_folder


def _matches(pattern: str) -> dict[str, File]:
    found: dict[str, File] = {}
    for name, match, is_folder in glob_matches(pattern):
        if is_folder:
            found |= {f"{name}/{inner}": file for inner, file in files_under(match.location).items()}
        else:
            found[name] = match
    if not found:
        raise InputError("no file matches")
    return dict(sorted(found.items()))


def _select(
    location: str, files: dict[str, File], exclude: Sequence[str], skip: Sequence[str], picked: bool
) -> Located:
    """Keep the files of one format. Where a glob ``picked`` them, their names need not say which."""
    files = {name: file for name, file in files.items() if file.location not in skip and not is_litter(name)}
    notes = []
    for pattern in exclude:
        dropped = {name for name in files if is_excluded(name, pattern)}
        notes.append(f"--exclude {pattern} left out {count(len(dropped), 'file')}")
        files = {name: file for name, file in files.items() if name not in dropped}
    files, stores = fold_stores(files)
    formats = {name: "zarr" if name in stores else named_format(name) for name in files}
    if "mtx" in formats.values():  # The lists of barcodes and genes belong to their matrix.
        files = {name: file for name, file in files.items() if not _10X_LIST.search(name)}
        formats = {name: formats[name] for name in files}
    tally = Counter(filter(None, formats.values()))
    if not tally and picked and files:
        return Located(location, format_of(next(iter(files.values()))), files, notes)
    if (
        not tally
        and files
        and not suffix(name := next(reversed(files)))
        and format_of(files[name]) == "parquet"
    ):
        formats = {
            name: None if suffix(name) else "parquet" for name in files
        }  # As Hive and Trino name them.
        tally = Counter(filter(None, formats.values()))
    if not tally:
        raise InputError(f"holds no images, arrays or tables{': only ' + some(files, 3) if files else ''}")
    chosen, most = tally.most_common(1)[0]
    # A stray zarr store is most likely a run that was written beside its input.
    if len(tally.keys() - {"zarr"}) > 1 and not (chosen == "image" and 2 * most > tally.total()):
        found = ", ".join(f"{number:,} {name}" for name, number in tally.most_common())
        raise InputError(f"holds files of several formats ({found}): choose with a glob or --exclude")
    chosen = next((name for name, _ in tally.most_common() if name != "zarr"), "zarr")
    kept = {name: _envi_data(file) for name, file in files.items() if formats[name] == chosen}
    used = {file.location for file in kept.values()}
    if others := [name for name, file in files.items() if name not in kept and file.location not in used]:
        notes.append(f"left out {count(len(others), 'file')} of other kinds: {some(others, 3)}")
    if chosen in ("parquet", "arrow") and (unfinished := [name for name in kept if _is_no_shard(name)]):
        notes.append(f"left out {count(len(unfinished), 'file')} of work in progress: {some(unfinished, 3)}")
        kept = {name: file for name, file in kept.items() if not _is_no_shard(name)}
    if not kept:
        raise InputError("holds only unfinished files")
    if chosen == "image" and len(kept) == 1:
        chosen = format_of(*kept.values())  # A TIFF alone is a scene.
    if chosen == "parquet":
        _refuse_stale_parts(files)
    return Located(location, chosen, kept, notes)


def _is_no_shard(name: str) -> bool:
    """Arrow's and Spark's rule for the files of a data set, and Hugging Face's caches."""
    return (
        any(part.startswith("_") and "=" not in part for part in name.split("/")) or "/cache-" in f"/{name}"
    )


def _refuse_stale_parts(files: dict[str, File]) -> None:
    """A Delta table keeps the files of its earlier versions, whose rows would be read twice."""
    for name, file in files.items():
        if "_delta_log/" in name and name.endswith((".json", ".parquet")):
            with open_file(file.location) as log:
                if name.endswith(".parquet") or b'{"remove":' in log.read():
                    raise InputError("is a Delta table with earlier versions: export it as plain Parquet")


def is_litter(name: str) -> bool:
    """Hidden files, and what macOS and Spark leave in folders."""
    if "/." not in f"/{name}" and "__MACOSX" not in name and not name.endswith(("_SUCCESS", "_metadata")):
        return False
    return name.rpartition("/")[2] not in _ZARR_MARKS


def is_excluded(name: str, pattern: str) -> bool:
    path = PurePosixPath(name)
    return any(
        fnmatchcase(str(part), pattern.rstrip("/")) for part in (path, *path.parts, *path.parents[:-1])
    )


def fold_stores(files: dict[str, File]) -> tuple[dict[str, File], set[str]]:
    """Replace the files of each zarr store by the store."""
    stores: dict[str, File] = {}
    marks = (name for name in files if name.rpartition("/")[2] in _ZARR_MARKS)
    for name in sorted(marks, key=lambda name: name.count("/")):
        if not name.startswith(tuple(f"{store}/" for store in stores)):
            stores[name.rpartition("/")[0]] = File(files[name].location.rpartition("/")[0], 0, "")
    inside = tuple(f"{store}/" for store in stores)
    rest = {name: file for name, file in files.items() if not name.startswith(inside)}
    return dict(sorted((rest | stores).items())), set(stores)
