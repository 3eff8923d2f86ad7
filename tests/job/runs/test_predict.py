"""``mwee-dask predict``."""

import numpy as np
import pytest

import mwee_dask
from mwee_dask.maths.scores import scores


def predict(job, samples, *more, run=None, out="new"):
    return job.command("predict", run or job.out, samples, "--out", job.folder / out, "--no-progress", *more)


@pytest.mark.parametrize("dictionary", ["full", "90"])
def test_new_samples_join_their_subspaces(job, dictionary):
    job.store(job.samples[:180])
    job.submit("--dictionary", dictionary)
    before, samples = job.files(job.out), job.samples.copy()
    samples[-1] = 0
    result = predict(job, job.store(samples, "all.zarr"), "--json").json
    new = mwee_dask.load(job.folder / "new")
    assert np.array_equal(new.labels[:180], job.labels())
    assert scores(job.classes[:-1], new.labels[:-1])["accuracy"] == 1
    assert (new.labels[-1], result["unclustered"]) == (-1, 1)
    assert new.coefficients.shape == (240, 180)
    assert job.files(job.out) == before
    assert "finished" in job.command("status", job.folder / "new").out


def test_either_run_may_move(job):
    job.submit()
    predict(job, job.input)
    source, moved = job.out.rename(job.folder / "source"), (job.folder / "new").rename(job.folder / "moved")
    assert np.array_equal(mwee_dask.load(moved).labels, job.labels(source))
    assert "moved or replaced" in predict(job, job.input, run=moved).refusal()
    assert predict(job, job.input, "--json", run=source, out="moved").json["blocks"]["reused"] == 4
    assert predict(job, job.input, run=moved).status == 0
    assert np.array_equal(job.labels(job.folder / "new"), job.labels(source))


def test_a_replaced_source_is_never_mixed_with_old_blocks(job):
    job.submit()
    predict(job, job.input)
    job.submit("--clusters", 2)
    assert predict(job, job.input, "--json").json["blocks"]["reused"] == 4
    assert np.array_equal(job.labels(job.folder / "new"), job.labels())

    job.submit("--alpha", 12, "--force")
    assert set(mwee_dask.load(job.folder / "new").labels) == {0, 1}
    assert "moved or replaced" in predict(job, job.input, run=job.folder / "new", out="third").refusal()
    assert "assigned to another clustering" in predict(job, job.input).refusal()
    assert predict(job, job.input, "--force", "--json").json["blocks"]["reused"] == 0
    assert np.array_equal(job.labels(job.folder / "new"), job.labels())


def test_refusals_leave_nothing_behind(job):
    job.submit()
    narrow = job.store(job.samples[:, :20], "narrow.zarr")
    before = job.files()
    assert "have 24 features, and these have 20" in predict(job, narrow).refusal()
    assert "holds what this job reads" in predict(job, job.input, "--force", out="run.zarr").refusal()
    assert "is not a run" in predict(job, job.input, run=job.input).refusal()
    assert "no such file" in predict(job, job.folder / "typo.zarr").refusal()
    assert predict(job, job.input, "--dry-run").status == 0
    assert job.files() == before


def test_new_samples_are_read_as_the_runs_were(job):
    np.save(path := job.folder / "data.npy", job.samples)
    job.submit("--layout", "6x4", "--order", "F", input=path)
    assert "6x4 images stored column by column" in predict(job, path).err
    upright = job.samples.reshape(-1, 4, 6).transpose(0, 2, 1)
    predict(job, job.store(upright, "upright.zarr", chunks=(60, 6, 4)), out="upright")
    for name in ("new", "upright"):
        assert np.array_equal(job.labels(job.folder / name), job.labels())


def test_columns_in_another_order_are_refused(job):
    names = [f"band{column}" for column in range(24)]
    for name, step in (("a.csv", 1), ("b.csv", -1)):
        header = ",".join(names[::step])
        np.savetxt(job.folder / name, job.samples[:, ::step], delimiter=",", header=header, comments="")
    job.submit(input=job.folder / "a.csv")
    assert "in another order" in predict(job, job.folder / "b.csv").refusal()
