"""One driver at a time."""

import json
import sys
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


def test_one_contender_wins_each_of_1000_races(folder):
    together = threading.Barrier(4, timeout=60)

    def contend(_):
        together.wait()
        try:
            with RunLock(folder):
                together.wait()
                return True
        except JobError:
            together.wait()
            return False

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            winners = [sum(pool.map(contend, range(4))) for _ in range(1000)]
    finally:
        sys.setswitchinterval(usual)
    assert winners == [1] * 1000
    assert holder(folder) is None and len(folder.names()) == 2


def test_a_contender_that_slept_through_other_drivers_does_not_win(folder, monkeypatch):
    with RunLock(folder):
        pass
    views = [lock._latest(folder)]
    for _ in range(2):
        with RunLock(folder):
            pass
    with RunLock(folder) as held:
        usual = lock._latest
        monkeypatch.setattr(lock, "_latest", lambda folder: views.pop() if views else usual(folder))
        with pytest.raises(JobError, match="another submit"), RunLock(folder):
            pass
        held.check()


def test_a_file_system_without_hard_links_holds_a_lock(folder, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    with RunLock(folder):
        assert holder(folder)
        with pytest.raises(FileExistsError):
            folder.create("1", b"null")
        assert holder(folder)


def test_a_live_driver_on_another_host_keeps_its_lock(folder, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)
    with RunLock(folder):
        monkeypatch.setattr(lock, "this_host", lambda: "elsewhere/")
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
