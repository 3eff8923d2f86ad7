"""What runs in a Dask worker. Give it to ``dask worker --preload``, so that it is imported at the start."""

import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import distributed
from distributed.system import MEMORY_LIMIT

import mwee_dask
import mwee_dask.job.pipeline
import mwee_dask.job.stages.write
import mwee_dask.storage.readers
from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters.executor import one_blas_thread
from mwee_dask.job.context import Job
from mwee_dask.job.model import forget_model
from mwee_dask.job.planning.memory import Worker, batching, peak_memory

#: Jobs whose workers are in the driver's process. They may hold data, so they are never pickled.
_SHARED: WeakValueDictionary[bytes, Job] = WeakValueDictionary()


@dataclass(frozen=True)
class _Call:
    function: Callable
    arguments: tuple

    def __reduce__(self) -> tuple[Callable, tuple]:
        return self.function, self.arguments


def sealed(function: Callable, *arguments: Any) -> bytes:
    """A call that `pickle.loads` makes.

    Dask sees only bytes, so the scheduler needs no mwee-dask. On a worker without it the task fails,
    where a plain function would break the worker's connection.
    """
    return pickle.dumps(_Call(function, arguments))


def packed(job: Job, in_process: bool) -> bytes:
    """The job as `perform` takes it."""
    if not in_process:
        return pickle.dumps(job)
    _SHARED[key := uuid.uuid4().bytes] = job
    return key


@lru_cache(1)
def _unpacked(job: bytes, worker: Worker) -> Job:
    """Kept between tasks, with the files that it has opened."""
    return replace(_SHARED.get(job) or pickle.loads(job), worker=worker)


def _here() -> Worker:
    worker = distributed.get_worker()
    return Worker(worker.memory_manager.memory_limit or MEMORY_LIMIT, worker.state.nthreads)


def perform(task: Callable[[Job, Any], Any], job: bytes, item: Any) -> tuple[Any, int]:
    """The task's result, and the most memory that this process has held."""
    one_blas_thread()
    return task(_unpacked(job, _here()), item), peak_memory()


def fault(version: str, packed_job: bytes) -> str | None:
    """What keeps this worker from doing the job. Every release must keep this name and signature."""
    if version != mwee_dask.__version__:
        return f"has mwee-dask {mwee_dask.__version__}, not {version}"
    doing = "cannot open the input"
    try:
        job = _unpacked(packed_job, _here())
        doing = "is too small"
        batching(job.needs, job.worker)
        doing = "cannot read the run"
        if not job.work.exists(f"checks/{job.session}"):
            return f"cannot see the run at {job.work.location}"
        doing = "cannot write the run"
        job.work.write(f"checks/{uuid.uuid4().hex}", b"")
        doing = "cannot read the input"
        job.samples.read(0, 1)
    except (OSError, InputError, JobError) as error:
        return f"{doing}: {error}"
    return None


def forget(session: str) -> None:
    forget_model(session)
    _unpacked.cache_clear()


def dask_setup(worker: distributed.Worker) -> None:
    """Tasks size their own batches and leave Dask nothing to spill, so a pause would never end."""
    worker.memory_manager.memory_pause_fraction = False
    worker.memory_manager.memory_spill_fraction = False
