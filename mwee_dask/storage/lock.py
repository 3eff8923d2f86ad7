"""One driver at a time for a run, on any storage that can create a file only if it is absent.

Locks are numbered files, and the highest number holds the run. Its owner rewrites it every few
seconds. A dead owner's lock is passed by creating the next number, which only one contender can do.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import psutil

from mwee_dask.errors import JobError
from mwee_dask.storage.records import Folder

BEAT_SECONDS = 3.0
#: A lock from another host is dead if it stays the same for this long.
LEASE_SECONDS = 20.0


def this_host() -> str:
    """Where process numbers mean the same. Containers may share a host name but not their processes."""
    namespace = ""
    with suppress(OSError):
        namespace = str(os.stat("/proc/self/ns/pid").st_ino)  # noqa: PTH116
    return f"{socket.gethostname()}/{namespace}"


def _latest(folder: Folder) -> tuple[int, dict[str, Any] | None]:
    """The highest lock's number, and its owner: None if it was released, empty if it cannot be read."""
    number = max((int(name) for name in folder.names() if name.isdigit()), default=0)
    try:
        owner = json.loads(folder.read(str(number)))
        return number, owner and {key: owner[key] for key in ("host", "pid", "started", "beat")}
    except (FileNotFoundError, NotADirectoryError):  # If it was listed, the locks are changing.
        return number, {} if number else None
    except (ValueError, KeyError, TypeError):
        return number, {}


def _alive_here(owner: dict[str, Any]) -> bool | None:
    """Whether the owner's process runs, or None if it is on another host."""
    if owner.get("host") != this_host():
        return None
    try:
        process = psutil.Process(owner["pid"])
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - owner["started"]) < 2
    except psutil.NoSuchProcess:
        return False


def holder(folder: Folder) -> dict[str, Any] | None:
    """The driver that seems to be at work, without waiting to make sure."""
    owner = _latest(folder)[1]
    if not owner:
        return None
    alive = _alive_here(owner)
    return owner if (time.time() - owner["beat"] < LEASE_SECONDS if alive is None else alive) else None


class RunLock:
    """Raises `JobError` on entry if a live driver holds it. ``say`` is told before any wait."""

    def __init__(self, folder: Folder, say: Callable[[str], None] = lambda text: None) -> None:
        self._folder, self._say, self._stop = folder, say, threading.Event()
        self._owner = {"host": this_host(), "pid": os.getpid(), "started": psutil.Process().create_time()}
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        number, owner = _latest(self._folder)
        if owner is not None and self._is_alive(number, owner):
            raise self._taken(owner)
        self._number = number + 1
        try:
            self._folder.create(str(self._number), self._content())
        except FileExistsError:
            raise self._taken(_latest(self._folder)[1] or {}) from None
        try:
            self.check()  # Others may have taken, released and removed this number in the meantime.
        except JobError:
            self._folder.remove(str(self._number))
            raise
        self._folder.remove(str(number - 1))
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._heart.join()
        with suppress(OSError):
            try:
                if self._folder.exists(str(self._number)):
                    self._folder.write(str(self._number), b"null")
            except OSError:  # A full disk still lets a file go.
                self._folder.remove(str(self._number))

    def check(self) -> None:
        """Raise if another driver took over, as it may while this one is suspended."""
        number, owner = _latest(self._folder)
        if number != self._number:
            raise self._taken(owner or {})

    def _is_alive(self, number: int, owner: dict[str, Any]) -> bool:
        alive = _alive_here(owner)
        if alive is None:
            self._say(f"waiting up to {LEASE_SECONDS:g} s to see whether an earlier submit is still at work")
        # Clocks of different hosts cannot be compared, so watch for a heartbeat.
        deadline = time.monotonic() + LEASE_SECONDS
        while alive is None and time.monotonic() < deadline:
            time.sleep(0.5)
            if (now := _latest(self._folder)) != (number, owner):
                alive = now[1] is not None or now[0] != number
        return bool(alive)

    def _content(self) -> bytes:
        return json.dumps(self._owner | {"beat": time.time()}).encode()

    def _beat(self) -> None:
        while not self._stop.wait(BEAT_SECONDS):
            with suppress(Exception):  # Storage that stays down fails the job's own writes.
                self._folder.write(str(self._number), self._content())

    def _taken(self, owner: dict[str, Any]) -> JobError:
        who = f" (process {owner['pid']} on {owner['host'].partition('/')[0]})" if owner else ""
        return JobError(f"another submit{who} is writing this run; wait for it or stop it")
