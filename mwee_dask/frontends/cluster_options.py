"""The options that say where a job runs."""

import click

from mwee_dask.frontends.options import option

CLUSTER = [
    option(
        "workers",
        "Start this many worker processes. Default: threads in one process.",
        "N",
        type=click.IntRange(1),
    ),
    option("threads", "Threads in each worker.", "N", type=click.IntRange(1)),
    option("memory_limit", "Each worker's memory, such as 2GB.", "SIZE"),
    option("scheduler", "Use the running cluster at this address.", "ADDRESS"),
    option("scheduler_file", "Use the running cluster that this file describes.", "PATH"),
    option(
        "worker_timeout",
        "Give up after this long without a worker. Default 60.",
        "SECONDS",
        type=click.FloatRange(1),
    ),
]
#: Those whose values are paths, which a job file gives relative to itself.
CLUSTER_PATHS = ("scheduler_file",)
