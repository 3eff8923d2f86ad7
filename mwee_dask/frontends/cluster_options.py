"""The options that say where a job runs."""

import click

from mwee_dask.frontends.options import option, switch

CLUSTER = [
    option(
        "workers",
        "Start this many worker processes, or SLURM jobs. Default: threads in one process.",
        "N",
        type=click.IntRange(1),
    ),
    option("threads", "Threads in each worker.", "N", type=click.IntRange(1)),
    option("memory_limit", "Each worker's memory, such as 2GB.", "SIZE"),
    option(
        "worker_timeout",
        "Give up after this long without a worker. Time in SLURM's queue does not count. Default 60.",
        "SECONDS",
        type=click.FloatRange(1),
    ),
    option("scheduler", "Use the running cluster at this address.", "ADDRESS"),
    option("scheduler_file", "Use the running cluster that this file describes.", "PATH"),
    option("tls_ca_file", "The certificate authority of the running cluster.", "PATH"),
    option("tls_cert", "The certificate to show to the running cluster.", "PATH"),
    option("tls_key", "That certificate's key, if it is in a file of its own.", "PATH"),
    switch("slurm", "Run each worker as a SLURM job."),
    option("slurm_queue", "The workers' partition.", "NAME"),
    option("slurm_account", "The account to charge.", "NAME"),
    option("slurm_walltime", "Each worker job's time limit; it is then replaced. Default 00:30:00.", "TIME"),
    option("slurm_interface", "The network between driver and workers, such as ib0.", "NAME"),
    click.option("--slurm-option", multiple=True, metavar="OPTION", help="For sbatch, such as --qos=long."),
    option(
        "slurm_folder", "For workers' logs and keys; all nodes must see it. Default ~/.mwee-dask.", "PATH"
    ),
]
#: Those whose values are paths, which a job file gives relative to itself.
CLUSTER_PATHS = ("scheduler_file", "tls_ca_file", "tls_cert", "tls_key", "slurm_folder")
