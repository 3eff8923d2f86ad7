"""The command line: what it prints, and how it refuses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mwee_dask
from mwee_dask.frontends import cli
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.storage.read_options import ReadOptions

REFUSED = {
    "--cluster 3": "No such option",
    "--clusters 0": "between 1 and",
    "--clusters three": "whole number, auto, truth or MIN:MAX",
    "--clusters 5:2": "least first",
    "--clusters 241": "241 clusters of 240 samples",
    "--method magic": "'magic' is not one of",
    "--seed -1": "--seed must be",
    "--alpha nan": "--alpha must be",
    "--dictionary 1": "--dictionary must be",
    "--layout 5x5": "5x5",
    "--layout round": "--layout",
    "--project 25": "more than the 24 features",
    "--truth nowhere": "--truth nowhere",
    "--resize 4x4": "--resize does not apply",
    "--workers 0": "--workers",
    "--memory-limit lots": "--memory-limit",
    "--workers 2 --scheduler tcp://127.0.0.1:1": "--workers",
    "--out data.zarr": "holds what this job reads",
    "--out data.zarr/zarr.json": "is a file",
    "--out data.zarr/zarr.json/run": "cannot write",
    "--out nope://run": "nope",
    "--exact": "--exact does not apply to --method auto",
    "--neighbours 5 --method ssc": "--neighbours does not apply to --method ssc",
    "--l1-ratio 0.5 --penalty ridge": "--l1-ratio does not apply with --penalty ridge",
    "--method tsc --alpha 5": "--alpha does not apply to --method tsc",
    "--method tsc --loss welsch": "--loss does not apply to --method tsc",
    "--method cass --exact --lam 1": "--lam does not apply with --exact",
    "--loss squared --kernel-width 2": "--kernel-width does not apply with --loss squared",
    "--window 3": "--window does not apply to flat samples",
    "--window 3 --layout 6x4 --method ssc": "--window does not apply with --noise none",
    "--affine --normalise before": "--normalise does not apply with --affine",
}


@pytest.mark.parametrize("more", REFUSED)
def test_bad_usage_gets_one_line_and_leaves_nothing(job, more, monkeypatch):
    monkeypatch.chdir(job.folder)
    before = job.files()
    ended = job.command("submit", "data.zarr", "--clusters", 3, "--out", "new/run", *more.split())
    assert REFUSED[more] in ended.refusal()
    assert job.files() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("submit data.zarr --out run", "--clusters is required"),
        ("submit data.zarr --clusters 3", "--out is required"),
        ("submit typo.zarr --clusters 3 --out run", "typo.zarr"),
        ("submit typo.toml", "typo.toml"),
        ("submit", "Missing argument"),
        ("sumbit", "No such command"),
        ("inspect typo.zarr", "typo.zarr"),
        ("status typo", "typo does not exist"),
        ("status data.zarr", "is not a run"),
        ("status data.zarr/zarr.json", "is not a run"),
        ("predict typo data.zarr --out run", "typo does not exist"),
        ("generate data.zarr", "was not generated"),
        ("generate new --shape round", "shape"),
        ("generate new --seed -1", "seed"),
    ],
)
def test_wrong_paths_and_missing_arguments(job, words, cause, monkeypatch):
    monkeypatch.chdir(job.folder)
    before = job.files()
    assert cause in job.command(*words.split()).refusal()
    assert job.files() == before


@pytest.mark.parametrize("shape", [(24,), (0, 24), (24, 0), (5, 2, 2, 2, 2)])
def test_a_wrong_shape(job, shape):
    np.save(path := job.folder / "odd.npy", np.ones(shape))
    assert "odd.npy" in job.submit(input=path).refusal()
    assert not job.out.exists()


@pytest.mark.parametrize(("value", "cause"), [(np.inf, "is infinite"), (0, "no sample can be clustered")])
def test_values_that_cannot_be_clustered_leave_nothing(job, value, cause):
    np.save(path := job.folder / "odd.npy", np.full((30, 8), value))
    before = job.files()
    ended = job.submit("--out", job.folder / "new/folder/run", input=path)
    assert ended.status == 2 and cause in ended.last_line
    assert job.files() == before


def test_the_summary_and_the_bars(job):
    np.save(truth := job.folder / "truth.npy", job.classes)
    ended = job.command(*(word for word in job.words("--truth", truth) if word != "--no-progress"))
    assert ended.status == 0 and ended.err.startswith("240 samples of 24 features, flat\n")
    assert all(f"{stage:<11}100%" in ended.err for stage in ("survey", "solve", "cut", "write"))
    assert "accuracy 100.00%" in ended.out and str(job.out) in ended.out
    assert "None" not in ended.out + ended.err
    assert job.command("status", job.out).out == "state     finished\n" + ended.out


def test_json_is_one_document_with_the_runs_attributes(job):
    ended = job.submit("--json", "--clusters", "2:5", "--nodata", "nan")
    assert "%" not in ended.err and "NaN" not in ended.out and "Infinity" not in ended.out
    assert ended.json == mwee_dask.load(job.out).attrs | {"run": str(job.out)}
    assert ended.json["n_clusters"] == 3
    assert job.status()["result"] == mwee_dask.load(job.out).attrs


def test_every_setting_has_a_documented_option():
    settings = {
        field.name for kind in (Method, Clustering, ReadOptions, ClusterSettings) for field in kind.options()
    }
    assert settings <= {option.name for option in cli.submit.params}
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    flags = {
        flag for command in cli.cli.commands.values() for option in command.params for flag in option.opts
    }
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []


def test_help_and_status_import_nothing_heavy(job):
    job.submit()
    for words, unwanted in ((["submit", "--help"], ["zarr"]), (["status", job.out], [])):
        command = [sys.executable, "-X", "importtime", "-m", "mwee_dask", *words]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "click" in imported and not imported & {"distributed", "numba", "scipy", "sklearn", *unwanted}
