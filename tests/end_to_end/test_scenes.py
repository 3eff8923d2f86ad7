"""Neighbouring pixels inform each other, unless the scene says otherwise."""

import numpy as np
import pytest

import mwee_dask
from benchmarks.spatial import fields
from mwee_dask.job.planning.grid import Grid
from mwee_dask.maths.scenes import grid
from mwee_dask.maths.scores import scores
from tests.job.runs.staged import small_blocks

SIDE, CLASSES = 60, 4


@pytest.fixture
def run(tmp_path, command):
    def run(
        name,
        cube,
        *more,
        start=("submit", "--clusters", CLASSES, "--noise", "none", "--loss", "squared", "--alpha", 8),
    ):
        np.save(path := tmp_path / f"{name}.npy", cube)
        ended = command(*start, path, "--out", tmp_path / name, "--feature-axis", cube.ndim - 1, *more)
        assert ended.status == 0, ended.err
        return mwee_dask.load(tmp_path / name)

    return run


def scene(seed):
    return fields(range(SIDE), SIDE, bands=24, classes=CLASSES, field=15, noise=0.36, seed=seed)


def accuracy(classes, run):
    return scores(np.where(run.labels < 0, -1, classes.ravel()), run.labels)["accuracy"]


def test_noisy_fields_are_mapped_with_no_data_and_predicted(run):
    cube, classes = scene(0)
    cube[5:9, :20], cube[20:, 3, 4] = np.nan, np.nan
    plain, found = run("plain", cube, "--spatial", "none"), run("auto", cube)
    assert accuracy(classes, plain) + 0.05 < 0.95 < accuracy(classes, found)
    assert "spatial" not in plain.attrs["cut"] and found.attrs["cut"]["spatial"]["used"]
    assert np.array_equal(found.labels < 0, np.isnan(cube).all(axis=2).ravel())
    assert found.attrs["cluster_sizes"] == np.bincount(found.labels[found.labels >= 0]).tolist()
    assert len(set(zip(found.labels, found.labels_at(2), strict=True))) == CLASSES + 1

    predict = ("predict", found.location)
    assert np.array_equal(run("same", cube, start=predict).labels, found.labels)
    other = np.stack([scene(1)[0][:, :30], scene(2)[0][::-1, :30]])
    assert (
        accuracy(np.stack([classes[:, :30], classes[::-1, :30]]), run("other", other, start=predict)) > 0.93
    )
    assert accuracy(classes, run("table", scene(1)[0].reshape(SIDE**2, -1), start=predict)) > 0.5


def test_strips_leave_no_seams(run, monkeypatch):
    whole = run("whole", scene(0)[0])
    monkeypatch.setattr(grid, "_STRIP_PIXELS", 1)
    monkeypatch.setattr(grid, "_LEAST_LINES", 2)
    monkeypatch.setattr(Grid, "of", small_blocks(Grid.of))
    parts = run("parts", scene(0)[0], start=("predict", whole.location))
    assert whole.attrs["cut"]["spatial"]["used"] and np.array_equal(parts.labels, whole.labels)
    assert np.allclose(parts.confidence, whole.confidence, atol=1e-3)


def test_a_shuffled_scene_is_clustered_by_its_spectra(run):
    cube = np.random.default_rng(0).permutation(scene(0)[0].reshape(SIDE**2, -1)).reshape(SIDE, SIDE, -1)
    found = run("auto", cube)
    assert "no more alike" in found.attrs["cut"]["spatial"]["reason"]
    assert np.array_equal(found.labels, run("auto", cube, "--spatial", "none").labels)
