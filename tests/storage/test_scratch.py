"""Temporary folders go, however their process ends."""

import time
from pathlib import Path

import psutil
import pytest

from mwee_dask.storage.scratch import scratch_folder

HOLD = """
import sys, time
from mwee_dask.storage.scratch import scratch_folder
with scratch_folder(sys.argv[1]) as folder:
    folder.write("data", b"x")
    print("held", flush=True)
    time.sleep(120)
"""
#: A fit that stops once its working files are stored.
FIT = """
import sys, time, numpy, mwee_dask
from mwee_dask.storage.records import Folder
def put(*arguments, usual=Folder.put, **arrays):
    usual(*arguments, **arrays)
    print("held", flush=True)
    time.sleep(120)
Folder.put = put
mwee_dask.SubspaceClustering(2, scratch=sys.argv[1]).fit(numpy.random.default_rng(0).random((40, 6)))
"""


def held(process, program, folder):
    child = process("-c", program, folder)
    assert child.stdout.readline() == "held\n", child.stderr.read()
    assert any(path.is_file() for path in folder.rglob("*"))
    return child


def test_a_folder_is_private_and_goes_after_an_error(tmp_path):
    with pytest.raises(KeyError), scratch_folder(tmp_path) as folder:
        folder.write("a/b", b"x")
        assert Path(folder.location).stat().st_mode & 0o777 == 0o700
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_killed_fit_leaves_nothing(process, tmp_path):
    held(process, FIT, tmp_path).kill()
    deadline = time.monotonic() + 30
    while list(tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_next_call_removes_only_what_dead_processes_left(process, tmp_path):
    child = held(process, HOLD, tmp_path)
    (tmp_path / "mwee-dask-mine").mkdir()
    with scratch_folder(tmp_path):
        assert len(list(tmp_path.iterdir())) == 3
    for watcher in psutil.Process(child.pid).children():
        watcher.kill()
    child.kill()
    child.wait()
    assert list(tmp_path.glob("*/data"))
    with scratch_folder(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["mwee-dask-mine"]
