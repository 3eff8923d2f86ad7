"""How worker processes are born on this machine. It imports little, so that they can start early."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache


@cache
def start_method() -> str:
    """Make ready to start workers, and return `multiprocessing`'s name for how.

    On Linux they are forks of a template process. It does their imports once, beside the driver's own.
    """
    if sys.platform == "win32":
        return "spawn"
    from multiprocessing import forkserver, resource_tracker

    # The tracker frees the semaphores of the workers that we kill, and need not warn of that.
    # Left to start with the first worker, it would also unblock Ctrl-C.
    with _environment(PYTHONWARNINGS="ignore:resource_tracker"):
        resource_tracker.ensure_running()
    if sys.platform == "linux":
        multiprocessing.set_forkserver_preload(["mwee_dask.job.clusters.template"])
        # The template must import what the driver does, whatever lies in the current folder.
        imports = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        threads = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
        # It listens on a socket file, for which the temporary folder's path may be too long.
        with suppress(OSError), _environment(**imports, **threads), undisturbed():
            forkserver.ensure_running()
            return "forkserver"
    return "spawn"


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values.keys() & os.environ.keys()}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends. Processes that it starts never get Ctrl-C."""
    caught: list[int] = []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, lambda number, _: caught.append(number))
                stack.callback(signal.signal, number, before)
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if caught:
        signal.raise_signal(caught[0])
