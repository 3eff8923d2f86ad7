"""Gross single entries are found and replaced. Large entries that are the signal stay."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import mwee_dask
from benchmarks.datasets import subspaces, with_spikes
from mwee_dask import SubspaceClustering
from mwee_dask.maths.prepare.spikes import Spikes, harmful_spikes
from tests.end_to_end.test_noise_models import accuracy, bent_drawings

CLEAN, TRUTH = subspaces(100, 4, 4, 100, 0.1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(0.02, 0.15), st.floats(1.5, 20), st.floats(-100, 100), st.sampled_from([0, 0.1]))
def test_spikes_of_any_size_are_replaced_in_any_units(share, log_size, log_scale, missing):
    rng = np.random.default_rng(0)
    units = 10 ** (log_scale + rng.uniform(-3, 3, 100))
    spoiled = with_spikes(CLEAN, share, 10**log_size) * units
    spoiled[rng.random(spoiled.shape) < missing] = np.nan
    mended = Spikes.fit(spoiled).apply(spoiled)
    assert harmful_spikes(spoiled) and np.array_equal(np.isnan(mended), np.isnan(spoiled))
    assert np.nanmean(np.square(mended / units - CLEAN)) < 0.1 * np.mean(np.square(CLEAN))


@pytest.mark.parametrize("settings", [{}, {"dictionary": 150}, {"affine": True}, {"project": 30}])
def test_spiked_samples_are_clustered_and_predicted(settings):
    spoiled = with_spikes(CLEAN, 0.1, 50)
    model = SubspaceClustering(4, **settings).fit(spoiled[::2])
    assert model.summary_["settings"]["despike"]
    assert accuracy(TRUTH, np.column_stack([model.labels_, model.predict(spoiled[1::2])]).ravel()) > 0.98
    assert accuracy(TRUTH, SubspaceClustering(4, despike=False, **settings).fit_predict(spoiled)) < 0.9


def test_they_show_in_the_noise_map():
    spoiled = with_spikes(CLEAN, 0.05, 100)
    maps = SubspaceClustering(4, noise_maps=True).fit(spoiled).noise_map_
    assert roc_auc_score((spoiled != CLEAN).ravel(), maps.ravel()) > 0.97


def test_empty_samples_stay_unclustered():
    spoiled = with_spikes(CLEAN + np.random.default_rng(0).standard_cauchy(100), 0.05, 100)
    spoiled[0], spoiled[1] = 0, np.nan
    labels = SubspaceClustering(4, despike=True).fit_predict(spoiled)
    assert np.flatnonzero(labels < 0).tolist() == [0, 1]


def sparse_classes():
    """Each class has a few features of its own, and the rest is faint noise."""
    rng, truth = np.random.default_rng(0), np.repeat(range(20), 25)
    own = rng.permutation(100) // 5 == truth[:, None]
    return rng.normal(size=own.shape) * (0.03 + own), truth


@pytest.mark.parametrize("data", [sparse_classes, bent_drawings])
def test_large_entries_that_tell_the_classes_apart_stay(data):
    samples, truth = data()
    model = SubspaceClustering(truth.max() + 1).fit(samples)
    assert harmful_spikes(samples.reshape(len(samples), -1)) and not model.summary_["settings"]["despike"]
    assert accuracy(truth, model.labels_) > 0.97


@pytest.mark.parametrize("zeros", ["rounded", "dropped"])
def test_samples_that_are_half_zeros_are_not_emptied(zeros):
    kept = np.random.default_rng(0).random(CLEAN.shape) > 0.45
    samples = np.rint(10 * CLEAN) if zeros == "rounded" else CLEAN * kept
    assert accuracy(TRUTH, SubspaceClustering(4).fit_predict(samples)) > 0.98


def test_a_stretch_of_each_sample_may_be_stuck():
    rng = np.random.default_rng(0)
    stuck = np.abs(np.arange(100) - rng.integers(8, 92, (400, 1))) < 8
    samples = np.where(stuck, 2 * rng.normal(size=(400, 1)), CLEAN)
    assert accuracy(TRUTH, SubspaceClustering(4).fit_predict(samples)) > 0.98


@pytest.mark.parametrize("rows", [np.ones((30, 5)), np.eye(30), np.full((30, 4), np.nan), CLEAN[:2, :1]])
def test_rows_with_nothing_to_go_by_are_left_alone(rows):
    assert not harmful_spikes(rows)
    np.testing.assert_array_equal(Spikes.fit(rows).apply(rows), rows)


def test_the_printed_options_repeat_the_run(command, tmp_path):
    np.save(tmp_path / "rows.npy", with_spikes(CLEAN, 0.1, 50))
    job = "submit", tmp_path / "rows.npy", "--clusters", 4, "--out"
    options = command(*job, tmp_path / "run").err.split("chose ")[1].split("\n")[0].split()
    assert "--despike" in options and command(*job, tmp_path / "again", *options).status == 0
    first, again = (mwee_dask.load(tmp_path / name) for name in ("run", "again"))
    assert (first.coefficients != again.coefficients).nnz == 0
    assert command("report", tmp_path / "run", "--out", tmp_path / "report.html").status == 0
    assert "replaced as spikes" in (tmp_path / "report.html").read_text()
