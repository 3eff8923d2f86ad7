"""Jobs on a SLURM cluster of one node."""

import os
import shutil
import time

import psutil
import pytest

from tests.integration.services import ROOT, Process, call, free_port, until
from tests.job.clusters.real_workers import OPTIONS, listeners

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
SlurmdUser=root
AuthInfo=socket={folder}/munge,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
PartitionName=other Nodes=localhost State=DOWN
"""


@pytest.fixture(scope="module", autouse=True)
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, ports=[free_port(), free_port()]))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    call("mungekey", "--create", "--keyfile", folder / "key")
    files = [
        f"--{name}={folder}/{file}"
        for name, file in (
            ("socket", "munge"),
            ("key-file", "key"),
            ("pid-file", "pid"),
            ("seed-file", "seed"),
        )
    ]
    with Process(folder, "munged", "--foreground", "--force", *files):
        until((folder / "munge").exists)
        with Process(folder, "slurmctld", "-D", "-c"), Process(folder, "slurmd", "-D", "-N", "localhost"):
            until(lambda: "idle\n" in call("sinfo", "--noheader", "--format=%t"))
            yield


@pytest.fixture
def cluster(tmp_path):
    yield ["--slurm", "--memory-limit", "1GB", "--slurm-folder", tmp_path / "with space"]
    until(lambda: not call("squeue", "--noheader"), 30)
    assert not list(tmp_path.rglob("*.pem"))


def workers(state):
    rows = call("squeue", "--noheader", f"--states={state}", "--format=%i %j").splitlines()
    return [row.split()[0] for row in rows if not row.endswith("driver")]


def solved(run):
    return len(list(run.glob("work/*/solve/*.npz")))


def test_queueing_is_no_stall_and_a_cancelled_worker_is_replaced(start, cluster, long_job, tmp_path):
    run, more = tmp_path / "run", ["--workers", "1", "--slurm-queue", "other", "--worker-timeout", "15"]
    driver = start("mwee-dask", "submit", long_job.input, *long_job.options, "--out", run, *cluster, *more)
    until(lambda: driver.poll() is not None or workers("PENDING"))
    time.sleep(17)
    assert driver.poll() is None, driver.said
    call("scontrol", "update", "PartitionName=other", "State=UP")

    until(lambda: driver.poll() is not None or solved(run) >= 2)
    [first] = workers("RUNNING")
    script = call("scontrol", "write", "batch_script", first, "-")
    assert "tls://" in script
    assert "PRIVATE KEY" not in script
    assert {address.ip for address in listeners(psutil.Process(driver.pid))} == {"127.0.0.1"}
    call("scancel", first)

    assert "waiting in SLURM's queue" in driver.ends_with(0)
    long_job.agrees_with(run)
    assert len(list(tmp_path.rglob("worker-*.log"))) == 2


def test_a_driver_outlives_its_wall_time(cluster, long_job, tmp_path):
    run = tmp_path / "run"
    words = [
        long_job.input,
        *long_job.options,
        "--out",
        run,
        *cluster,
        "--workers",
        "1",
        "--worker-timeout",
        "200",
    ]
    job = call("sbatch", "--parsable", ROOT / "deploy/driver.sbatch", *words, cwd=tmp_path).strip()

    def shown():
        return call("scontrol", "show", "job", job)

    until(lambda: solved(run))
    call("scontrol", "suspend", *workers("RUNNING"))  # The job cannot finish in the time that is left.
    call("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    until(lambda: "Restarts=1" in shown() and "JobState=PENDING" in shown(), 120)
    assert not (run / "labels").exists()
    call("scontrol", "update", f"JobId={job}", "TimeLimit=60")

    until(lambda: "JobState=COMPLETED" in shown() or "JobState=FAILED" in shown(), 120)
    assert "JobState=COMPLETED" in shown(), shown() + (tmp_path / f"mwee-dask-{job}.log").read_text()
    assert long_job.agrees_with(run)["blocks"]["reused"] >= 1


def test_the_example_job_and_its_failures(start, cluster, demo, tmp_path):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    words = ["mwee-dask", "submit", "jobs/slurm.toml", *cluster]
    assert "partition" in start(*words, "--slurm-queue", "none").ends_with(1).splitlines()[-1]

    waiting = start(*words, "--slurm-option=--hold")
    until(lambda: len(workers("PENDING")) == 2)
    waiting.send_signal(2)
    waiting.ends_with(130)
    assert not workers("PENDING")

    start(*words, "--slurm-interface", "lo").ends_with(0)
    demo.agrees_with(tmp_path / "runs/slurm.zarr")


@pytest.mark.parametrize(("samples", "jobs"), [(100, 1), (1200, 3)], ids=["one block", "four blocks"])
def test_workers_follow_the_work_up_to_the_maximum(start, cluster, tmp_path, samples, jobs):
    """The fixture checks that none is left."""
    call("mwee-dask", "generate", tmp_path / "in.zarr", "--samples", samples)
    driver = start("mwee-dask", "submit", "in.zarr", *OPTIONS, "--out", "run", *cluster, "--workers", "3")
    seen = set()
    until(lambda: seen.update(workers("PENDING,RUNNING")) or driver.poll() is not None)
    driver.ends_with(0)
    assert len(seen) == jobs
