"""Where an export or a report may be written, and how it gets there whole."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mwee_dask.errors import InputError
from mwee_dask.storage.records import Folder
from mwee_dask.storage.result import Run
from mwee_dask.storage.stores import absolute, filesystem, is_local


def open_file(location: str, mode: str) -> IO[bytes]:
    fs, path = filesystem(location)
    return fs.open(path, mode)


def head(location: str) -> bytes:
    """The start of a file; nothing for a folder or a file that is not there."""
    if not Folder(location).is_file():
        return b""
    with open_file(location, "rb") as file:
        return file.read(4096)


@contextmanager
def replacing(run: Run, out: str, is_earlier: Callable[[str], bool]) -> Iterator[str]:
    """Gives a location to write to, which becomes ``out`` unless the block fails.

    Only an empty file or folder is replaced, or one that ``is_earlier`` knows for the same kind of output.
    """
    target = Folder(absolute(out))
    _refuse_sources(run, target.location)
    holds_something = head(target.location) if target.is_file() else target.names()
    if holds_something and not is_earlier(target.location):
        raise InputError(f"{out} exists and was not written by this command; choose another --out")
    partial = Folder(f"{target.location}.{uuid.uuid4().hex[:8]}.partial")
    (fs, source), path = filesystem(partial.location), filesystem(target.location)[1]
    try:
        fs.makedirs(path.rpartition("/")[0] or "/", exist_ok=True)
        yield partial.location
        if not (target.is_file() and partial.is_file()):
            target.remove()
        if is_local(out):
            Path(source).replace(path)
        else:
            fs.mv(source, path, recursive=not partial.is_file())
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            partial.remove()


def _refuse_sources(run: Run, out: str) -> None:
    source, truth = run.attrs["input"], run.attrs["reading"]["truth"]
    # A table or a page among images changes nothing; among shards it would be read as one.
    kept = {"the run": run.location, "the input": source["format"] != "images" and source["location"]}
    for name, location in kept.items():
        if location and (_within(out, location) or _within(location, out)):
            raise InputError(f"{out} would overwrite or change {name}; choose another --out")
    if truth and _within(absolute(truth.rpartition(":")[0] or truth), out):
        raise InputError(f"{out} holds the run's --truth; choose another --out")


def _within(inner: str, outer: str) -> bool:
    inner, outer = (Path(name).resolve().as_posix() if is_local(name) else name for name in (inner, outer))
    return f"{inner}/".startswith(f"{outer}/")
