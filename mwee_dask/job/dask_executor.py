"""Tasks on a Dask cluster."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from distributed import Client, KilledWorker, get_worker, wait
from distributed.system import MEMORY_LIMIT

from mwee_dask import __version__
from mwee_dask.errors import InputError, JobError
from mwee_dask.job.context import Job
from mwee_dask.job.executor import Executor, Item, Result, one_blas_thread
from mwee_dask.job.memory import Worker, peak_memory
from mwee_dask.job.model import forget_model


def _perform(task: Callable[[Job, Item], Result], job: Job, item: Item) -> tuple[Result, int]:
    here = get_worker()
    one_blas_thread()
    worker = Worker(here.memory_manager.memory_limit or MEMORY_LIMIT, here.state.nthreads)
    return task(replace(job, worker=worker), item), peak_memory()


def _inspect(job: Job, version: str) -> str | None:
    """What keeps this worker from doing the job."""
    if version != __version__:
        return f"has mwee-dask {__version__}, not {version}"
    if not job.work.exists(f"checks/{job.session}"):
        return f"cannot see the run at {job.work.location}"
    try:
        job.work.write(f"checks/{uuid.uuid4().hex}", b"")
    except OSError as error:
        return f"cannot write the run: {error}"
    try:
        job.samples.read(0, 1)
    except (OSError, InputError, JobError) as error:
        return f"cannot read the input: {error}"
    return None


class DaskExecutor(Executor):
    def __init__(self, client: Client, *, patience: float = 60, in_process: bool = False) -> None:
        self._client, self._patience, self.in_process = client, patience, in_process
        self._peak = 0

    def _infos(self) -> dict[str, dict[str, Any]]:
        return self._client.scheduler_info(n_workers=-1)["workers"]

    def workers(self) -> list[Worker]:
        deadline = time.monotonic() + self._patience
        while not (infos := self._infos()):
            if time.monotonic() > deadline:
                raise JobError(f"the cluster has had no workers for {self._patience:g} s")
            time.sleep(0.1)
        return [Worker(info["memory_limit"] or MEMORY_LIMIT, info["nthreads"]) for info in infos.values()]

    def check(self, job: Job) -> None:
        if self.in_process:
            return
        job.work.write(f"checks/{job.session}", b"")
        try:
            faults = self._client.run(_inspect, job, __version__)
        finally:
            job.work.remove("checks")
        for address, fault in faults.items():
            if fault:
                raise JobError(f"worker {address} {fault}")

    def run(
        self, task: Callable[[Job, Item], Result], job: Job, items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        waiting, running, looked = iter(items), {}, -float("inf")
        try:
            while True:
                if time.monotonic() > looked + 2:
                    looked, slots = time.monotonic(), 2 + 2 * sum(worker.threads for worker in self.workers())
                for item in islice(waiting, max(0, slots - len(running))):
                    key = f"{task.__name__}-{uuid.uuid4().hex}"
                    running[self._client.submit(_perform, task, job, item, key=key)] = item
                if not running:
                    return
                done = []
                with suppress(TimeoutError), self._client.as_current():
                    done = wait(list(running), timeout=1, return_when="FIRST_COMPLETED").done
                for future in done:
                    result, peak = future.result()
                    self._peak = max(self._peak, peak)
                    yield running.pop(future), result
        except KilledWorker as error:
            raise JobError(
                f"workers keep dying in {task.__name__}; see their logs, or raise --memory-limit"
            ) from error
        finally:
            for future in running:
                future.release()

    def release(self, job: Job) -> None:
        super().release(job)
        if not self.in_process:
            self._client.run(forget_model, job.session, on_error="ignore")

    def peak_memory(self) -> int:
        return self._peak
