"""Where an export or a report may be written, and how it gets there whole."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from mwee_dask.errors import InputError
from mwee_dask.storage.records import Folder
from mwee_dask.storage.result import Run
from mwee_dask.storage.scratch import scratch_folder
from mwee_dask.storage.stores import absolute, filesystem, is_local

#: The extended attribute that holds the digest of an output as we wrote it.
_SEAL = "user.mwee-dask.sha256"


def open_file(location: str, mode: str) -> IO[bytes]:
    fs, path = filesystem(location)
    return fs.open(path, mode)


def replacing(run: Run, out: str) -> AbstractContextManager[str]:
    """`replacing_own`, for a place that is no part of the run or of what it read."""
    _refuse_sources(run, absolute(out))
    return replacing_own(out)


@contextmanager
def replacing_own(out: str) -> Iterator[str]:
    """Gives a location to write to, which becomes ``out`` unless the block fails.

    Only an empty file or folder is replaced, or an output that is still as we wrote it.
    """
    location = absolute(out)
    home, _, name = _resolved(location).rpartition("/")
    if not is_local(location) and is_local(home):
        raise InputError(f"{out} has no file name after its bucket or host")
    parent = Folder(home or "/")
    try:
        with scratch_folder(parent.location) as scratch:
            new, target = scratch / name, parent / name
            yield new.location
            digest, found = _digest(new), _digest(target)
            if found not in (None, digest) and found != _read_seal(parent, name):
                raise InputError(
                    f"{out} exists and was not written by this command, or has been changed; "
                    "delete it or choose another --out"
                )
            _move(new, target)
            _write_seal(parent, name, digest or b"")
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error


def _digest(place: Folder) -> bytes | None:
    """Of a file, or of the names and contents of a folder's files. None if there is nothing to lose."""
    digest, files = hashlib.sha256(), place.all_files()
    for name in files:
        with open_file(place.location + name, "rb") as file:
            if not name and not file.read(1):
                return None
            file.seek(0)
            digest.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())  # type: ignore[call-overload]
    return digest.hexdigest().encode() if files else None


def _write_seal(parent: Folder, name: str, digest: bytes) -> None:
    """A CSV has no room for it, so it goes in an extended attribute or, without those, a hidden file."""
    try:
        os.setxattr((parent / name).location, _SEAL, digest)
    except (OSError, AttributeError):
        parent.write(f".{name}.mwee-dask", digest)


def _read_seal(parent: Folder, name: str) -> bytes | None:
    with suppress(OSError, AttributeError):
        return os.getxattr((parent / name).location, _SEAL)
    with suppress(FileNotFoundError):
        return parent.read(f".{name}.mwee-dask")
    return None


def _move(new: Folder, target: Folder) -> None:
    if not is_local(target.location):
        stale = set(target.all_files()) - set(new.all_files())
        new.move_files(target)
        target.remove_files(sorted(stale))
        return
    source, path = Path(new.location), Path(target.location)
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    for part in (source, *source.rglob("*")):
        if (earlier := path / part.relative_to(source)).exists() and earlier.is_dir() == part.is_dir():
            _inherit(part, earlier)
    if path.is_dir() or source.is_dir():
        target.remove()
    source.replace(path)


def _inherit(path: Path, earlier: Path) -> None:
    """Take over the owner, group, mode and access control list, as far as this user may."""
    stat = earlier.stat()
    shutil.copystat(earlier, path)
    os.utime(path)
    with suppress(PermissionError):
        os.chown(path, stat.st_uid, -1)
    try:
        os.chown(path, -1, stat.st_gid)
    except PermissionError:  # What the earlier group was allowed must not pass to ours.
        path.chmod(stat.st_mode & ~0o070)


def _refuse_sources(run: Run, out: str) -> None:
    source = run.attrs["input"]
    # A table or a page among images changes nothing; among shards it would be read as one.
    kept = {"the run": run.location, "the input": source["format"] != "images" and source["location"]}
    for name, location in kept.items():
        if location and (_within(out, location) or _within(location, out)):
            raise InputError(f"{out} would overwrite or change {name}; choose another --out")
    for option in ("truth", "known"):
        typed = run.attrs["reading"].get(option) or ""
        if any(_within(absolute(file), out) for file in (typed, typed.rpartition(":")[0]) if file):
            raise InputError(f"{out} holds the run's --{option}; choose another --out")


def _resolved(location: str) -> str:
    return Path(location).resolve().as_posix() if is_local(location) else location


def _within(inner: str, outer: str) -> bool:
    return f"{_resolved(inner)}/".startswith(f"{_resolved(outer)}/")
