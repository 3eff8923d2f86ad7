"""The same stages for a Python caller, with working files that last only as long as the call."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.clusters.executor import Executor, Threads, one_blas_thread
from mwee_dask.job.descriptions import in_input_order
from mwee_dask.job.model import copy_model
from mwee_dask.job.pipeline import Outcome, driving, run_surveyed
from mwee_dask.job.progress import Progress
from mwee_dask.job.request import Request, Trained
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stages.assign import Assigned
from mwee_dask.job.stages.survey import survey
from mwee_dask.job.stages.write import by_input_row, noise_maps, solved_rows
from mwee_dask.levels import Tree
from mwee_dask.maths.describe import Moments
from mwee_dask.storage.memory_folder import MemoryFolder
from mwee_dask.storage.records import Folder
from mwee_dask.storage.scratch import scratch_folder
from mwee_dask.storage.source import Input


@dataclass(frozen=True)
class Fitted:
    """A clustering. ``trained`` holds in memory what assigning new samples needs, so it all pickles."""

    assigned: Assigned
    coefficients: sp.csr_array
    summary: dict[str, Any]
    noise_map: np.ndarray | None
    trained: Trained
    means: np.ndarray
    tree: Tree | None


@dataclass(frozen=True)
class Predicted:
    labels: np.ndarray
    resemblance: np.ndarray
    summary: dict[str, Any]


class _SharedBlasLimit:
    """The limit is the whole process's. Calls that overlap would each restore what another had set."""

    def __init__(self) -> None:
        self._lock, self._calls, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._limit.enter_context(one_blas_thread())
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._limit.close()


_blas_limit = _SharedBlasLimit()


def _executor() -> Executor:
    """The active Dask client, or else threads. A task that waited for its own cluster could starve it."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            distributed.get_worker()
            return Threads()
        try:
            client = distributed.default_client()
        except ValueError:
            return Threads()
        if not client.asynchronous:
            from mwee_dask.job.clusters.dask_executor import DaskExecutor

            return DaskExecutor(client)
    return Threads()


@contextmanager
def _workplace(data: Input, scratch: str | None) -> Iterator[tuple[Executor, Folder]]:
    """An executor, and a folder that its tasks can reach."""
    executor = _executor()
    on_disk = scratch or not (executor.in_process and data.direct and data.direct.in_memory)
    with scratch_folder(scratch) if on_disk else nullcontext(MemoryFolder()) as work, _blas_limit:
        yield executor, work


@contextmanager
def _outcome(request: Request, executor: Executor, work: Folder) -> Iterator[Outcome]:
    with driving(request, request.grid(), work, executor, Progress()) as driver:
        try:
            yield run_surveyed(request, driver, survey(driver))
        finally:
            executor.release(driver.job)


def _copied(trained: Trained, target: Folder) -> Trained:
    """The same clustering in another folder, with only the files that assigning new samples needs."""
    copy_model(trained.work, target)
    target.put(f"cuts/{trained.cut}", **trained.work.get(f"cuts/{trained.cut}"))
    return replace(trained, work=target)


def fit(data: Input, method: Method, clustering: Clustering, scratch: str | None) -> Fitted:
    request = Request.to_cluster(data, method, clustering)
    with _workplace(data, scratch) as (executor, work), _outcome(request, executor, work) as outcome:
        job, n = outcome.driver.job, data.n_samples
        model, solved, maps = outcome.model, solved_rows(job, range(n)), None
        if clustering.noise_maps:
            maps = np.empty((n, model.map_size), np.uint8)
            for start, samples in replace(job, worker=executor.workers()[0]).batches(range(n)):
                rows = slice(start, start + len(samples))
                maps[rows] = noise_maps(model, samples, solved.take(rows))
        summary = outcome.summary | {"timings": outcome.driver.progress.seconds}
        coefficients = by_input_row(solved.coefficients, model, n)
        pool = job.grid.pool_rows(job.method.seed)
        moments = Moments(job.pooled(pool), outcome.assigned.labels[pool], len(summary["cluster_sizes"]))
        means = in_input_order(moments.means, job.layout, data.record())
        trained = _copied(outcome.trained, MemoryFolder())
        return Fitted(outcome.assigned, coefficients, summary, maps, trained, means, outcome.tree)


def predict(data: Input, trained: Trained, scratch: str | None, reject: bool = False) -> Predicted:
    with _workplace(data, scratch) as (executor, work):
        reachable = trained if executor.in_process else _copied(trained, work / "model")
        request = replace(Request.to_predict(data, reachable, Clustering()), reject=reject)
        with _outcome(request, executor, work) as outcome:
            assert outcome.resemblance is not None
            return Predicted(outcome.assigned.labels, outcome.resemblance, outcome.summary)
