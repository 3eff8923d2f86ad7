"""A cluster from plain ``dask scheduler`` and ``dask worker``, against one that ``submit`` starts.

    python -m benchmarks.stock FOLDER [--samples 100000] [--pairs 3]

Each run gets new workers, so its time includes their imports. The last run loses a worker during the solve,
and another joins. Exits with status 1 if the plain cluster takes over 1.1 times as long, or a label differs.
"""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from distributed import Client

import mwee_dask
from benchmarks.scale import SMALL_WORKERS, images, run
from tests.integration.services import Process, until

LOOPBACK = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--scheduler-file=scheduler.json"]


@contextmanager
def stock_cluster(
    folder: Path, count: int, *options: str
) -> Iterator[tuple[Client, list[Process], Callable]]:
    """A client, the scheduler's and the workers' processes, and a function that starts one more worker."""
    (folder / "scheduler.json").unlink(missing_ok=True)
    with ExitStack() as stack:

        def start(*words: str) -> Process:
            return stack.enter_context(Process(folder, "dask", *words, *LOOPBACK))

        def add() -> Process:
            return start("worker", "--nthreads=1", "--local-directory=.", *options)

        processes = [start("scheduler", "--port=0"), *(add() for _ in range(count))]
        client = stack.enter_context(Client(scheduler_file=folder / "scheduler.json", set_as_default=False))
        client.wait_for_workers(count, timeout=300)
        yield client, processes, add


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    folder, recipe, ratios = arguments.folder.absolute(), images(arguments.samples), []
    stock = folder, recipe, "--scheduler-file", folder / "scheduler.json"
    folder.mkdir(parents=True, exist_ok=True)

    for _ in range(arguments.pairs):
        own = run(folder, recipe, *SMALL_WORKERS, keep="own")["seconds"]
        with stock_cluster(folder, 2, "--memory-limit=1.5GB"):
            ratios.append(run(*stock, keep="stock")["seconds"] / own)
    print(f"the plain cluster takes {np.median(ratios):.2f} times as long; each pair: {np.round(ratios, 2)}")

    shutil.rmtree(folder / "disturbed", ignore_errors=True)
    with (
        stock_cluster(folder, 2, "--memory-limit=1.5GB") as (_, processes, add),
        ThreadPoolExecutor() as pool,
    ):
        job = pool.submit(run, *stock, keep="disturbed")
        until(lambda: job.done() or list(folder.glob("disturbed/work/*/solve/*.npz")), 600)
        assert not job.done(), job.result()
        processes[-1].stop()
        add()
        job.result()
    own, *others = (mwee_dask.load(folder / name).labels for name in ("own", "stock", "disturbed"))
    differing = [np.count_nonzero(own != labels) for labels in others]
    print(
        "labels that differ: {} undisturbed, {} with a worker killed and another joining".format(*differing)
    )
    if np.median(ratios) > 1.1 or any(differing):
        sys.exit(1)


if __name__ == "__main__":
    main()
