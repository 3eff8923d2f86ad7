"""A finished run, as other programs and later releases see it."""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import mwee_dask
from mwee_dask.errors import InputError, JobError
from mwee_dask.job.model import Model
from mwee_dask.job.runs import status
from mwee_dask.job.runs.submit import trained_of
from mwee_dask.job.stages import write
from mwee_dask.maths.scores import scores
from mwee_dask.storage import result, run_folder


def test_plain_zarr_opens_and_lists_a_run(job):
    job.submit("--dictionary", 90, "--noise-maps")
    with warnings.catch_warnings(action="error"):
        group = zarr.open_group(job.out, mode="r")
        members = dict(group.members(max_depth=None))
    assert members.keys() == {
        *(
            "labels",
            "ids",
            "confidence",
            "outlier_score",
            "noise_map",
            "work",
            "coefficients",
            "leaves",
            "tree",
        ),
        *(f"coefficients/{part}" for part in ("data", "indices", "indptr")),
    }
    assert (group["labels"].dtype, group["labels"].shape) == (np.int32, (240,))
    assert group["noise_map"].shape == (240, 24)
    assert group["ids"][:].tolist() == list(range(240))
    assert dict(group.attrs) == mwee_dask.load(job.out).attrs and group.attrs["format_version"] == 1


@pytest.mark.parametrize("dictionary", ["full", "90"])
def test_coefficients_are_anndatas_csr_and_express_the_samples(job, dictionary, monkeypatch):
    for module in (result, status, write):
        monkeypatch.setattr(module, "CHUNK", 100)
    monkeypatch.setattr(result.Staging.create, "__defaults__", (100,))
    job.submit("--dictionary", dictionary)
    group = zarr.open_group(job.out, path="coefficients", mode="r")
    assert dict(group.attrs) == {
        "encoding-type": "csr_matrix",
        "encoding-version": "0.1.0",
        "shape": [240] * 2,
    }
    matrix = sp.csr_array(tuple(group[part][:] for part in ("data", "indices", "indptr")), shape=(240, 240))
    matrix.check_format()
    assert group["data"].nchunks > 3 and not matrix.diagonal().any()
    unit = job.samples / np.linalg.norm(job.samples, axis=1, keepdims=True)
    assert np.linalg.norm(unit - matrix @ unit, axis=1).max() < 0.2
    assert (mwee_dask.load(job.out).coefficients != matrix).nnz == 0


def test_users_may_annotate_a_run_and_delete_its_working_files(job):
    job.submit()
    zarr.open_group(job.out, mode="r+").attrs["note"] = "mine"
    run_folder.RunFolder(str(job.out)).work.remove()
    assert np.array_equal(mwee_dask.load(job.out).labels, job.labels())
    assert job.status()["state"] == "finished"
    assert (
        "submit the job again" in job.command("predict", job.out, job.input, "--out", job.folder / "new").err
    )


def test_labels_with_a_damaged_shape_are_not_cut_short(job):
    job.submit()
    metadata = job.out / "labels/zarr.json"
    metadata.write_text(metadata.read_text().replace("240", "200", 1))
    with pytest.raises(JobError, match="labels is missing or damaged"):
        mwee_dask.load(job.out).read("labels")
    assert "damaged" in job.command("status", job.out).out


def test_a_later_format_is_refused(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "FORMAT_VERSION", 2)
        job.submit()
    with pytest.raises(InputError, match="has format 2; upgrade"):
        mwee_dask.load(job.out)
    assert "has format 2" in job.submit("--force").refusal()


def test_a_run_stored_in_format_1_opens_and_predicts(command, tmp_path):
    """The stored run is as release 0.1 wrote it. Later releases must read it, so never write it anew."""
    stored = Path(__file__).with_name("format-1")
    run = mwee_dask.load(shutil.copytree(stored / "run.zarr", tmp_path / "run.zarr"))
    assert (run.attrs["format_version"], run.n_clusters, run.coefficients.shape) == (1, 3, (90, 90))
    assert scores(run.truth, run.labels)["accuracy"] == 1
    assert len(run.ids) == len(run.confidence) == len(run.outlier_score) == len(run.noise_map[:]) == 90
    assert "accuracy 100.00%" in command("status", run.location).out

    # Options that came later do not make its blocks look like another model's.
    trained = trained_of(run)
    assert trained.work.get("solve/0")["model"] == Model(trained.work, trained.layout).token

    # The run's own 90 samples, and then 30 new ones.
    words = [stored / "samples.npz", "--array", "samples", "--truth", "classes", "--out", tmp_path / "new"]
    assert command("predict", run.location, *words, "--json").json["scores"]["accuracy"] == 1
    assert np.array_equal(mwee_dask.load(tmp_path / "new").labels[:90], run.labels)


def test_a_run_of_another_build_is_kept_until_it_is_replaced(command, tmp_path):
    stored = Path(__file__).with_name("format-1")
    run = shutil.copytree(stored / "run.zarr", tmp_path / "run.zarr")
    words = ["submit", stored / "samples.npz", "--array", "samples", "--clusters", 3, "--out", run]
    refusal = command(*words).refusal()
    assert f"was 0.1.0 and is now {mwee_dask.__version__}" in refusal and "--force" in refusal
    assert command("export", run, "--out", tmp_path / "labels.csv").status == 0
    assert command("report", run, "--out", tmp_path / "report.html").status == 0
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 91
    assert subprocess.run(["diff", "-r", run, stored / "run.zarr"]).returncode == 0

    assert command(*words, "--force").status == 0
    assert len(mwee_dask.load(run).labels) == 120
    assert not any((run / name).exists() for name in ("work/51e2016e7569", "truth", "noise_map"))


def test_the_version_tells_builds_apart(tmp_path):
    def version():
        words = [sys.executable, "-c", "import mwee_dask; print(mwee_dask.__version__)"]
        return subprocess.check_output(words, cwd=tmp_path, text=True).strip()

    package = shutil.copytree(
        Path(mwee_dask.__file__).parent, tmp_path / "mwee_dask", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert version() == mwee_dask.__version__
    with (package / "maths/scores.py").open("a") as file:
        file.write("LATER = 1\n")
    assert version() != mwee_dask.__version__
