"""The clusters that submit starts, and the settings and secrets that go with them."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import fsspec
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters.connect import connect
from mwee_dask.job.clusters.local import local_cluster
from mwee_dask.job.planning.memory import Worker
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.storage.stores import absolute, open_store
from tests.job.clusters.real_workers import GENERATE, OPTIONS, command, listeners

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")


@on_linux
@pytest.mark.parametrize("processes", [False, True])
def test_a_local_cluster_is_private_and_ready(processes, monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    before = listeners(psutil.Process())
    with local_cluster([Worker(10**10, 1)], processes) as client:
        assert {address.ip for address in listeners(psutil.Process()) - before} == {"127.0.0.1"}
        [(pid, modules)] = client.run(lambda: (os.getpid(), list(sys.modules))).values()
        assert (pid != os.getpid()) == processes
        assert {"mwee_dask.job.stages.solve", "numba", "zarr"} <= set(modules)
        if processes:
            assert "MALLOC_TRIM_THRESHOLD_" not in psutil.Process(pid).environ()
    assert not listeners(psutil.Process()) - before
    assert not (processes and psutil.pid_exists(pid))


@on_linux
@pytest.mark.parametrize("temporary", ["tmp", "t" * 120], ids=["usual", "too long for a socket"])
def test_workers_import_nothing_from_the_current_folder_and_leave_nothing_behind(tmp_path, temporary):
    assert command("generate", tmp_path / "in.zarr", *GENERATE) == 0
    (tmp_path / "numba.py").write_text("raise SystemExit('imported from the current folder')")
    (tmp_path / temporary).mkdir()
    line = [sys.executable, "-P", "-m", "mwee_dask", "submit", "in.zarr", "--out", "run", "--workers", "2"]
    # The pipes close only when the workers and their template have ended too.
    done = subprocess.run(
        line + OPTIONS,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / temporary)},
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert not list((tmp_path / temporary).iterdir())


#: The command line, with a survey whose tasks multiply matrices for ever.
ENDLESS = """
from mwee_dask.frontends.cli import main
from mwee_dask.job.clusters.dask_executor import DaskExecutor
from tests.job.clusters.real_workers import toil

run = DaskExecutor.run
DaskExecutor.run = lambda self, task, job, items: run(self, toil, job, items)
main()
"""


@on_linux
@pytest.mark.parametrize("cluster", [[], ["--workers", "1"]], ids=["threads", "processes"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_ends_endless_tasks_quietly(tmp_path, cluster, number):
    assert command("generate", tmp_path / "in.zarr", *GENERATE) == 0
    line = [sys.executable, "-c", ENDLESS, "submit", tmp_path / "in.zarr", "--out", tmp_path / "run"]
    root = Path(__file__).parents[3]
    with subprocess.Popen(
        line + OPTIONS + cluster, cwd=root, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as driver:
        try:
            while not list(tmp_path.glob("run/work/*/toiling")):
                assert driver.poll() is None, driver.stderr.read()
                time.sleep(0.05)
            os.killpg(driver.pid, number)  # As a terminal or a batch system does.
            said = driver.communicate(timeout=30)[1]  # Ends only when the workers have closed it too.
        finally:
            driver.kill()
    assert driver.returncode == (130 if number == signal.SIGINT else 1), said
    assert "again to resume" in said.splitlines()[-1], said
    assert not any(noise in said for noise in ("Traceback", "distributed", "Warning")), said


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"scheduler": "a", "slurm": True}, "not both"),
        ({"scheduler": "a", "workers": 2}, "that submit starts"),
        ({"slurm": True, "workers": 2}, "--memory-limit"),
        ({"slurm_queue": "long"}, "needs --slurm"),
        ({"tls_cert": "a", "tls_ca_file": "a"}, "is for --scheduler"),
        ({"scheduler": "a", "tls_key": "a"}, "needs both"),
        ({"memory_limit": "plenty"}, "such as 2GB"),
        ({"scheduler": "tls://127.0.0.1:0"}, "needs a certificate"),
        ({"scheduler": "127.0.0.1:0", "tls_cert": "none.pem", "tls_ca_file": "none.pem"}, "does not exist"),
        ({"scheduler": "127.0.0.1:0", "tls_cert": __file__, "tls_ca_file": __file__}, "not PEM"),
    ],
)
def test_bad_settings_are_named(values, cause):
    with pytest.raises(InputError, match=cause), connect(ClusterSettings(**values)):
        pass


@settings(derandomize=True, max_examples=50)
@given(
    st.from_regex(r"[A-Za-z0-9+]{12}[A-Za-z0-9/+]{8}", fullmatch=True),
    st.sampled_from(
        ["s3://name:a{}@bucket/x", "https://host/x.npy?a=1&X-Amz-Signature={}", "az://c/x?sig={}"]
    ),
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(secret, url):
    with pytest.raises(InputError, match="in the environment") as refusal:
        absolute(url.format(secret))
    assert secret not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["abfs://box@account/x", "http://host:80/me@home/x", "s3://bucket/part-?.npy"]
)
def test_other_urls_pass(url):
    assert absolute(url) == url


def test_a_store_pickles_without_configured_credentials(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "memory", {"secret": "hush-hush"})
    store = open_store("memory://somewhere", read_only=True)
    assert b"hush-hush" not in pickle.dumps(store)
    assert pickle.loads(pickle.dumps(store)).read_only


class FakeSlurm:
    def __init__(self):
        self.jobs, self.submitted = {}, 0

    def __call__(self, name, *options, script=""):
        if name == "squeue":
            return "".join(f"{job} {state}\n" for job, state in self.jobs.items())
        self.submitted += 1
        self.jobs[str(self.submitted)] = "PENDING Priority"
        return f"{self.submitted};cluster\n"


@pytest.fixture
def queue(monkeypatch, tmp_path):
    from mwee_dask.job.clusters import slurm

    monkeypatch.setattr(slurm, "_slurm", fake := FakeSlurm())
    monkeypatch.setattr(slurm, "_FIRST_PAUSE", -1)
    jobs = slurm.WorkerJobs("", 2, [], tmp_path)
    jobs.submit()
    return fake, jobs


def test_jobs_that_end_are_replaced_for_as_long_as_their_workers_join(queue):
    fake, jobs = queue
    for generation in range(1, 6):
        assert jobs.replenish([])
        assert fake.submitted == 2 * generation
        assert not jobs.replenish(list(fake.jobs))
        fake.jobs.clear()


def test_jobs_that_never_join_are_not_replaced_for_ever(queue):
    fake, jobs = queue
    fake.jobs.clear()
    jobs.replenish([])
    fake.jobs.clear()
    with pytest.raises(JobError, match=r"worker-4\.log"):
        jobs.replenish([])


def test_only_a_wait_that_can_end_counts_as_queueing(queue):
    fake, jobs = queue
    fake.jobs = dict.fromkeys(fake.jobs, "RUNNING None")
    assert not jobs.replenish([])
    fake.jobs = dict.fromkeys(fake.jobs, "PENDING PartitionTimeLimit")
    with pytest.raises(InputError, match="PartitionTimeLimit"):
        jobs.replenish([])
