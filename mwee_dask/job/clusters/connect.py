"""The executor that a job's settings ask for. Dask's cluster code is imported only if they ask for one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dask.utils import parse_bytes

from mwee_dask.errors import InputError
from mwee_dask.job.clusters.executor import Executor, Threads
from mwee_dask.job.clusters.machine import cores, memory
from mwee_dask.job.planning.memory import Worker
from mwee_dask.job.settings.cluster import ClusterSettings


def planned_workers(settings: ClusterSettings) -> list[Worker] | None:
    """The most workers that `connect` would start, or None for a running cluster."""
    if settings.is_running:
        return None
    if not (settings.workers or settings.memory_limit):
        return [Worker(memory(), settings.threads or cores())]
    count = settings.workers or max(1, cores() // (settings.threads or 1))
    try:
        limit = parse_bytes(settings.memory_limit or memory() // count)
    except ValueError as error:
        raise InputError(
            f"--memory-limit must be a size such as 2GB, not {settings.memory_limit!r}"
        ) from error
    return [Worker(limit, settings.threads or 1)] * count


@contextmanager
def connect(settings: ClusterSettings) -> Iterator[Executor]:
    workers, patience = planned_workers(settings), settings.worker_timeout
    if workers and not (settings.has_processes or settings.slurm):
        yield Threads(workers[0], exits=True)
        return

    from mwee_dask.job.clusters.dask_executor import DaskExecutor
    from mwee_dask.job.clusters.local import local_cluster
    from mwee_dask.job.clusters.running import running_cluster
    from mwee_dask.job.clusters.slurm import slurm_cluster

    with ExitStack() as stack:
        # Dask logs every failure with a traceback. We name the cause in one line.
        for handler in logging.getLogger("distributed").handlers:
            stack.callback(handler.setLevel, handler.level)
            handler.setLevel(logging.CRITICAL + 1)
        if workers is None:
            yield DaskExecutor(stack.enter_context(running_cluster(settings)), patience)
        elif settings.slurm:
            client, jobs = stack.enter_context(slurm_cluster(settings, workers))
            yield DaskExecutor(client, patience, workers, supply=jobs.adapt)
        else:
            yield DaskExecutor(stack.enter_context(local_cluster(workers)), patience, workers, local=True)
