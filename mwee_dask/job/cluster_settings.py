"""Where a job runs. Nothing here changes its result."""

from dataclasses import dataclass

from mwee_dask.errors import InputError


@dataclass(frozen=True)
class ClusterSettings:
    workers: int | None = None
    threads: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    scheduler_file: str | None = None
    worker_timeout: float = 60

    def __post_init__(self) -> None:
        if self.scheduler and self.scheduler_file:
            raise InputError("give --scheduler or --scheduler-file, not both")
        if (self.scheduler or self.scheduler_file) and (self.workers or self.threads or self.memory_limit):
            raise InputError("--workers, --threads and --memory-limit are for the cluster that submit starts")
