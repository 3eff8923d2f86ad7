"""A scheduler in the driver's process, with any workers on this machine. It starts and stops quickly."""

import asyncio
import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import distributed.utils
import psutil
from distributed import Client, LocalCluster, Nanny
from distributed.core import Status

from mwee_dask.job.clusters.processes import start_method, undisturbed
from mwee_dask.job.planning.memory import Worker
from mwee_dask.maths.compiled import warm_up

#: Dask opens an HTTP port even with no dashboard, and by default on every interface.
LOOPBACK_PORT = "127.0.0.1:0"

_START_METHOD = "distributed.worker.multiprocessing-method"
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
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="mwee-dask-", ignore_cleanup_errors=True)
        )
        stack.enter_context(dask.config.set(_CONFIG, temporary_directory=scratch))
        if processes:
            stack.enter_context(dask.config.set({_START_METHOD: start_method()}))
            # Dask would choose the template's imports too late, and load pandas here to do so.
            distributed.utils._forkserver_preload_set = True
            warm_up()
        with undisturbed():
            cluster = LocalCluster(
                n_workers=len(workers),
                threads_per_worker=workers[0].threads if workers else 1,
                memory_limit=workers[0].memory if workers else None,
                processes=processes,
                preload=["mwee_dask.job.clusters.worker", *sys.modules.keys() & {"mwee_dask.storage.s3"}],
                dashboard_address=LOOPBACK_PORT,
                worker_dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL + 1,
                **(listening or {"protocol": "tcp://", "host": "127.0.0.1"}),
            )
            stack.callback(_close, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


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

    with undisturbed():
        with suppress(TimeoutError):
            cluster.sync(stop_all, callback_timeout=2)
        with suppress(TimeoutError):
            cluster.close(timeout=10)
