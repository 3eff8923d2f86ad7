"""Whatever befalls the driver or the storage ends in the undisturbed labels, or an error that says why."""

import shutil
import signal
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import mwee_dask
from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters.executor import Threads
from mwee_dask.job.runs import submit
from mwee_dask.job.stages import solve
from mwee_dask.storage import lock
from mwee_dask.storage.result import Staging
from tests.job.runs.test_resume import fail_in

STAGED = Path(__file__).with_name("staged.py")
MEMBERS = ("labels", "ids", "confidence", "outlier_score")


def result_of(location):
    run = mwee_dask.load(location)
    return [getattr(run, name).tolist() for name in MEMBERS] + [run.coefficients.toarray().tolist()]


def held(process, place, words):
    child = process(STAGED, place, *words)
    assert child.stdout.readline() == "held\n", child.stderr.read()
    return child


def test_kill_9_of_the_driver_in_each_stage(job, process):
    """One run is killed again and again, each time a stage further on."""
    np.savez_compressed(path := job.folder / "data.npz", job.samples)
    words = ["submit", path, "--out", job.out, "--clusters", 3, "--dictionary", 90, "--loss", "squared"]
    job.command(*words, "--out", job.folder / "whole")
    solved = 0
    for place in ("copy", "survey", "choose", "dictionary", "solve", "cut", "assign", "write", "labels"):
        child = held(process, place, words)
        assert job.status()["state"] == "running"
        child.kill()
        child.wait()
        report = job.status()
        assert (report["state"], report["stage"]) == ("stopped", place.replace("labels", "write"))
        assert report["result"] is None and not (job.out / "labels").exists()
        assert report["tasks"]["solve"]["stored"] >= max(solved, place == "solve")
        solved = report["tasks"]["solve"]["stored"]
    assert job.command(*words, "--json").json["blocks"] == {"total": 4, "reused": 4}
    assert result_of(job.out) == result_of(job.folder / "whole")
    assert not list(job.out.rglob("*.partial"))


@pytest.mark.parametrize(
    ("sent", "status", "word"), [(signal.SIGINT, 130, "interrupted"), (signal.SIGTERM, 1, "terminated")]
)
def test_a_signal_stops_the_driver_cleanly(job, process, sent, status, word):
    job.submit("--out", job.folder / "whole")
    child = held(process, "solve", job.words())
    child.send_signal(sent)
    out, err = child.communicate(timeout=60)
    assert (child.returncode, out) == (status, "")
    assert err.splitlines()[-1].startswith(f"error: {word}") and "Traceback" not in err
    assert job.status()["state"] == "stopped"
    assert job.submit("--json").json["blocks"]["reused"] >= 1
    assert result_of(job.out) == result_of(job.folder / "whole")


@pytest.mark.parametrize("name", ["zarr.json", "work/attributes.npz", "confidence", "labels"])
def test_a_half_published_replacement_never_passes_for_a_result(job, monkeypatch, name):
    def move(self, moved, target, usual=Staging._move):
        if moved == name:
            raise JobError("stopped by the test")
        usual(self, moved, target)

    job.submit()
    other = ("--alpha", 12, "--clusters", 2)
    with monkeypatch.context() as patch:
        patch.setattr(Staging, "_move", move)
        assert job.submit(*other, "--force").status == 1
    assert job.status()["state"] == "stopped"
    with pytest.raises(InputError, match="has not finished"):
        mwee_dask.load(job.out)
    assert job.submit(*other, "--json").json["blocks"]["reused"] == 4
    assert set(job.labels()) == {0, 1}


@pytest.fixture
def without_dask(monkeypatch):
    """For tests that submit many times: most of their time would go to starting clusters."""
    monkeypatch.setattr(submit, "connect", lambda *_, **__: nullcontext(Threads()))


@pytest.fixture
def small_disk(tmp_path):
    """A folder, and a function that sets the size of its file system in pages of 4 kB."""
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    yield (
        folder,
        lambda pages: subprocess.run(["mount", "-o", f"remount,size={4 * pages}k", folder], check=True),
    )
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("replacing", [False, True])
def test_a_full_disk(job, small_disk, without_dask, replacing):
    """The disk grows a little after each failure, so that it runs full all along the way."""
    (disk, resize), pages, failures, solved = small_disk, 0, 0, 0
    run, other = disk / "run", ("--alpha", 12, "--force")
    job.submit(*other, "--out", job.folder / "whole")
    if replacing:
        resize(1000)
        job.submit("--out", run)
        earlier, pages = result_of(run), shutil.disk_usage(disk).used // 4096 - 1
    while pages < 500:
        resize(pages := pages + (1 if failures < 4 else 3))
        if (ended := job.submit(*other, "--out", run)).status == 0:
            break
        failures += 1
        assert "No space left on device" in ended.last_line
        assert result_of(run) == earlier if replacing else not (run / "labels").exists()
        before, solved = solved, len(list(run.glob("work/*/solve/*.npz")))
        assert solved >= before
    assert failures > 10
    assert result_of(run) == result_of(job.folder / "whole")


def delete(path, _):
    path.unlink()


def truncate(path, rng):
    path.write_bytes(path.read_bytes()[: rng.integers(path.stat().st_size)])


def flip_a_bit(path, rng):
    content = bytearray(path.read_bytes())
    content[rng.integers(len(content))] ^= 1 << rng.integers(8)
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [delete, truncate, flip_a_bit])
@pytest.mark.parametrize("finished", [True, False])
def test_harm_to_each_file_of_a_run(job, without_dask, monkeypatch, harm, finished):
    """The unfinished run has exemplars, a copy of its input and a result that was never put in place."""
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0)
    path, more = job.input, ()
    if not finished:
        np.savez_compressed(path := job.folder / "data.npz", job.samples)
        more = ("--dictionary", 90)
    job.submit(*more, "--out", job.folder / "whole", input=path)
    expected, rng = result_of(job.folder / "whole"), np.random.default_rng(0)
    with monkeypatch.context() as patch:
        if not finished:
            fail_in(patch, submit, "write_result")
        job.submit(*more, input=path)
    sound = job.out.rename(job.folder / "sound")
    names = sorted(str(file.relative_to(sound)) for file in sound.rglob("*") if file.is_file())
    assert len(names) > 15
    for name in names:
        shutil.copytree(sound, job.out)
        harm(job.out / name, rng)
        state = job.status()["state"]
        assert (state == "finished") == finished or (name.startswith("labels/") and state != "finished"), name
        if state == "finished":
            try:
                assert result_of(job.out) == expected and name != "labels/c/0", name
            except JobError as error:
                assert "damaged" in str(error) and name.split("/")[0] in str(error), name
        ended = job.submit(*more, "--json", input=path)
        if ended.status and "/input/" in name:
            assert "input/rows is missing or damaged; submit the job again" in ended.last_line
            ended = job.submit(*more, "--json", input=path)
        assert ended.json["blocks"]["reused"] == 4 - ("/solve/" in name), name
        assert result_of(job.out) == expected, name
        shutil.rmtree(job.out)


def test_a_missing_chunk_of_the_input_is_refused(job):
    (job.input / "c/2/0").unlink()
    assert "1 chunk missing (c/2/0)" in job.submit().refusal()
    assert not job.out.exists()


def test_a_chunk_of_the_input_that_vanishes_during_the_run(job, monkeypatch):
    job.submit("--out", job.folder / "whole")
    chunk, aside = job.input / "c/3/0", job.folder / "aside"

    def solve_without_the_chunk(driver, usual=solve.solve_all):
        driver.map(solve.solve_block, [0])
        chunk.rename(aside)
        return usual(driver)

    with monkeypatch.context() as patch:
        patch.setattr("mwee_dask.job.stages.dictionary.solve_all", solve_without_the_chunk)
        ended = job.submit()
    assert ended.status == 2 and "chunk c/3/0 is missing" in ended.last_line
    assert job.status()["state"] == "stopped"
    aside.rename(chunk)
    assert job.submit("--json").json["blocks"]["reused"] >= 1
    assert result_of(job.out) == result_of(job.folder / "whole")
