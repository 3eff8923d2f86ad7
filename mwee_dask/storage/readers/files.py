"""Finding, opening and stamping users' files, and blaming the right one when reading fails."""

import hashlib
import importlib
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from mwee_dask.errors import InputError
from mwee_dask.storage import urls
from mwee_dask.storage.stores import filesystem, is_local

_VERSION_KEYS = ("size", "mtime", "ETag", "LastModified", "updated", "last_modified", "Last-Modified")


@dataclass(frozen=True, slots=True)
class File:
    location: str
    size: int
    #: Changes when the file does.
    version: str

    @classmethod
    def of(cls, location: str, info: dict[str, Any]) -> "File":
        if info.get("islink") and Path(location).exists():  # fsspec gives the link's own time.
            target = Path(location).stat()
            info = {"size": target.st_size, "mtime": target.st_mtime}
        version = " ".join(str(info[key]) for key in _VERSION_KEYS if key in info)
        return cls(location, info.get("size") or 0, version)


def file_at(location: str) -> File | None:
    fs, path = filesystem(location)
    return File.of(location, fs.info(path)) if fs.isfile(path) else None


def join(*names: str) -> str:
    return "/".join(name for name in names if name)


def files_under(folder: str) -> dict[str, File]:
    """Every file below ``folder``, by its path from there, sorted."""
    fs, root = filesystem(folder)
    found: dict[str, File] = {}
    for path, info in fs.find(root, detail=True).items():
        name = path[len(root) :].lstrip("/")
        location = f"{folder}/{name}"
        if info.get("islink") and fs.isdir(path):
            found |= {f"{name}/{inner}": file for inner, file in files_under(location).items()}
        elif name:
            found[name] = File.of(location, info)
    return dict(sorted(found.items()))


def digest(files: Iterable[File], root: str) -> str:
    """A digest of names (from ``root``), sizes and modification times."""
    lines = (f"{file.location.removeprefix(root)} {file.version}" for file in files)
    text = "\n".join(lines) + urls.query_digest(root)
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def open_file(location: str) -> IO[bytes]:
    if is_local(location):
        return open(location, "rb")  # noqa: PTH123
    fs, path = filesystem(location)
    stream = fs.open(path, "rb")
    # fsspec's memory hands out one object, with one position, however often a file is opened.
    return io.BytesIO(stream.getvalue()) if isinstance(stream, io.BytesIO) else stream


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'this needs {module}: run pip install ".[{extra}]" in a clone of mwee-dask'
        ) from error


@contextmanager
def blaming(location: str, kind: str = "") -> Iterator[None]:
    """Whatever goes wrong while a file is parsed becomes one line that names the file.

    The libraries raise errors of every class for damaged files. A lost connection or a lack of
    memory is not the file's fault, and passes through.
    """
    try:
        yield
    except (MemoryError, ConnectionError, TimeoutError):
        raise
    except InputError as error:
        _blame(error, location)
        raise
    except Exception as error:
        refused = isinstance(error, PermissionError | FileNotFoundError)
        libraries = {type(link).__module__.partition(".")[0] for link in (error, error.__cause__)}
        if libraries & {"botocore", "aiohttp", "aiobotocore"} and not refused:
            raise
        origin = error.__cause__ or error if "rasterio" in libraries else error  # GDAL's words are the cause.
        detail = str(origin).strip().partition("\n")[0] or type(error).__name__
        cause = f"is truncated, damaged or not {kind}" if kind and not refused else "cannot be read"
        if isinstance(error, PermissionError) and not is_local(location):
            cause = "access is denied: check the credentials in the environment"
        raise _blame(InputError(f"{cause} ({detail})"), location) from error


def _blame(error: InputError, location: str) -> InputError:
    """Put the location before the message, unless a step nearer the fault has put its own."""
    if "location" not in vars(error):
        vars(error)["location"] = location
        error.args = (f"{location}: {error.args[0]}", *error.args[1:])
    return error


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of ``names``, for a message."""
    shown = [" ".join(str(name).splitlines()) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
