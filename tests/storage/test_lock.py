"""One driver at a time."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mwee_dask.errors import JobError
from mwee_dask.storage import lock
from mwee_dask.storage.lock import RunLock, holder
from mwee_dask.storage.records import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(str(tmp_path / "lock"))


def test_one_of_many_contenders_wins(folder):
    together = threading.Barrier(8, timeout=60)

    def contend(_):
        together.wait()
        try:
            with RunLock(folder):
                together.wait()
                return True
        except JobError:
            together.wait()
            return False

    with ThreadPoolExecutor(8) as pool:
        for _ in range(3):
            assert sum(pool.map(contend, range(8))) == 1
    assert holder(folder) is None and len(folder.names()) == 2


def test_a_live_driver_on_another_host_keeps_its_lock(folder, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)
    with RunLock(folder):
        monkeypatch.setattr(lock, "_host", lambda: "elsewhere/")
        assert holder(folder)
        with pytest.raises(JobError, match="another submit"), RunLock(folder):
            pass


def test_a_dead_drivers_lock_on_another_host_is_passed(folder, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.1)
    folder.write("7", json.dumps({"host": "gone/", "pid": 1, "started": 0, "beat": time.time()}).encode())
    said = []
    with RunLock(folder, said.append) as held:
        held.check()
    assert "waiting up to" in said[0]


def test_a_reused_process_number_does_not_hold_the_lock(folder):
    with RunLock(folder) as first:
        folder.write("1", json.dumps(holder(folder) | {"started": 0}).encode())
        with RunLock(folder), pytest.raises(JobError, match="another submit"):
            first.check()
