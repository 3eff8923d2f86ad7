"""The same stages for a Python caller, with working files that last only as long as the call."""

import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.executor import Executor, Threads
from mwee_dask.job.model import model_of
from mwee_dask.job.pipeline import Outcome, Request, Trained, run_stages
from mwee_dask.job.progress import Progress
from mwee_dask.job.settings import Finish, Method
from mwee_dask.job.stages.assign import Assigned
from mwee_dask.job.stages.write import by_input_row, noise_maps, solved_rows
from mwee_dask.storage.records import Folder
from mwee_dask.storage.source import Input
from mwee_dask.storage.stores import absolute


@dataclass(frozen=True)
class Fitted:
    """A clustering, with the working files that assigning new samples needs. It pickles."""

    assigned: Assigned
    coefficients: sp.csr_array
    summary: dict[str, Any]
    noise_map: np.ndarray | None
    trained: Trained
    files: dict[str, bytes]


@contextmanager
def _workplace(data: Input, scratch: str | None) -> Iterator[tuple[Executor, Folder]]:
    """The active Dask client or else threads, and a folder that their tasks can reach."""
    executor: Executor = Threads()
    if "distributed" in sys.modules:
        from distributed import default_client

        from mwee_dask.job.dask_executor import DaskExecutor

        try:
            executor = DaskExecutor(default_client())
        except ValueError:
            executor = Threads()
    small = executor.in_process and data.direct is not None and data.direct.in_memory
    parent = absolute(scratch) if scratch else "memory:/" if small else tempfile.gettempdir()
    work = Folder(f"{parent}/mwee-dask-{uuid.uuid4().hex}")
    try:
        work.make_private()
        yield executor, work
    finally:
        work.remove()


@contextmanager
def _outcome(request: Request, executor: Executor, work: Folder) -> Iterator[Outcome]:
    outcome = run_stages(request, request.grid(), work, executor, Progress())
    try:
        yield outcome
    finally:
        executor.release(outcome.driver.job)


def fit(data: Input, method: Method, finish: Finish, scratch: str | None) -> Fitted:
    request = Request.to_cluster(data, method, finish)
    with _workplace(data, scratch) as (executor, work), _outcome(request, executor, work) as outcome:
        job, n = outcome.driver.job, data.n_samples
        model, solved, maps = model_of(job), solved_rows(job, range(n)), None
        if finish.noise_maps:
            parts = job.batches(range(n))
            maps = np.vstack(
                [noise_maps(model, part, solved.take(slice(at, at + len(part)))) for at, part in parts]
            )
        names = ["choices.npz", "dictionary.npz", f"cuts/{outcome.trained.cut}.npz"]
        files = {
            name: work.read(name)
            for name in names + [f"atoms/{piece}.f32" for piece in range(job.grid.pieces)]
        }
        summary = outcome.summary | {"timings": outcome.driver.progress.seconds}
        trained = replace(outcome.trained, work=Folder(""))
        return Fitted(
            outcome.assigned, by_input_row(solved.coefficients, model, n), summary, maps, trained, files
        )


def predict(data: Input, fitted: Fitted, scratch: str | None) -> Assigned:
    with _workplace(data, scratch) as (executor, work):
        for name, content in fitted.files.items():
            work.write(f"model/{name}", content)
        request = Request.to_predict(data, replace(fitted.trained, work=work / "model"), Finish())
        with _outcome(request, executor, work) as outcome:
            return outcome.assigned
