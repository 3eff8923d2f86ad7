"""``mwee-dask predict``."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

import mwee_dask
from mwee_dask.maths.scores import scores
from tests.storage.readers.writers import cells, genes, save_raster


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


def assert_same_labels(job, path):
    ended = predict(job, path, "--force")
    assert ended.status == 0, ended.err
    assert np.array_equal(job.labels(job.folder / "new"), job.labels())


def test_order_and_nodata_carry_over_to_other_formats(job):
    samples = job.samples.copy()
    samples[::2, 5] = -999
    np.save(job.folder / "data.npy", samples)
    job.submit("--layout", "6x4", "--order", "F", "--nodata", -999, input=job.folder / "data.npy")
    pd.DataFrame(samples).to_parquet(job.folder / "data.parquet")
    for path in (job.store(samples), job.folder / "data.parquet"):
        assert_same_labels(job, path)
        assert mwee_dask.load(job.folder / "new").attrs["missing_entries"] == 120


def test_a_matlab_runs_axes_and_order_carry_over(job):
    scipy.io.savemat(job.folder / "a.mat", {"fea": job.samples.T, "gnd": job.classes})
    scipy.io.savemat(job.folder / "b.mat", {"fea": job.samples.T})
    job.submit("--layout", "6x4", input=job.folder / "a.mat")
    assert_same_labels(job, job.folder / "b.mat")
    assert_same_labels(job, job.input)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", ["a.csv", "a.h5ad"])
def test_named_features_are_aligned_by_name(job, first):
    frame = pd.DataFrame(job.samples, columns=genes(job.samples))
    frame.to_csv(job.folder / "a.csv")
    cells(job.samples).write_h5ad(job.folder / "a.h5ad")
    job.submit(input=job.folder / first)
    frame.iloc[:, ::-1].assign(other=job.classes).to_csv(job.folder / "b.csv")
    cells(np.hstack([job.samples, job.samples]))[:, ::-1].copy().write_h5ad(job.folder / "b.h5ad")
    for name in ("b.csv", "b.h5ad"):
        assert_same_labels(job, job.folder / name)
    frame.rename(columns={"g3": "z"}).to_csv(job.folder / "c.csv")
    cells(job.samples)[:, :-1].copy().write_h5ad(job.folder / "c.h5ad")
    assert "lacks 1 feature of the run: g3" in predict(job, job.folder / "c.csv", out="c").refusal()
    assert "lacks 1 feature of the run: g23" in predict(job, job.folder / "c.h5ad", out="c").refusal()


@pytest.mark.filterwarnings("ignore")
def test_the_runs_layer_is_read(job):
    cells(job.samples[::-1], layers={"counts": job.samples}).write_h5ad(job.folder / "a.h5ad")
    cells(job.samples[::-1]).write_h5ad(job.folder / "b.h5ad")
    job.submit("--array", "counts", input=job.folder / "a.h5ad")
    assert_same_labels(job, job.folder / "a.h5ad")
    assert "layers/counts is not in it" in predict(job, job.folder / "b.h5ad", out="b").refusal()


def test_bands_that_the_run_left_out_as_bad(job):
    cube = job.samples.reshape(20, 12, 24)
    save_raster(job.folder / "a.img", cube, "ENVI")
    save_raster(job.folder / "b.tif", cube)
    with (job.folder / "a.hdr").open("a") as header:
        header.write(f"bbl = {{{'0, 1, 1, ' * 7}1, 1, 1}}\n")
    job.submit(input=job.folder / "a.hdr")
    assert_same_labels(job, job.folder / "b.tif")
