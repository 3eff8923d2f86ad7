"""The clusters that submit starts, and the settings and secrets that go with them."""

import http.client
import inspect
import io
import json
import os
import pickle
import platform
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import distributed.system
import distributed.utils
import fsspec
import psutil
import pytest

from mwee_dask.errors import InputError
from mwee_dask.job.clusters import machine
from mwee_dask.job.clusters.connect import connect, planned_workers
from mwee_dask.job.clusters.executor import Threads
from mwee_dask.job.clusters.local import local_cluster
from mwee_dask.job.planning.memory import Worker
from mwee_dask.job.progress import Progress
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.storage.stores import open_store
from tests.job.clusters.real_workers import GENERATE, OPTIONS, command, listeners

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")


@on_linux
def test_a_default_submit_listens_on_nothing(job, monkeypatch):
    before, during, stage = listeners(psutil.Process()), [], Progress.stage

    def watched(*arguments):
        during.append(listeners(psutil.Process()) - before)
        return stage(*arguments)

    monkeypatch.setattr(Progress, "stage", watched)
    assert job.submit().status == 0
    assert during and not any(during)


def test_a_default_submit_does_not_wait_for_dasks_cluster_code(job, process):
    program = (
        "import sys; from mwee_dask.frontends.cli import cli; cli(standalone_mode=False); print(*sys.modules)"
    )
    out, err = process("-c", program, *job.words()).communicate(timeout=120)
    assert "mwee_dask.job.stages.solve" in out.split(), err
    assert "distributed" not in out.split()


def answer_to_a_stranger(port):
    """What a process without the job's key gets from one of our ports."""
    with (
        suppress(ConnectionError, http.client.BadStatusLine),
        closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection,
    ):
        connection.request("GET", "/sitemap.json")
        return tuple(json.load(connection.getresponse())["paths"])
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(("127.0.0.1", port), 10) as plain,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
        context.wrap_socket(plain) as secure,
    ):
        secure.recv(1)
    return "turned away"


@on_linux
def test_local_workers_admit_only_their_job_and_are_ready(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    before = listeners(psutil.Process())
    with local_cluster([Worker(10**10, 1)]) as client:
        ours = listeners(psutil.Process()) - before
        assert {address.ip for address in ours} == {"127.0.0.1"}
        assert {answer_to_a_stranger(address.port) for address in ours} == {"turned away", ("/sitemap.json",)}
        keys = Path(client.security.tls_client_key).parent
        assert keys.stat().st_mode & 0o077 == 0
        [(pid, modules)] = client.run(lambda: (os.getpid(), list(sys.modules))).values()
        assert pid != os.getpid()
        assert {"mwee_dask.job.stages.solve", "numba", "zarr"} <= set(modules)
        assert "MALLOC_TRIM_THRESHOLD_" not in psutil.Process(pid).environ()
    assert not listeners(psutil.Process()) - before
    assert not psutil.pid_exists(pid) and not keys.exists()


def test_dask_still_has_the_one_private_name_that_we_set():
    assert "_forkserver_preload_set" in inspect.getsource(distributed.utils.get_mp_context)


def test_workers_are_sized_from_the_containers_limits(monkeypatch):
    assert machine.memory() == distributed.system.MEMORY_LIMIT
    usual = open

    def in_container(path, *arguments, **options):
        if str(path).startswith("/sys/fs/cgroup/"):
            return io.StringIO("900000000" if path.endswith("memory.max") else "max")
        return usual(path, *arguments, **options)

    monkeypatch.setattr("builtins.open", in_container)
    monkeypatch.setattr("dask.system.CPU_COUNT", 3)
    machine.memory.cache_clear()
    try:
        assert Threads().workers() == planned_workers(ClusterSettings()) == [Worker(900_000_000, 3)]
        assert planned_workers(ClusterSettings(workers=2)) == [Worker(450_000_000, 1)] * 2
        assert len(planned_workers(ClusterSettings(memory_limit="1GB"))) == 3
    finally:
        machine.memory.cache_clear()


#: Prints the page faults of a loop with a large temporary: as the nanny leaves the heap, and in a task.
#: Then the bytes that a worker returns after a task, if it is near its limit.
TEMPORARIES = """
import psutil, resource, numpy as np
from mwee_dask.job.clusters import heap

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(2**17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults())
with heap.kept_for_task(2**40):
    print(faults())
with heap.kept_for_task(1):
    np.ones(3 * 10**6)
    held = psutil.Process().memory_info().rss
print(held - psutil.Process().memory_info().rss)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_tasks_reuse_freed_memory_under_a_stock_nanny(monkeypatch, process):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    stock, in_task, returned = map(int, process("-c", TEMPORARIES).communicate(timeout=60)[0].split())
    assert in_task < stock / 10
    assert returned > 20e6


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
from mwee_dask.job.stages import survey
from tests.job.clusters.real_workers import toil

survey.survey_block = toil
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


def test_a_store_pickles_without_configured_credentials(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "memory", {"secret": "hush-hush"})
    store = open_store("memory://somewhere", read_only=True)
    assert b"hush-hush" not in pickle.dumps(store)
    assert pickle.loads(pickle.dumps(store)).read_only
