import numpy as np
import pytest
import zarr

from mwee_dask import SubspaceClustering
from mwee_dask.job import cleaning
from tests.frontends.stored_runs import PINNED, saved, submitted, subspaces


def test_means_and_bases_are_the_clusters_own(tmp_path):
    samples = subspaces()[0]
    samples[::3, 2] = np.nan
    np.save(tmp_path / "in.npy", samples)
    run = submitted(tmp_path / "in.npy", tmp_path / "run", "--clusters", 3, *PINNED)
    (tmp_path / "in.npy").unlink()
    for label, basis in enumerate(run.bases):
        own = samples[run.labels == label]
        np.testing.assert_allclose(run.means[label], np.nanmean(own, axis=0), atol=1e-5)
        whole = own[~np.isnan(own).any(axis=1)]
        assert basis.shape == (3, 24) and np.abs(whole - whole @ basis.T @ basis).max() < 0.15


def test_centres_keep_the_order_of_the_columns():
    samples = subspaces(shape=(30,))[0]
    options = {"noise": "none", "loss": "squared", "alpha": 8, "layout": "6x5", "order": "F"}
    model = SubspaceClustering(3, **options).fit(samples)
    np.testing.assert_allclose(model.cluster_centers_[1], samples[model.labels_ == 1].mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(("out", "shape"), [("out.zarr", (90, 60)), ("out.npy", (3, 5, 6, 60))])
def test_gaps_and_spikes_are_repaired_and_the_rest_is_kept(tmp_path, command, monkeypatch, out, shape):
    monkeypatch.setattr(cleaning, "_CHUNK_VALUES", 800)
    monkeypatch.setattr(cleaning, "_TASK_VALUES", 1600)
    true = subspaces(shape=(60,))[0].reshape(shape)
    draws = np.random.default_rng(1).random(shape)
    spoiled = np.where(draws < 0.05, np.nan, true + 20 * (draws > 0.99)).astype(np.float32)
    source = saved(tmp_path / "in.zarr", x=spoiled)
    options = ("--feature-axis", len(shape) - 1, "--layout", "flat", "--noise", "none", "--loss", "welsch")
    run = submitted(source, tmp_path / "run", "--clusters", 3, "--alpha", 8, *options)
    assert command("clean", run.location, "--out", tmp_path / out).status == 0
    cleaned = np.load(tmp_path / out) if out == "out.npy" else zarr.open_array(tmp_path / out)[:]
    assert cleaned.shape == shape and cleaned.dtype == np.float32
    assert np.mean(cleaned[spoiled == true] == true[spoiled == true]) > 0.99
    assert np.square(cleaned - true).mean() < 0.01 * np.nanmean(np.square(spoiled - true))


def test_it_keeps_a_sound_input_and_others_files_and_refuses_a_changed_input(tmp_path, command):
    samples, classes = subspaces()
    samples, source, out = (100 * samples).astype(np.int16), tmp_path / "in.npy", tmp_path / "out.npy"
    np.save(source, samples)
    np.save(labels := tmp_path / "classes.npy", classes)
    run = submitted(source, tmp_path / "run", "--clusters", 3, "--truth", labels, *PINNED).location
    labels.unlink()
    assert "the input" in command("clean", run, "--out", source).refusal()
    moved = source.rename(tmp_path / "moved.npy")
    assert "has moved" in command("clean", run, "--out", out).refusal()
    assert "nothing was replaced" in command("clean", run, moved, "--out", out).err
    assert np.load(out).tobytes() == samples.tobytes()
    out.write_text("mine")
    assert command("clean", run, moved, "--out", out).status == 2 and out.read_text() == "mine"
    samples[7, 7] += 1
    np.save(moved, samples)
    assert "has changed" in command("clean", run, moved, "--out", tmp_path / "new.zarr").last_line
    assert not (tmp_path / "new.zarr").exists()
