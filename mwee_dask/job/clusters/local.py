"""A scheduler in the driver's process, with any workers on this machine. It starts and stops quickly."""

import asyncio
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dask
import distributed.utils
import psutil
from distributed import Client, LocalCluster, Nanny, Security, Status

from mwee_dask.job.clusters.processes import start_method, undisturbed
from mwee_dask.job.planning.memory import Worker
from mwee_dask.maths.compiled import warm_up
from mwee_dask.storage.scratch import scratch_folder

#: Dask opens an HTTP port even with no dashboard, and by default on every interface.
LOOPBACK_PORT = "127.0.0.1:0"

_START_METHOD = "distributed.worker.multiprocessing-method"
_CONFIG = {
    # No task waits behind another while a core is free.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing-interval": "100ms",
    # Tasks size their own batches, and leave nothing in the workers for Dask to manage.
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # These feed the dashboard, and take their time from the tasks' cores.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    # The HTTP ports ask for no key, so they serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's default trims the heap after each large temporary, which slows NumPy several times over.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def job_keys(parent: Path | None = None) -> Iterator[Path]:
    """A folder that only its owner can enter, with a new ``cert.pem`` and ``key.pem``."""
    with scratch_folder(parent) as folder:
        made = Security.temporary().get_tls_config_for_role("worker")
        for name in ("cert", "key"):
            Path(folder.location, f"{name}.pem").write_text(made[name])
        yield Path(folder.location)


@contextmanager
def local_cluster(workers: list[Worker], keys: Path | None = None, **place: str) -> Iterator[Client]:
    """It admits only holders of the job's key, on loopback unless ``place`` is a host or an interface."""
    with ExitStack() as stack:
        keys = keys or stack.enter_context(job_keys())
        files = {
            f"tls_{role}_{name}": str(keys / f"{name}.pem")
            for role in ("client", "scheduler", "worker")
            for name in ("cert", "key")
        }
        stack.enter_context(dask.config.set(_CONFIG, temporary_directory=str(keys)))
        if workers:
            stack.enter_context(dask.config.set({_START_METHOD: start_method()}))
            _keep_template_imports()
            warm_up()
        with undisturbed():
            cluster = LocalCluster(
                n_workers=len(workers),
                threads_per_worker=workers[0].threads if workers else 1,
                memory_limit=workers[0].memory if workers else None,
                preload=["mwee_dask.job.clusters.worker", *sys.modules.keys() & {"mwee_dask.storage.s3"}],
                protocol="tls://",
                security=Security(require_encryption=True, tls_ca_file=str(keys / "cert.pem"), **files),
                dashboard_address=LOOPBACK_PORT,
                worker_dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL + 1,
                **(place or {"host": "127.0.0.1"}),
            )
            stack.callback(_close, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


def _keep_template_imports() -> None:
    """Dask would choose the template's imports too late, and load pandas here to do so.

    This is a private name of Dask's. Without it, workers only start later.
    """
    distributed.utils._forkserver_preload_set = True


def _close(cluster: LocalCluster) -> None:
    """Dask would wait for running tasks. Ours store their results atomically, and can be cut short."""

    async def stop(nanny: Nanny) -> None:
        if nanny.status == Status.running and nanny.pid:
            nanny.close_gracefully()  # So that it starts no other.
            with suppress(psutil.NoSuchProcess):
                psutil.Process(nanny.pid).kill()
            await nanny.finished()

    async def stop_all() -> None:
        await asyncio.gather(*map(stop, cluster.workers.values()))

    with undisturbed():
        with suppress(TimeoutError):
            cluster.sync(stop_all, callback_timeout=2)
        with suppress(TimeoutError):
            cluster.close(timeout=10)
