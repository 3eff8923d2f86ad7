"""Flat rows that are images are treated as images. No other rows are."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import mwee_dask
from benchmarks.datasets import subspaces
from mwee_dask import SubspaceClustering
from mwee_dask.maths.prepare.flattened import image_shape
from tests.end_to_end.test_noise_models import accuracy, bent_drawings

SEEDED = settings(max_examples=40, derandomize=True, deadline=None)
SIDES = st.integers(8, 40)


def flat(samples):
    return samples.reshape(len(samples), -1)


@SEEDED
@given(SIDES, SIDES, st.booleans(), st.floats(0.8, 2), st.sampled_from([0, 0.2]))
def test_the_shape_is_found(height, width, colour, smoothness, missing):
    rng = np.random.default_rng(0)
    images = gaussian_filter(rng.normal(size=(100, height, width, 4)), smoothness, axes=(1, 2))
    images = images[..., :1] + 0.3 * images[..., 1:] if colour else images[..., 0]
    images[rng.random(images.shape) < missing] = np.nan
    assert image_shape(flat(1e6 * (5 + images))) == images.shape[1:]


@SEEDED
@given(st.sampled_from([64, 144, 300, 768, 1024]), st.floats(0, 8), st.integers(6, 32))
def test_vectors_spectra_and_periodic_signals_are_not_images(features, smoothness, period):
    rng = np.random.default_rng(0)
    smooth = gaussian_filter(rng.normal(size=(100, features)), smoothness, axes=1)
    waves = np.sin(2 * np.pi * np.arange(features) / period + rng.uniform(0, 7, (100, 1)))
    for samples in (smooth, waves + 0.3 * smooth, subspaces(features, 5, 4, 25, 0.1)[0]):
        assert image_shape(samples) is None


def test_the_estimator_gives_the_labels_of_the_images():
    images, truth = bent_drawings()
    upright, model = (SubspaceClustering(8).fit(samples[::2]) for samples in (images, flat(images)))
    assert (model.summary_["unflattened"], upright.summary_["unflattened"]) == ([32, 32], None)
    assert np.array_equal(model.labels_, upright.labels_)
    assert np.array_equal(model.predict(flat(images)[1::2]), upright.predict(images[1::2]))
    assert accuracy(truth[::2], model.labels_) > 0.97


@pytest.mark.parametrize("told", [{"layout": "flat"}, {"noise": "iid"}, {"method": "ssc"}, {"affine": True}])
def test_a_choice_of_the_user_keeps_them_flat(told):
    assert SubspaceClustering(8, **told).fit(flat(bent_drawings()[0])).summary_["unflattened"] is None


@pytest.fixture
def submit(tmp_path, command):
    np.save(tmp_path / "rows.npy", flat(bent_drawings()[0]))
    return lambda *more: command(
        "submit", tmp_path / "rows.npy", "--clusters", 8, "--out", tmp_path / "run", *more
    )


def test_the_printed_options_repeat_the_run_and_other_commands_read_it(submit, command, tmp_path):
    run, told = tmp_path / "run", submit("--noise-maps").err
    assert "flattened 32x32 images; --layout flat" in told
    assert submit("--out", tmp_path / "again", *told.split("chose ")[1].split("\n")[0].split()).status == 0
    assert command("predict", run, tmp_path / "rows.npy", "--out", tmp_path / "new").status == 0
    for other in ("again", "new"):
        assert np.array_equal(mwee_dask.load(tmp_path / other).labels, mwee_dask.load(run).labels)
    assert command("report", run, "--out", tmp_path / "report.html").status == 0


def test_layout_flat_is_another_job(submit):
    submit()
    assert "--layout was not set and is now flat" in submit("--layout", "flat").refusal()
