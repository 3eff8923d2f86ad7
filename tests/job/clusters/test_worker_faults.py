"""Whatever befalls workers or their scheduler, a job gives the undisturbed labels or names the cause."""

import logging
import operator
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, Event, LocalCluster, fire_and_forget
from distributed.core import Status

import mwee_dask
from mwee_dask.job.clusters import running
from mwee_dask.job.clusters.dask_executor import DaskExecutor
from tests.job.clusters.real_workers import GENERATE, OPTIONS, command, crash, listeners, start_worker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")

#: Another folder for a process with another working directory, as a mount that is not shared would be.
HERE = Path("/proc/self/cwd")
NO_PACKAGE = "import sys\nsys.modules['mwee_dask'] = None"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    assert command("generate", folder / "in.zarr", *GENERATE) == 0
    assert command("submit", folder / "in.zarr", *OPTIONS, "--out", folder / "undisturbed") == 0
    return folder


class Scene:
    """A scheduler, the workers that a test adds, and one job."""

    def __init__(self, data, folder, client, monkeypatch, capsys):
        self.data, self.folder, self.client, self.processes = data, folder, client, []
        self.address, self._monkeypatch, self._capsys = client.scheduler.address, monkeypatch, capsys

    def add(self, folder=None, **traits):
        count = len(self.client.nthreads())
        self.processes.append(
            start_worker(self.address, len(self.processes), folder or self.folder, **traits)
        )
        self.client.wait_for_workers(count + 1, timeout=60)
        return self.processes[-1]

    def add_without_package(self):
        count = len(self.client.nthreads())
        self.dask("worker", self.address, "--no-nanny", "--nthreads", "1")
        self.client.wait_for_workers(count + 1, timeout=60)

    def dask(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [sys.executable, "-m", "dask", *arguments, *local, "--preload", NO_PACKAGE]
        self.processes.append(subprocess.Popen(line, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def before_solving(self, act):
        run = DaskExecutor.run

        def disturbed(executor, task, job, items):
            if task.__name__ == "solve_block":
                act()
            return run(executor, task, job, items)

        self._monkeypatch.setattr(DaskExecutor, "run", disturbed)

    def submit(self, *more, input=None, out=None, timeout=60):
        self._capsys.readouterr()
        places = [input or self.data / "in.zarr", "--out", out or self.folder / "run"]
        where = more or ("--scheduler", self.address)
        return command("submit", *places, *OPTIONS, "--worker-timeout", timeout, *where)

    def succeeds(self, *more, **changes):
        assert self.submit(*more, **changes) == 0, self._capsys.readouterr().err
        labels = [mwee_dask.load(run).labels for run in (self.folder / "run", self.data / "undisturbed")]
        np.testing.assert_array_equal(*labels)

    def fails(self, cause, *more, status=1, **changes):
        assert self.submit(*more, **changes) == status
        said = self._capsys.readouterr().err
        assert said.splitlines()[-1].startswith("error: ")
        assert cause in said.splitlines()[-1]
        assert "Traceback" not in said
        assert not (self.folder / "run/labels").exists()


@pytest.fixture
def scene(data, tmp_path, monkeypatch, capsys):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, silence_logs=logging.CRITICAL, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        scene = Scene(data, tmp_path, client, monkeypatch, capsys)
        yield scene
        for process in scene.processes:
            process.kill()
            process.wait() if isinstance(process, subprocess.Popen) else process.join()


def freeze(process):
    os.kill(process.pid, signal.SIGSTOP)


def pause(scene, index):
    def hold(dask_worker):
        if dask_worker.name == index:
            dask_worker.memory_manager.memory_pause_fraction = False
            dask_worker.status = Status.paused

    scene.client.run(hold)


def test_the_only_worker_is_killed_with_its_tasks_and_another_joins(scene, caplog):
    victim = scene.add()

    def replace():
        victim.kill()
        scene.processes.append(start_worker(scene.address, "late", scene.folder))

    scene.before_solving(lambda: (freeze(victim), threading.Timer(1.5, replace).start()))
    scene.succeeds()
    assert "lost worker" in caplog.text


def test_a_killed_worker_of_our_own_cluster_is_restarted(scene, caplog):
    def is_worker(process):
        return not process.children() and listeners(process)

    def kill_soon():
        [victim] = [child for child in psutil.Process().children(recursive=True) if is_worker(child)]
        freeze(victim)
        threading.Timer(1.5, victim.kill).start()

    scene.before_solving(kill_soon)
    scene.succeeds("--workers", "1")
    assert "lost worker" in caplog.text


def test_others_take_over_from_a_frozen_and_a_paused_worker(scene, caplog):
    frozen, _, _ = scene.add(), scene.add(), scene.add()
    scene.before_solving(lambda: (pause(scene, 1), freeze(frozen)))
    scene.succeeds(timeout=9)
    assert "is paused" in caplog.text


@pytest.mark.parametrize("cause", ["is paused", "does not respond"])
def test_a_stalled_cluster_is_named(scene, cause):
    only = scene.add()
    scene.before_solving(lambda: pause(scene, 0) if cause == "is paused" else freeze(only))
    scene.fails(cause, timeout=1)


def test_no_workers(scene):
    scene.fails("no workers", timeout=1)


def test_workers_that_cannot_see_the_input_or_the_run(scene, monkeypatch):
    scene.add()
    monkeypatch.chdir(scene.data)
    scene.fails("cannot read the input", input=HERE / "in.zarr")
    scene.fails("cannot see the run", out=HERE / "unseen")


def test_another_release(scene):
    scene.add(version="0.0.1")
    scene.fails("has mwee-dask 0.0.1")


def test_no_package(scene):
    scene.add_without_package()
    scene.fails("lacks this release of mwee-dask")


def test_a_small_worker_fails_a_job_only_if_there_is_no_other(scene, caplog):
    scene.add(memory="320MB")
    scene.fails("raise --memory-limit", status=2)
    scene.add()
    scene.succeeds()


def test_unfit_workers_that_join_later_are_left_out(scene, monkeypatch, caplog):
    monkeypatch.chdir(scene.data)
    scene.add(scene.data)
    [good], checked = scene.client.nthreads(), Event("checked", scene.client)

    def join():
        # The job stays open until they have been checked.
        fire_and_forget(scene.client.submit(lambda: Event("checked").wait(60), workers=[good]))
        scene.add()
        scene.add(scene.data, version="0.0.1")
        scene.add_without_package()
        threading.Thread(target=go_on, daemon=True).start()

    def go_on():
        for _ in range(150):
            if caplog.text.count("going on without") < 3:
                threading.Event().wait(0.1)
        checked.set()

    scene.before_solving(join)
    scene.succeeds(input=HERE / "in.zarr")
    for cause in ("cannot read the input", "has mwee-dask 0.0.1", "lacks this release"):
        assert cause in caplog.text


def test_a_tasks_own_error_is_not_blamed_on_its_worker(scene, monkeypatch):
    scene.add()
    monkeypatch.setattr("mwee_dask.job.stages.survey.survey_block", operator.truediv)
    with pytest.raises(TypeError, match="unsupported operand"):
        scene.submit()


def test_a_task_that_kills_its_workers(scene, monkeypatch):
    scene.client.cluster.scheduler.allowed_failures = 1
    scene.add(), scene.add()
    monkeypatch.setattr(
        DaskExecutor, "run", lambda self, _, job, items, run=DaskExecutor.run: run(self, crash, job, [0])
    )
    scene.fails("2 workers died in the same task")


def test_a_scheduler_that_is_not_there(scene, monkeypatch):
    monkeypatch.setattr(running, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        scene.fails("nothing listens there", "--scheduler", address)
        ours.listen()
        scene.fails("cannot reach the scheduler", "--scheduler", address)
    scene.fails("No such file", "--scheduler-file", scene.folder / "none.json", status=2)
    scene.fails("not a scheduler's address", "--scheduler", "http://127.0.0.1", status=2)


@pytest.mark.parametrize(("number", "cause"), [(9, "lost the connection"), (19, "has not answered")])
def test_a_scheduler_that_dies_or_freezes(scene, number, cause):
    """It runs the first stages without having mwee-dask itself."""
    file = scene.folder / "scheduler.json"
    scheduler = scene.dask("scheduler", "--port", "0", "--scheduler-file", file)
    with Client(scheduler_file=str(file), set_as_default=False) as client:
        scene.processes.append(start_worker(client.scheduler.address, "only", scene.folder))
        client.wait_for_workers(1, timeout=60)
    scene.before_solving(lambda: scheduler.send_signal(number))
    scene.fails(cause, "--scheduler-file", file, timeout=2)
    assert list(scene.folder.glob("run/work/*/survey/*.npz"))
