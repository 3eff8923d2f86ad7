"""Where tasks run. A task is a function of the job and one small item, and may be run twice."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from mwee_dask.job.clusters.machine import cores, memory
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
        """Raise unless a worker can do the job."""

    def release(self, job: Job) -> None:
        """Let workers drop what they hold for the job."""
        forget_model(job.session)

    def peak_memory(self) -> int:
        """The most that any worker has held."""
        return peak_memory()


class Threads(Executor):
    """This process's threads, with no cluster and no port.

    An interrupt waits for the running tasks, unless the process ``exits`` after it anyway.
    """

    in_process = True

    def __init__(self, worker: Worker | None = None, exits: bool = False) -> None:
        self._worker, self._exits = worker or Worker(memory(), cores()), exits

    def workers(self) -> list[Worker]:
        return [self._worker]

    def run(
        self, task: Callable[[Job, Item], Result], job: Job, items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        job, waiting = replace(job, worker=self._worker), deque(items)
        count, failed = len(waiting), False
        ended: SimpleQueue[tuple[Item, Result] | BaseException] = SimpleQueue()

        def work() -> None:
            with suppress(IndexError):  # No item is left.
                while True:
                    item = waiting.popleft()
                    try:
                        ended.put((item, task(job, item)))
                    except BaseException as error:
                        waiting.clear()
                        ended.put(error)

        # Python would wait at exit for the threads of a `ThreadPoolExecutor`.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(count)[: self._worker.threads]]
        try:
            for thread in threads:
                thread.start()
            while count:
                try:
                    outcome = ended.get(timeout=0.1)  # A signal that another thread takes would not wake us.
                except Empty:
                    continue
                if isinstance(outcome, BaseException):
                    failed = True
                    raise outcome
                count -= 1
                yield outcome
        finally:
            waiting.clear()
            for thread in threads:
                if thread.is_alive() and (failed or not self._exits):
                    thread.join()
