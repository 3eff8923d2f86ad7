"""Workers as SLURM jobs, as many as there is work for. They talk to the driver's scheduler over TLS."""

import math
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from distributed import Client

from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters.local import LOOPBACK_PORT, job_keys, local_cluster
from mwee_dask.job.clusters.watch import log
from mwee_dask.job.planning.memory import Worker
from mwee_dask.job.settings.cluster import ClusterSettings

#: SLURM is asked only while workers are missing: soon after a change, and then ever more rarely.
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
#: A job with no work is kept this long, since the next stage would have to queue for another.
_IDLE_SECONDS = 60.0
_NO_HTTP_ROUTES = "'DASK_DISTRIBUTED__WORKER__HTTP__ROUTES=[]'"
_QUEUED = ("PENDING", "CONFIGURING", "REQUEUED", "SUSPENDED")
#: Reasons for waiting that waiting does not cure.
_NEVER = ("PartitionTimeLimit", "PartitionConfig", "PartitionNodeLimit", "InvalidAccount", "InvalidQOS")


def _slurm(*command: str, script: str = "") -> str:
    try:
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120, check=False)
    except subprocess.TimeoutExpired as error:
        raise JobError(f"{command[0]} did not answer") from error
    if done.returncode:
        raise JobError(" ".join(done.stderr.split()) or f"{command[0]} failed")
    return done.stdout


def _job_class() -> Any:
    handler = signal.getsignal(signal.SIGINT)
    try:
        from dask_jobqueue.slurm import SLURMJob
    except ImportError as error:
        raise InputError(
            '--slurm needs more packages: run pip install ".[slurm]" in a clone of mwee-dask'
        ) from error
    signal.signal(signal.SIGINT, handler)  # Importing dask_jobqueue makes Ctrl-C exit with status 0.
    return SLURMJob


def worker_script(settings: ClusterSettings, worker: Worker, scheduler: str, keys: Path) -> str:
    """It names the key's file, and holds no secret. SLURM passes the driver's environment on."""
    arguments = {
        "--memory-limit": worker.memory,
        "--dashboard-address": LOOPBACK_PORT,
        "--tls-ca-file": keys / "cert.pem",
        "--tls-cert": keys / "cert.pem",
        "--tls-key": keys / "key.pem",
    }
    job = _job_class()(
        scheduler,
        name='"$SLURM_JOB_ID"',
        python=f"exec env {_NO_HTTP_ROUTES} {shlex.quote(sys.executable)}",
        cores=worker.threads,
        processes=1,
        memory=worker.memory,
        job_mem=f"{math.ceil(worker.memory / 2**20)}M",
        nanny=False,  # SLURM holds the worker to its memory, and we replace it.
        queue=settings.slurm_queue,
        account=settings.slurm_account,
        walltime=settings.slurm_walltime,
        interface=settings.slurm_interface and shlex.quote(settings.slurm_interface),
        protocol="tls",
        death_timeout=math.ceil(settings.worker_timeout),
        worker_extra_args=[
            "--no-dashboard",
            *(shlex.quote(f"{key}={value}") for key, value in arguments.items()),
        ],
    )
    return job.job_script()


class WorkerJobs:
    """Keeps copies of a script queued or running, for ``workers`` at most. Each is named by its job."""

    def __init__(self, script: str, workers: list[Worker], options: Collection[str], folder: Path) -> None:
        self._script, self._workers, self._folder = script, workers, folder
        #: How many jobs there is work for, and when there was last work for all that we have.
        self._count, self._needed = 0, time.monotonic()
        self._name = f"mwee-dask-{uuid.uuid4().hex[:8]}"
        self._options = [*options, f"--job-name={self._name}", f"--output={folder}/worker-%j.log"]
        #: The jobs that we believe to be alive, and those of them whose worker has been seen.
        self._jobs: set[str] = set()
        self._joined: set[str] = set()
        self._names: set[str] = set()
        self._failures, self._queued, self._told = 0, True, False
        self._asked, self._pause = time.monotonic(), _FIRST_PAUSE

    def _submit(self) -> None:
        while len(self._jobs) < self._count:
            answer = _slurm("sbatch", "--parsable", "--no-requeue", *self._options, script=self._script)
            self._jobs.add(answer.strip().splitlines()[-1].partition(";")[0])

    def adapt(self, busy: dict[str, bool], tasks: int) -> bool:
        """Order, replace and cancel jobs for this many tasks. Returns whether any is waiting in the queue.

        ``busy`` says of each worker that responds whether it has a task.
        """
        is_first, before = not self._count, self._count
        self._count = min(len(self._workers), math.ceil(max(1, tasks) / self._workers[0].threads))
        if is_first:
            self._submit()  # If SLURM refuses this, the settings are wrong.
        elif self._count > before:
            self._pause = _FIRST_PAUSE
        if len(self._jobs) <= self._count or not busy:
            self._needed = time.monotonic()
        elif time.monotonic() > self._needed + _IDLE_SECONDS:
            idle = sorted((job for job in self._jobs if not busy.get(job)), key=busy.__contains__)
            if spare := idle[: len(self._jobs) - self._count]:
                with suppress(JobError):
                    _slurm("scancel", *spare)
                    self._jobs -= set(spare)
        return self._replenish(busy)

    def _replenish(self, names: Collection[str]) -> bool:
        if set(names) != self._names:
            self._names, self._pause = set(names), _FIRST_PAUSE
        if self._names & self._jobs - self._joined:
            self._joined, self._failures = self._joined | self._names, 0
        if self._jobs <= self._names and len(self._jobs) >= self._count:
            return False
        if time.monotonic() > self._asked + self._pause:
            self._asked, self._pause = time.monotonic(), min(1.5 * self._pause, _LONGEST_PAUSE)
            self._queued = self._review()
        return self._queued

    def _review(self) -> bool:
        try:
            listing = _slurm("squeue", "--noheader", "--all", f"--name={self._name}", "--format=%i %T %r")
            rows = [line.split(maxsplit=2) for line in listing.splitlines()]
            alive = {job for job, state, *_ in rows if state != "COMPLETING"}
            failed = self._jobs - alive - self._joined
            self._failures, self._jobs, self._joined = (
                self._failures + len(failed),
                set(alive),
                self._joined & alive,
            )
            self._submit()
        except JobError as error:  # Controllers restart. Without workers, the usual timeout applies.
            log.warning("cannot replace workers for now: %s", error)
            return False
        if failed and not self._names and self._failures >= max(3, self._count):
            raise JobError(
                f"{self._failures} worker jobs ended before they reached the scheduler; see "
                f"{self._folder}/worker-{max(failed)}.log, and check --slurm-folder and --slurm-interface"
            )
        reasons = {"".join(reason) for _, state, *reason in rows if state in _QUEUED}
        if never := reasons.intersection(_NEVER):
            raise InputError(f"SLURM will never start the worker jobs: {min(never)}")
        if reasons - {"None"} and not self._names and not self._told:
            log.warning("waiting in SLURM's queue (%s)", ", ".join(sorted(reasons - {"None"})))
            self._told = True
        return bool(reasons) or self._jobs != alive

    def cancel(self) -> None:
        with suppress(JobError):  # Workers also end by themselves once their scheduler is gone.
            _slurm("scancel", f"--name={self._name}")


@contextmanager
def slurm_cluster(settings: ClusterSettings, workers: list[Worker]) -> Iterator[tuple[Client, WorkerJobs]]:
    _job_class()
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH")
    interface = settings.slurm_interface
    if interface and interface not in psutil.net_if_addrs():
        raise InputError(f"there is no interface {interface} here, only {', '.join(psutil.net_if_addrs())}")
    place = {"interface": interface} if interface else {"host": socket.gethostname()}
    folder = Path(settings.slurm_folder or "~/.mwee-dask").expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with job_keys(folder) as keys, local_cluster([], keys, **place) as client:
        script = worker_script(settings, workers[0], client.cluster.scheduler_address, keys)
        jobs = WorkerJobs(script, workers, settings.slurm_option, folder)
        try:
            yield client, jobs
        finally:
            jobs.cancel()
