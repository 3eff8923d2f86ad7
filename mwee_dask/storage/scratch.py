"""Temporary folders that do not outlive their process, however it ends."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from mwee_dask.storage.lock import this_host
from mwee_dask.storage.records import Folder
from mwee_dask.storage.stores import absolute, is_local

#: Its input ends when our process does. Workers may write for a moment longer, hence the second pass.
_WATCHER = 'trap "" HUP INT TERM; read -r done || { rm -rf -- "$1"; sleep 5; rm -rf -- "$1"; }'


@contextmanager
def scratch_folder(parent: str | os.PathLike[str] | None = None) -> Iterator[Folder]:
    """A private folder in ``parent``, which is a path, a URL or by default the system's temporary folder.

    If this process is killed, a watcher removes a local folder at once. What is left even so, as on
    remote storage or after a power cut, goes with the next call from this host.
    """
    home = Folder(absolute(str(parent or tempfile.gettempdir())))
    prefix = f"mwee-dask-{hashlib.sha256(this_host().encode()).hexdigest()[:12]}"
    _sweep(home, prefix)
    folder = home / f"{prefix}-{os.getpid()}-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        if is_local(folder.location):
            stack.enter_context(_watched(folder.location))
            Path(folder.location).mkdir(0o700, parents=True)
        stack.callback(folder.remove)
        yield folder


def _sweep(home: Folder, prefix: str) -> None:
    with suppress(PermissionError):  # A folder may be writable and not listable.
        for name in home.names():
            owner = re.fullmatch(rf"{prefix}-(\d+)-[0-9a-f]{{32}}", name)
            if owner and not psutil.pid_exists(int(owner[1])):
                with suppress(OSError):  # It is another user's, or another call is removing it.
                    home.remove(name)


@contextmanager
def _watched(path: str) -> Iterator[None]:
    if not shutil.which("sh"):
        yield
        return
    watcher = subprocess.Popen(
        ["sh", "-c", _WATCHER, "mwee-dask-watcher", path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watcher.communicate(b"\n")
