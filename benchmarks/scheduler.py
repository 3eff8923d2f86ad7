"""Many small workers: whether the labels change, and what the scheduler and the driver cost.

    python -m benchmarks.scheduler FOLDER [--workers 16] [--samples 30000] [--tasks 5000] [--vectors 1000000]

The scheduler is a process of its own, so that its CPU time can be told apart. The cost of a task is measured
on tasks that do nothing, and includes the workers' heartbeats meanwhile. The cost of a sample is what a
job of short vectors takes beyond one a tenth its size, from the assignment on, since only then does anything
of each sample pass through the two. Both go into the model for 100 million images.
"""

import argparse
import operator
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import mwee_dask
from benchmarks import cost
from benchmarks.stock import stock_cluster
from mwee_dask.job.clusters.dask_executor import DaskExecutor
from mwee_dask.job.context import Job
from mwee_dask.job.pipeline import Request
from mwee_dask.job.progress import Progress
from mwee_dask.job.runs.submit import Submission
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.records import Folder
from mwee_dask.storage.run_folder import RunFolder
from tests.integration.services import call

READING = ReadOptions(array="samples")
JOB = ["--array=samples", "--clusters=20", "--loss=squared", "--alpha=5", "--no-progress"]


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def job_in(folder: str) -> Job:
    """A real job, so that tasks have their real size."""
    data = open_input(f"{folder}/in.zarr", READING)
    request, work = Request.to_cluster(data, Method(), Clustering(clusters=20)), Folder(f"{folder}/work")
    grid = request.grid()
    assert data.direct
    return Job(
        data.direct, request.layout, request.method, grid, request.needs(grid), work, work, "benchmark"
    )


def generate(path: str, samples: int, *options: str) -> str:
    call("mwee-dask", "generate", path, f"--samples={samples}", "--subspaces=20", *options, timeout=None)
    return path


def measure(folder: str, workers: int, samples: int, tasks: int, vectors: int) -> None:
    images = [generate(f"{folder}/in.zarr", samples, "--shape=96x84"), *JOB, "--noise=ipid-scaled"]
    call("mwee-dask", "submit", *images, f"--out={folder}/alone", timeout=None)
    with stock_cluster(Path(folder), workers, "--no-nanny", "--memory-limit=600MB") as (client, processes, _):

        def spent() -> np.ndarray:
            return np.array([cpu_seconds(processes[0].pid), time.process_time()])

        call(
            "mwee-dask",
            "submit",
            *images,
            f"--out={folder}/many",
            "--scheduler",
            client.scheduler.address,
            timeout=None,
        )
        alone, many = (mwee_dask.load(f"{folder}/{name}") for name in ("alone", "many"))
        agreement, blocks = np.mean(alone.labels == many.labels), many.attrs["blocks"]["total"]
        print(f"{workers} workers, {blocks} blocks: {agreement:.3%} of labels are those of one process")

        job, executor = job_in(folder), DaskExecutor(client)
        executor.check(job)
        before = spent()
        assert len(list(executor.run(operator.is_, job, range(tasks)))) == tasks
        per_task = (spent() - before) / tasks

        marks = {}

        class Marking(Progress):
            def bar(self, name, total):
                marks[name] = spent()
                return super().bar(name, total)

        def from_assignment_on(count: int) -> np.ndarray:
            data = open_input(
                generate(f"{folder}/{count}.zarr", count, "--shape=16", "--dimension=2"), READING
            )
            method = Method.from_options({"noise": "none", "loss": "squared", "alpha": 5, "dictionary": 200})
            request = Request.to_cluster(data, method, Clustering(clusters=20))
            submission = Submission(request, READING, RunFolder(f"{folder}/{count}"), False, Marking())
            submission.execute(ClusterSettings(scheduler=client.scheduler.address), lambda plan: None)
            return spent() - marks["assign"]

        few = vectors // 10
        from_assignment_on(few // 2)  # This one also loads the code.
        per_sample = (from_assignment_on(vectors) - from_assignment_on(few)) / (vectors - few)

    print("CPU for a task: scheduler {:.2f} ms, driver {:.2f} ms".format(*1e3 * per_task))
    print("CPU for a sample: scheduler {:.0f} ns, driver {:.0f} ns".format(*1e9 * per_sample))
    print(cost.hundred_million(per_task.sum(), per_sample.sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sizes = {"workers": 16, "samples": 30_000, "tasks": 5000, "vectors": 1_000_000}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder.absolute()) as folder:
        measure(folder, *(getattr(arguments, name) for name in sizes))


if __name__ == "__main__":
    main()
