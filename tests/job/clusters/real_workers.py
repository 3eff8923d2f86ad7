"""A small job, and Dask workers in real processes on loopback to run it."""

import asyncio
import logging
import multiprocessing
import os
import signal

import distributed
import numpy as np
import psutil

import mwee_dask
from mwee_dask.frontends.cli import main

#: Four blocks, with the pilot's choices pinned to save time.
GENERATE = ["--samples", "540", "--subspaces", "3", "--dimension", "4"]
OPTIONS = ["--array", "samples", "--clusters", "3", "--no-progress"]
OPTIONS += ["--noise", "ipid-scaled", "--loss", "squared", "--alpha", "5"]


def command(*arguments):
    """The exit status of ``mwee-dask``, run in this process."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def listeners(process):
    """The addresses on which this process and its descendants listen."""
    everyone = [process, *process.children(recursive=True)]
    sockets = [found for one in everyone for found in one.net_connections()]
    return {found.laddr for found in sockets if found.status == psutil.CONN_LISTEN}


def _serve(scheduler, name, memory, version, folder):
    logging.disable()
    os.chdir(folder)
    mwee_dask.__version__ = version

    async def serve():
        async with distributed.Worker(
            scheduler, name=name, nthreads=1, memory_limit=memory, host="127.0.0.1", local_directory=folder
        ) as worker:
            await worker.finished()

    asyncio.run(serve())


def start_worker(scheduler, name, folder, memory="2GB", version=mwee_dask.__version__):
    """Forked from a process that has imported everything once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mwee_dask.job.clusters.worker", "tests.job.clusters.real_workers"])
    process = context.Process(
        target=_serve, args=(scheduler, name, memory, version, str(folder)), daemon=True
    )
    process.start()
    return process


def crash(job, item):
    os.kill(os.getpid(), signal.SIGKILL)


def toil(job, item):
    with multiprocessing.Lock():  # Blosc has one too.
        job.work.write("toiling", b"")
        matrix = np.eye(500)
        while True:
            matrix @ matrix
