"""``submit --each``."""

import csv

import numpy as np
import pytest

import mwee_dask
from mwee_dask.job.runs.batch import run_names


@pytest.fixture
def inputs(job):
    (folder := job.folder / "inputs").mkdir()
    for number, name in enumerate(("a", "=b")):
        np.savez(folder / f"{name}.npz", X=job.samples[number::2], y=job.classes[number::2])
    return folder


def each(job, input, *more):
    return job.submit("--each", "--truth", "y", "--out", job.folder / "runs", *more, input=input)


def summary(folder):
    with (folder / "summary.csv").open() as file:
        return {row["input"]: row for row in csv.DictReader(file)}


def test_a_bad_file_fails_alone_and_the_rest_is_resumed(job, inputs):
    (inputs / "bad.npz").write_bytes(b"PK\x03\x04 cut short")
    (inputs / "README.md").write_text("notes")
    ended, runs = each(job, inputs), job.folder / "runs"
    assert ended.status == 1 and "1 of 3 inputs failed" in ended.last_line and "README.md" in ended.err
    rows = summary(runs)
    assert {name: row["state"] for name, row in rows.items()} == {
        "'=b.npz": "finished",
        "a.npz": "finished",
        "bad.npz": "failed",
    }
    assert "damaged" in rows["bad.npz"]["error"] and float(rows["a.npz"]["accuracy"]) == 1
    assert job.submit("--array", "X", input=inputs / "a.npz").status == 0
    assert np.array_equal(mwee_dask.load(runs / "a.zarr").labels, job.labels())

    before = job.files(runs / "a.zarr")
    (inputs / "bad.npz").write_bytes((inputs / "a.npz").read_bytes())
    ended = each(job, inputs)
    assert ended.status == 0 and "1 finished, 2 reused" in ended.out and job.files(runs / "a.zarr") == before
    assert "3 finished" in each(job, inputs, "--clusters", "2").out
    assert {row["n_clusters"] for row in summary(runs).values()} == {"2"}


def test_a_changed_file_is_not_taken_for_finished(job, inputs):
    assert each(job, inputs / "a*").status == 0
    np.savez(inputs / "a.npz", X=job.samples[1::2], y=job.classes[1::2])
    assert "--force" in each(job, inputs / "a*").err
    assert "1 finished" in each(job, inputs / "a*", "--force").out


def test_runs_beside_their_inputs_are_no_inputs(job, inputs):
    for _ in range(2):
        assert len(each(job, inputs, "--out", inputs / "runs", "--json").json["runs"]) == 2


def test_workers_make_the_same_runs(job, inputs):
    rows = each(job, inputs / "*.npz", "--workers", "1", "--json").json["runs"]
    assert [(row["run"], row["accuracy"]) for row in rows] == [("=b.zarr", 1), ("a.zarr", 1)]


def test_refusals_and_dry_runs_write_nothing(job, inputs):
    assert "a.zarr" in each(job, inputs, "--dry-run").out and not (job.folder / "runs").exists()
    assert "no file matches" in each(job, inputs / "*.csv").refusal()
    assert "needs a folder" in each(job, inputs, "--out", job.input).refusal()
    (job.folder / "runs").mkdir()
    (job.folder / "runs/summary.csv").write_text("mine")
    assert "was not written" in each(job, inputs).refusal()
    assert job.files(job.folder / "runs") == {"summary.csv": b"mine"}


def test_no_two_inputs_share_a_run():
    names = ["a.npy", "a.npz", "a.npy.npz", "A.mat", "b.zarr", "x/a.npy", "plate"]
    assert run_names(names)[-3:] == ["b.zarr", "x/a.zarr", "plate.zarr"]
    assert len({name.lower() for name in run_names(names)}) == len(names)
