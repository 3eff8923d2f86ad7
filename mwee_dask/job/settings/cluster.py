"""Where a job runs. Nothing here changes its result."""

from dataclasses import dataclass

from mwee_dask.errors import InputError
from mwee_dask.options import flag


@dataclass(frozen=True)
class ClusterSettings:
    workers: int | None = None
    threads: int | None = None
    memory_limit: str | None = None
    worker_timeout: float = 60

    scheduler: str | None = None
    scheduler_file: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    slurm: bool = False
    slurm_queue: str | None = None
    slurm_account: str | None = None
    slurm_walltime: str | None = None
    slurm_interface: str | None = None
    slurm_option: tuple[str, ...] = ()
    slurm_folder: str | None = None

    def __post_init__(self) -> None:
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
