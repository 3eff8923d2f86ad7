"""Start a cluster, or connect to a running one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from dask.utils import parse_bytes
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from mwee_dask.errors import InputError, JobError
from mwee_dask.job.cluster_settings import ClusterSettings
from mwee_dask.job.dask_executor import DaskExecutor
from mwee_dask.job.executor import cores
from mwee_dask.job.memory import Worker

_CONFIG = {
    # Tasks size their own batches, and leave Dask nothing to spill. A paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # Dask's default trims the heap after each large temporary, which slows NumPy several times over.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def planned_workers(settings: ClusterSettings) -> list[Worker] | None:
    """The workers that `connect` would start, or None for a running cluster."""
    if settings.scheduler or settings.scheduler_file:
        return None
    if not (settings.workers or settings.memory_limit):
        return [Worker(MEMORY_LIMIT, settings.threads or cores())]
    count = settings.workers or max(1, cores() // (settings.threads or 1))
    try:
        memory = parse_bytes(settings.memory_limit or MEMORY_LIMIT // count)
    except ValueError as error:
        raise InputError(
            f"--memory-limit must be a size such as 2GB, not {settings.memory_limit!r}"
        ) from error
    return [Worker(memory, settings.threads or 1)] * count


@contextmanager
def connect(settings: ClusterSettings) -> Iterator[DaskExecutor]:
    workers, processes = planned_workers(settings), bool(settings.workers or settings.memory_limit)
    with ExitStack() as stack:
        if workers is None:
            try:
                client = Client(
                    settings.scheduler, scheduler_file=settings.scheduler_file, set_as_default=False
                )
            except OSError as error:
                raise JobError(f"cannot reach the scheduler: {error}") from error
        else:
            stack.enter_context(dask.config.set(_CONFIG))
            cluster = LocalCluster(
                n_workers=len(workers),
                threads_per_worker=workers[0].threads,
                memory_limit=workers[0].memory,
                processes=processes,
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
            client = Client(stack.enter_context(cluster), set_as_default=False)
        stack.enter_context(client)
        yield DaskExecutor(client, patience=settings.worker_timeout)
