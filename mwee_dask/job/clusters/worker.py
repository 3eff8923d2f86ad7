"""What runs in a Dask worker. The first task imports it, so a worker needs no preparation."""

import pickle
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import distributed

import mwee_dask
import mwee_dask.job.pipeline
import mwee_dask.job.stages.write
import mwee_dask.storage.readers
from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters import heap, machine
from mwee_dask.job.clusters.executor import one_blas_thread
from mwee_dask.job.context import Job
from mwee_dask.job.model import forget_model
from mwee_dask.job.planning.memory import Worker, batching, peak_memory
from mwee_dask.maths.compiled import warm_up


class _Call:
    def __init__(self, function: Callable, arguments: tuple) -> None:
        self._parts = function, arguments

    def __reduce__(self) -> tuple[Callable, tuple]:
        return self._parts


def sealed(function: Callable, *arguments: Any) -> bytes:
    """A call that `pickle.loads` makes.

    Dask sees only bytes, so the scheduler needs no mwee-dask. On a worker without it the task fails,
    where a plain function would break the worker's connection.
    """
    return pickle.dumps(_Call(function, arguments))


class Reply(NamedTuple):
    address: str
    #: What keeps this worker from doing the job. If there is none, the task was done.
    fault: str | None
    result: Any = None
    peak_memory: int = 0


def perform(version: str, job: bytes, checked: bool, call: bytes) -> Reply:
    """Do a pickled task and item. Every release must keep this signature, and `Reply`'s first two fields."""
    here = distributed.get_worker()
    if version != mwee_dask.__version__:
        return Reply(here.address, f"has mwee-dask {mwee_dask.__version__}, not {version}")
    worker = Worker(here.memory_manager.memory_limit or machine.memory(), here.state.nthreads)
    opened = _opened(job, worker, checked)
    if isinstance(opened, str):
        return Reply(here.address, opened)
    task, item = pickle.loads(call)
    one_blas_thread()
    with heap.kept_for_task(worker.memory):
        return Reply(here.address, None, task(opened, item), peak_memory())


@lru_cache(1)
def _opened(packed: bytes, worker: Worker, checked: bool) -> Job | str:
    """The job, kept between tasks with the files that it has opened, or else this worker's fault."""
    if not checked:
        return replace(pickle.loads(packed), worker=worker)
    doing = "cannot open the input"
    try:
        job = replace(pickle.loads(packed), worker=worker)
        doing = "is too small"
        batching(job.needs, worker)
        doing = "cannot read the run"
        if not job.work.exists(f"checks/{job.session}"):
            return f"cannot see the run at {job.work.location}"
        doing = "cannot write the run"
        job.work.write(f"checks/{uuid.uuid4().hex}", b"")
        doing = "cannot read the input"
        job.samples.read(0, 1)
    except (OSError, InputError, JobError) as error:
        return f"{doing}: {error}"
    except ImportError as error:
        return lacking(error)
    return job


def lacking(error: BaseException) -> str:
    return f"lacks this release of mwee-dask or a package that it needs: {error}"


def idle(job: Job | None = None, item: int = 0) -> None:
    """A task that does no work, for the imports and the check that come before it."""
    warm_up()


def forget(session: str) -> None:
    forget_model(session)
    _opened.cache_clear()
