"""A scheduler in the driver's process, with any workers on this machine. It starts and stops quickly."""

import asyncio
import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

import dask
import psutil
from distributed import Client, LocalCluster, Nanny
from distributed.core import Status

from mwee_dask.job.memory import Worker

#: Dask opens an HTTP port even with no dashboard, and by default on every interface.
LOOPBACK_PORT = "127.0.0.1:0"

_CONFIG = {
    # The driver places tasks itself, and they leave nothing in the workers for Dask to manage.
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.memory.target": False,
    "distributed.worker.profile.enabled": False,
    # These feed the dashboard, and take their time from the tasks' cores.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's default trims the heap after each large temporary, which slows NumPy several times over.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def local_cluster(workers: list[Worker], processes: bool, **listening: Any) -> Iterator[Client]:
    """It listens on loopback only, unless ``listening`` gives `LocalCluster` another host and security."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="mwee-dask-", ignore_cleanup_errors=True)
        )
        if processes and hasattr(signal, "pthread_sigmask"):
            _start_tracker()
        with _undisturbed():
            cluster = LocalCluster(
                n_workers=len(workers),
                threads_per_worker=workers[0].threads if workers else 1,
                memory_limit=workers[0].memory if workers else None,
                processes=processes,
                preload=["mwee_dask.job.worker", *sys.modules.keys() & {"mwee_dask.storage.s3"}],
                local_directory=scratch,
                dashboard_address=LOOPBACK_PORT,
                worker_dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL + 1,
                **(listening or {"protocol": "tcp://", "host": "127.0.0.1"}),
            )
            stack.callback(_close, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


def _start_tracker() -> None:
    """It frees the semaphores of the workers that we kill, and need not warn of that.

    Left to start with the first worker, it would also unblock Ctrl-C.
    """
    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    try:
        resource_tracker.ensure_running()
    finally:
        del os.environ["PYTHONWARNINGS"]
        os.environ |= {"PYTHONWARNINGS": before} if before else {}


@contextmanager
def _undisturbed() -> Iterator[None]:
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


def _close(cluster: LocalCluster) -> None:
    """Dask would wait for running tasks. Ours store their results atomically, and can be cut short."""

    async def stop(worker: Any) -> None:
        if not isinstance(worker, Nanny):
            await worker.close(executor_wait=False)
        elif worker.status == Status.running and worker.pid:
            worker.status = Status.closing_gracefully  # So that the nanny starts no other.
            with suppress(psutil.NoSuchProcess):
                psutil.Process(worker.pid).kill()
            await worker.finished()

    async def stop_all() -> None:
        await asyncio.gather(*map(stop, cluster.workers.values()))

    with _undisturbed():
        with suppress(TimeoutError):
            cluster.sync(stop_all, callback_timeout=2)
        with suppress(TimeoutError):
            cluster.close(timeout=10)
