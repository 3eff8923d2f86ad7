"""The indexed dictionary through the whole job, with the sizes at which it starts scaled down."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import mwee_dask
from benchmarks.many_classes import drawn, many_classes
from mwee_dask import SubspaceClustering
from mwee_dask.job import context
from mwee_dask.job.planning import grid
from mwee_dask.job.stages import dictionary, solve
from mwee_dask.maths.scores import scores
from tests.job.runs.test_resume import fail_in, stop_before_writing

PINNED = {"noise": "none", "loss": "squared", "alpha": 5}
MANY = ("--clusters", 150, "--alpha", 5)


@pytest.fixture(autouse=True)
def scaled_down(monkeypatch):
    for name, value in {"_OPEN_ATOMS": 100, "_FULL_SAMPLES": 1000, "_EXEMPLARS": (400, 400)}.items():
        monkeypatch.setattr(grid, name, value)


@pytest.fixture
def many(job, monkeypatch):
    """The job with 150 classes, in four blocks."""
    grid_of = grid.Grid.of
    monkeypatch.setattr(
        grid.Grid, "of", lambda *given: replace(grid_of(*given), block_rows=750, piece_rows=999)
    )
    job.samples, job.classes = many_classes(3000, 150, 64, smallest=0.5)
    job.store(job.samples, chunks=(750, 64))
    return job


def test_auto_takes_the_index_for_many_classes_and_keeps_it(many, monkeypatch):
    result = many.submit(*MANY, "--json").json
    assert result["settings"]["dictionary"] == "indexed"
    assert scores(many.classes, many.labels())["accuracy"] > 0.97
    closeness = result["dictionary"]["index"]
    assert 0.5 < closeness["opened"] < 1
    assert 0.5 < closeness["explained"] < closeness["explained_by_all"]

    assert (
        many.command(
            "predict", many.out, many.store(-many.samples[:500], "old.zarr"), "--out", many.folder / "new"
        ).status
        == 0
    )
    assert np.array_equal(many.labels(many.folder / "new"), many.labels()[:500])

    fail_in(monkeypatch, solve, "solve")
    result = many.submit(*MANY, "--clusters", "auto", "--json").json
    assert (result["blocks"]["reused"], result["n_clusters"]) == (4, pytest.approx(150, abs=8))


def test_auto_keeps_exemplars_that_serve():
    samples, classes = many_classes(3000, 5, 64, smallest=0.5)
    model = SubspaceClustering(5, **PINNED).fit(samples)
    assert model.summary_["settings"]["dictionary"] == 400
    assert scores(classes, model.labels_)["accuracy"] > 0.99


def test_auto_finds_a_class_that_no_exemplar_is_in():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=8000)
    classes[np.setdiff1d(np.arange(8000), grid._pool_rows(8000, 1600, 0))[::200]] = 3
    model = SubspaceClustering(4, **PINNED).fit(drawn(classes, 64, rng))
    assert model.summary_["settings"]["dictionary"] == "indexed"
    assert scores(classes, model.labels_)["accuracy"] == 1


def test_new_samples_are_found_by_the_index_of_a_pickled_model():
    samples, classes = many_classes(3300, 150, 300, smallest=0.5)
    samples[np.random.default_rng(0).random(samples.shape) < 0.05] = np.nan
    samples[5], samples[6] = 0, samples[7]
    model = SubspaceClustering(150, dictionary="indexed", **PINNED | {"loss": "welsch"}).fit(samples[:3000])
    assert (model.labels_[5], model.labels_[6]) == (-1, model.labels_[7])
    labels = np.append(model.labels_, pickle.loads(pickle.dumps(model)).predict(samples[3000:]))
    assert scores(classes, labels)["accuracy"] > 0.97


@pytest.mark.parametrize("method", ["lsr", "tsc", "ssc"])
def test_other_methods_on_few_classes(job, method):
    model = SubspaceClustering(3, dictionary="indexed", method=method).fit(job.samples)
    assert not model.summary_["dictionary"]["all_open"]
    assert scores(job.classes, model.labels_)["accuracy"] > 0.99


@pytest.mark.parametrize("lost", ["index/cells.npz", "index/keys/0.f32", "atoms/1.f32"])
def test_a_stopped_run_repairs_its_index(job, lost):
    job.submit("--dictionary", "indexed", "--out", job.folder / "whole")
    stop_before_writing(job, "--dictionary", "indexed")
    next(job.out.glob("work/*/solve/2.npz")).unlink()
    path = next(job.out.glob(f"work/*/{lost}"))
    path.write_bytes(path.read_bytes()[:100] + b"harm" + path.read_bytes()[104:])
    assert job.submit("--dictionary", "indexed", "--json").json["blocks"] == {"total": 4, "reused": 3}
    assert (
        mwee_dask.load(job.out).coefficients != mwee_dask.load(job.folder / "whole").coefficients
    ).nnz == 0


def test_the_same_labels_when_streamed_and_on_a_dask_cluster(many, monkeypatch):
    job = (*MANY, "--dictionary", "indexed")
    many.submit(*job)
    assert many.submit(*job, "--workers", 2, "--out", many.folder / "dask").status == 0
    usual = context.batching
    monkeypatch.setattr(
        context,
        "batching",
        lambda *given: replace(usual(*given), fetch_limit=2000, with_keys=False, batch=200),
    )
    assert many.submit(*job, "--out", many.folder / "streamed").status == 0
    for other in ("dask", "streamed"):
        assert np.array_equal(many.labels(many.folder / other), many.labels())


def test_a_graph_too_large_for_the_driver_is_refused_before_the_solve(many, monkeypatch):
    monkeypatch.setattr(dictionary, "memory", lambda: 401 * 10**6)
    ended = many.submit(*MANY)
    assert ended.status == 2
    assert "the graph of 3,000 samples takes" in ended.last_line
    assert "--dictionary 400" in ended.last_line
    assert not list(many.out.glob("work/*/solve"))
