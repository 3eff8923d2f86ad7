"""Many small workers: whether the labels change, and what a task costs the scheduler and the driver.

    python -m benchmarks.scheduler FOLDER [--workers 16] [--samples 30000] [--tasks 5000]

The scheduler is a process of its own, so that its CPU time can be told apart. The cost is measured on
tasks that do nothing, and includes the workers' heartbeats meanwhile.
"""

import argparse
import operator
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from distributed import Client

import mwee_dask
from mwee_dask.job.clusters.dask_executor import DaskExecutor
from mwee_dask.job.context import Job
from mwee_dask.job.pipeline import Request
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.records import Folder
from tests.integration.services import Process, call

LOOPBACK = [
    "--host=127.0.0.1",
    "--no-dashboard",
    "--dashboard-address=127.0.0.1:0",
    "--scheduler-file=scheduler.json",
]
WORKER = ["--no-nanny", "--nthreads=1", "--memory-limit=600MB", "--preload=mwee_dask.job.clusters.worker"]
JOB = ["in.zarr", "--array=samples", "--clusters=20", "--noise=ipid-scaled", "--loss=squared", "--alpha=5"]


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def job_in(folder: str) -> Job:
    """A real job, so that tasks have their real size."""
    data = open_input(f"{folder}/in.zarr", ReadOptions(array="samples"))
    request, work = Request.to_cluster(data, Method(), Clustering(clusters=20)), Folder(f"{folder}/work")
    grid = request.grid()
    assert data.direct
    return Job(
        data.direct, request.layout, request.method, grid, request.needs(grid), work, work, "benchmark"
    )


def measure(folder: str, workers: int, samples: int, tasks: int) -> None:
    call(
        "mwee-dask",
        "generate",
        "in.zarr",
        f"--samples={samples}",
        "--shape=96x84",
        "--subspaces=20",
        cwd=folder,
    )
    call("mwee-dask", "submit", *JOB, "--out=alone", cwd=folder, timeout=None)
    with ExitStack() as stack:
        scheduler = stack.enter_context(Process(folder, "dask", "scheduler", "--port=0", *LOOPBACK))
        for _ in range(workers):
            stack.enter_context(Process(folder, "dask", "worker", *WORKER, *LOOPBACK))
        client = stack.enter_context(Client(scheduler_file=f"{folder}/scheduler.json"))
        client.wait_for_workers(workers, timeout=300)

        call(
            "mwee-dask",
            "submit",
            *JOB,
            "--out=many",
            "--scheduler-file=scheduler.json",
            cwd=folder,
            timeout=None,
        )
        alone, many = (mwee_dask.load(f"{folder}/{name}") for name in ("alone", "many"))
        agreement, blocks = np.mean(alone.labels == many.labels), many.attrs["blocks"]["total"]
        print(f"{workers} workers, {blocks} blocks: {agreement:.3%} of labels are those of one process")

        job, executor = job_in(folder), DaskExecutor(client)
        executor.check(job)
        before = np.array([cpu_seconds(scheduler.pid), time.process_time(), time.perf_counter()])
        assert len(list(executor.run(operator.is_, job, range(tasks)))) == tasks
        after = np.array([cpu_seconds(scheduler.pid), time.process_time(), time.perf_counter()])
        print(
            "per task: scheduler {:.2f} ms, driver {:.2f} ms of CPU; {:.2f} ms elapsed".format(
                *1000 * (after - before) / tasks
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in (("workers", 16), ("samples", 30_000), ("tasks", 5000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder.absolute()) as folder:
        measure(folder, arguments.workers, arguments.samples, arguments.tasks)


if __name__ == "__main__":
    main()
