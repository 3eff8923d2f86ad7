"""Where a job runs. Nothing here changes its result."""

import math
from dataclasses import dataclass

from mwee_dask.errors import InputError
from mwee_dask.options import Settings, flag, option

_POSITIVE = (1, math.inf)


@dataclass(frozen=True)
class ClusterSettings(Settings):
    workers: int | None = option(
        None,
        "Start this many worker processes, or at most this many SLURM jobs.",
        "N",
        between=_POSITIVE,
        unset="threads in one process",
    )
    threads: int | None = option(None, "Threads in each worker.", "N", between=_POSITIVE)
    memory_limit: str | None = option(None, "Each worker's memory, such as 2GB.", "SIZE")
    worker_timeout: float = option(
        60,
        "Give up after this long without a worker. Time in SLURM's queue does not count.",
        "SECONDS",
        between=_POSITIVE,
    )

    scheduler: str | None = option(None, "Use the running cluster at this address.", "ADDRESS")
    scheduler_file: str | None = option(
        None, "Use the running cluster that this file describes.", "PATH", path=True
    )
    tls_ca_file: str | None = option(
        None, "The certificate authority of the running cluster.", "PATH", path=True
    )
    tls_cert: str | None = option(None, "The certificate to show to the running cluster.", "PATH", path=True)
    tls_key: str | None = option(
        None, "That certificate's key, if it is in a file of its own.", "PATH", path=True
    )

    slurm: bool = option(False, "Run each worker as a SLURM job.")
    slurm_queue: str | None = option(None, "The workers' partition.", "NAME")
    slurm_account: str | None = option(None, "The account to charge.", "NAME")
    slurm_walltime: str | None = option(
        None, "Each worker job's time limit; it is then replaced.", "TIME", unset="00:30:00"
    )
    slurm_interface: str | None = option(None, "The network between driver and workers, such as ib0.", "NAME")
    slurm_option: tuple[str, ...] = option((), "For sbatch, such as --qos=long.", "OPTION")
    slurm_folder: str | None = option(
        None, "For workers' logs and keys; all nodes must see it.", "PATH", unset="~/.mwee-dask", path=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [name for name, value in vars(self).items() if value]
        places = [flag(name) for name in ("scheduler", "scheduler_file", "slurm") if name in given]
        if len(places) > 1:
            raise InputError(f"give {places[0]} or {places[1]}, not both")
        if self.is_running and (self.workers or self.threads or self.memory_limit):
            raise InputError("--workers, --threads and --memory-limit are for the cluster that submit starts")
        if self.slurm and not (self.workers and self.memory_limit):
            raise InputError("--slurm needs --workers and --memory-limit")
        for name in given:
            if name.startswith("slurm_") and not self.slurm:
                raise InputError(f"{flag(name)} needs --slurm")
            if name.startswith("tls_") and not self.is_running:
                raise InputError(f"{flag(name)} is for --scheduler or --scheduler-file")
            if name.startswith("tls_") and not (self.tls_ca_file and self.tls_cert):
                raise InputError("TLS needs both --tls-ca-file and --tls-cert")

    @property
    def is_running(self) -> bool:
        """Whether the cluster is someone else's to start and stop."""
        return bool(self.scheduler or self.scheduler_file)

    @property
    def has_processes(self) -> bool:
        """Whether the workers are processes that we start on this machine."""
        return bool(self.workers or self.memory_limit) and not self.slurm
