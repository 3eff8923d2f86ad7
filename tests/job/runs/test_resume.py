"""Submitting again: what is reused, what is refused, and what --force keeps."""

import os
import shutil

import numpy as np
import pytest

from mwee_dask.errors import JobError
from mwee_dask.job.runs import submit
from mwee_dask.job.stages import solve
from mwee_dask.storage.lock import RunLock
from mwee_dask.storage.records import Folder

DICTIONARIES = pytest.mark.parametrize("dictionary", ["full", "90"])


def fail_in(monkeypatch, module, name):
    def fail(*_, **__):
        raise JobError("stopped by the test")

    monkeypatch.setattr(module, name, fail)


def stop_before_writing(job, *more):
    with pytest.MonkeyPatch.context() as patch:
        fail_in(patch, submit, "write_result")
        assert job.submit(*more).last_line == "error: stopped by the test"


def changed(samples):
    samples = samples.copy()
    samples[130, 3] += 1
    return samples


@DICTIONARIES
def test_only_missing_blocks_are_solved_again(job, dictionary):
    job.submit("--dictionary", dictionary, "--out", job.folder / "whole")
    stop_before_writing(job, "--dictionary", dictionary)
    next(job.out.glob("work/*/solve/2.npz")).unlink()
    report = job.status()
    assert (report["state"], report["result"]) == ("stopped", None)
    assert report["tasks"]["solve"] == {"stored": 3, "total": 4}
    assert job.submit("--dictionary", dictionary, "--json").json["blocks"] == {"total": 4, "reused": 3}
    assert np.array_equal(job.labels(), job.labels(job.folder / "whole"))
    assert job.status()["state"] == "finished"


@DICTIONARIES
def test_another_number_of_clusters_reuses_the_coefficients(job, dictionary, monkeypatch):
    job.submit("--dictionary", dictionary)
    fail_in(monkeypatch, solve, "solve")
    result = job.submit("--dictionary", dictionary, "--clusters", 2, "--json").json
    assert result["blocks"]["reused"] == 4
    assert set(job.labels()) == {0, 1}
    assert len(list(job.out.glob("work/*/cuts/*"))) == 1


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (["--alpha", "12"], "--alpha was 8 and is now 12"),
        (["--seed", "1"], "--seed was not set and is now 1"),
        (["--dictionary", "90"], "--dictionary was not set and is now 90"),
        (["--layout", "6x4"], "(flat) and is now 240 x 24 float32 (6x4 images)"),
    ],
)
def test_changed_settings_are_named(job, more, named):
    job.submit()
    before = job.files()
    assert named in job.submit(*more).refusal()
    assert job.files() == before
    assert job.submit(*more, "--force", "--json").json["blocks"]["reused"] == 0
    assert len(list(job.out.glob("work/*/solve"))) == 1


def test_a_changed_way_of_reading_is_named(job):
    job.submit("--layout", "6x4")
    ended = job.submit("--layout", "6x4", "--order", "F")
    assert ended.status == 2
    assert "--order was not set and is now F" in ended.last_line


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("kind", ["zarr", "csv"])
def test_changed_data_is_named_and_never_mixed(job, finished, kind):
    path = job.input if kind == "zarr" else job.folder / "data.csv"
    store = job.store if kind == "zarr" else lambda samples: np.savetxt(path, samples, delimiter=",")
    store(job.samples)
    with pytest.MonkeyPatch.context() as patch:
        if not finished:
            fail_in(patch, submit, "write_result")
        job.submit(input=path)
    kept = path.rename(job.folder / "kept")
    store(changed(job.samples))
    ended = job.submit(input=path)
    assert ended.status == 2
    assert "the input has changed within rows 120 to 179" in ended.last_line
    assert job.status()["state"] == ("finished" if finished else "stopped")

    # The very same files come back, times and all.
    path.rename(job.folder / "changed")
    kept.rename(path)
    next(job.out.glob("work/*/solve/2.npz")).unlink()
    resumed = job.submit("--json", input=path).json
    assert resumed["blocks"]["reused"] == 3
    job.submit("--out", job.folder / "fresh", input=path)
    assert job.files(job.out / "coefficients") == job.files(job.folder / "fresh/coefficients")

    store(changed(job.samples))
    forced = job.submit("--force", "--json", input=path).json
    assert forced["blocks"]["reused"] == 0
    assert forced["fingerprint"] != resumed["fingerprint"]


def test_data_that_changes_during_the_run_is_noticed(job, monkeypatch):
    def write_after_a_change(*arguments, usual=submit.write_result):
        job.store(changed(job.samples))
        return usual(*arguments)

    monkeypatch.setattr(submit, "write_result", write_after_a_change)
    ended = job.submit()
    assert ended.status == 2
    assert "while the job ran" in ended.last_line
    assert not list(job.folder.glob("run.zarr/work/*/solve/*")) and not (job.out / "labels").exists()


@pytest.mark.parametrize("way", ["touched", "copied", "converted"])
def test_the_same_values_in_other_files_resume(job, way):
    stop_before_writing(job)
    next(job.out.glob("work/*/survey/1.npz")).unlink()
    path = job.input
    if way == "touched":
        os.utime(path / "c/0/0", (0, 0))
    elif way == "copied":
        path = shutil.copytree(path, job.folder / "elsewhere.zarr", copy_function=shutil.copy)
    else:
        np.save(path := job.folder / "data.npy", job.samples)
    assert job.submit("--json", input=path).json["blocks"]["reused"] == 4
    assert "compare" not in job.submit("--json", input=path).json["timings"]


def test_a_moved_run_resumes(job):
    stop_before_writing(job)
    moved = job.out.rename(job.folder / "moved [1]")
    assert job.submit("--out", moved, "--json").json["blocks"]["reused"] == 4


def test_force_keeps_the_result_until_its_replacement_has_finished(job):
    job.submit()
    labels, other = job.labels(), ("--alpha", 12, "--clusters", 2)
    stop_before_writing(job, *other, "--force")
    report = job.status()
    assert (report["state"], report["result"]["n_clusters"]) == ("stopped", 3)
    assert np.array_equal(job.labels(), labels)
    assert job.command("predict", job.out, job.input, "--out", job.folder / "new").status == 0
    assert job.submit(*other, "--json").json["blocks"]["reused"] == 4
    assert set(job.labels()) == {0, 1}


def test_force_with_bad_input_changes_nothing(job):
    job.submit()
    before = job.files(job.out)
    bad = job.store(np.where(np.arange(240)[:, None] == 200, np.inf, job.samples), "bad.zarr")
    assert "row 200, column 0 is infinite" in job.submit("--force", input=bad).last_line
    after = job.files(job.out)
    assert {name for name in before | after if before.get(name) != after.get(name)} == {"work/lock/2"}


@pytest.mark.parametrize("content", [{"notes.txt": "x"}, {"zarr.json": "[]"}, {"work/a": "", "labels/b": ""}])
def test_a_folder_that_is_no_run_is_never_touched(job, content):
    for name, text in content.items():
        Folder(str(job.out)).write(name, text.encode())
    before = job.files()
    assert "is not a run of mwee-dask" in job.submit("--force").refusal()
    assert "holds what this job reads" in job.submit("--force", "--out", job.folder).refusal()
    assert job.files() == before


def test_two_submits_cannot_write_one_run(job):
    stop_before_writing(job)
    with RunLock(Folder(f"{job.out}/work/lock")):
        assert job.status()["state"] == "running"
        ended = job.submit("--force")
        assert ended.status == 1
        assert f"another submit (process {os.getpid()}" in ended.last_line
    assert job.submit().status == 0


def test_a_temporary_copy_is_reused_and_then_removed(job, monkeypatch):
    np.savez_compressed(path := job.folder / "data.npz", job.samples)
    with monkeypatch.context() as patch:
        fail_in(patch, solve, "solve")
        job.submit(input=path)
    assert list(job.out.glob("work/*/input/rows"))
    assert "copy" not in job.submit("--json", input=path).json["timings"]
    kept = {"atoms", "choices.npz", "cuts", "dictionary.npz", "solve", "survey"}
    assert {path.name for path in job.out.glob("work/*/*") if path.parent.name != "lock"} == kept
