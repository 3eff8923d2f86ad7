"""Where tasks run. A task is a function of the job and one small item, and may be run twice."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from mwee_dask.job.context import Job
from mwee_dask.job.model import forget_model
from mwee_dask.job.planning.memory import Worker, peak_memory

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Tasks are what runs in parallel. The limit starts at once, and ends with a ``with`` block."""
    return _thread_pools().limit(limits=1, user_api="blas")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Executor(ABC):
    #: Whether tasks run in the driver's own process, and so can see its memory.
    in_process = False

    @abstractmethod
    def workers(self) -> list[Worker]:
        """The workers that there are now."""

    @abstractmethod
    def run(
        self, task: Callable[[Job, Item], Result], job: Job, items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, as they finish."""

    def check(self, job: Job) -> None:  # noqa: B027
        """Raise unless every worker can do the job."""

    def release(self, job: Job) -> None:
        """Let workers drop what they hold for the job."""
        forget_model(job.session)

    def peak_memory(self) -> int:
        """The most that any worker has held."""
        return peak_memory()


class Threads(Executor):
    """This process's threads, with no cluster."""

    in_process = True

    def __init__(self) -> None:
        import psutil

        self._worker = Worker(psutil.virtual_memory().total, cores())

    def workers(self) -> list[Worker]:
        return [self._worker]

    def run(
        self, task: Callable[[Job, Item], Result], job: Job, items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        job, items = replace(job, worker=self._worker), list(items)
        if len(items) == 1:
            yield items[0], task(job, items[0])
            return
        pool = ThreadPoolExecutor(self._worker.threads)
        try:
            futures = {pool.submit(task, job, item): item for item in items}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            pool.shutdown(cancel_futures=True)
