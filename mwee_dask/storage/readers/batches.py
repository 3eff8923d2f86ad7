"""The separate inputs that INPUT names, for a run of each."""

import glob
from collections.abc import Sequence

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import locate
from mwee_dask.storage.readers.files import File, blaming, count, files_under, some
from mwee_dask.storage.readers.opening import label_files
from mwee_dask.storage.stores import filesystem


def separate_inputs(location: str, options: ReadOptions, out: str) -> tuple[dict[str, str], list[str]]:
    """Their locations by their paths from the folder that they share, and notes for the user.

    A folder gives each file below it. A folder that a glob matches is one input. Nothing in ``out`` is any.
    """
    with blaming(location):
        files, folders = _listed(location)
        labels = label_files(options)
        names = [
            name
            for name, file in files.items()
            if not (file.location in labels or f"{file.location}/".startswith(f"{out}/"))
            and not (locate.is_litter(name) or _is_excluded(name, options.exclude))
        ]
        known = {name for name in names if name in folders or locate.named_format(name)}
        kept = known or set(names)
        if not kept:
            raise InputError("holds no inputs" + " besides what lies in --out" * bool(files))
    others = [name for name in names if name not in kept]
    notes = [f"left out {count(len(others), 'file')} of other kinds: {some(others, 3)}"] if others else []
    return {name: files[name].location for name in sorted(kept)}, notes


def _listed(location: str) -> tuple[dict[str, File], set[str]]:
    """Files and folders by name, and the names of the folders."""
    fs, path = filesystem(location)
    name = path.rpartition("/")[2]
    if locate.is_zarr(location) or fs.isfile(path):
        return {name: File(location, 0, "")}, {name}
    if fs.isdir(path):
        return locate.fold_stores(files_under(location))
    if not glob.has_magic(path):
        raise InputError("no such file or folder")
    found = list(locate.glob_matches(location))
    if not found:
        raise InputError("no file matches")
    return {name: file for name, file, _ in found}, {name for name, _, is_folder in found if is_folder}


def _is_excluded(name: str, patterns: Sequence[str]) -> bool:
    return any(locate.is_excluded(name, pattern) for pattern in patterns)
