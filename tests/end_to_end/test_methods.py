"""Each method and each automatic choice, end to end on generated data."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import DEFAULT_FOLDER, Data, subspaces, thinned
from mwee_dask import SubspaceClustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.synthetic import Recipe
from mwee_dask.layout import Layout
from mwee_dask.maths.scores import scores

needs_data = pytest.mark.skipif(not DEFAULT_FOLDER.exists(), reason="the public data sets are not here")
METHODS = {
    "mwee": {"method": "mwee", "loss": "welsch"},
    "ssc": {"method": "ssc"},
    "ssc with l1 error": {"method": "ssc", "loss": "l1"},
    "elastic net": {"method": "ssc", "l1_ratio": 0.5},
    "lsr": {"method": "lsr"},
    "tsc": {"method": "tsc"},
    "cass": {"method": "cass", "neighbours": 20},
    "the papers' cut": {"cut": "spectral", "degree_regularisation": 0},
    "projected": {"project": 10},
}


def accuracy(truth, labels):
    return scores(truth, labels)["accuracy"]


@pytest.mark.parametrize("dictionary", ["full", 75])
@pytest.mark.parametrize("settings", METHODS.values(), ids=METHODS)
def test_each_method_clusters_and_predicts(settings, dictionary):
    samples, truth = subspaces(40, 3, 3, 100, 0.02)
    model = SubspaceClustering(3, dictionary=dictionary, **settings).fit(samples[::2])
    assert accuracy(truth, np.column_stack([model.labels_, model.predict(samples[1::2])]).ravel()) == 1
    assert not model.coefficients_.diagonal().any()


def test_tsc_removes_what_all_images_share():
    samples, truth = subspaces(120, 3, 3, 100, 0.02)
    rng = np.random.default_rng(0)
    images = (samples + rng.normal(size=(300, 2)) @ rng.normal(size=(2, 120))).reshape(-1, 12, 10)
    model = SubspaceClustering(3, method="tsc").fit(images[::2])
    assert accuracy(truth, np.column_stack([model.labels_, model.predict(images[1::2])]).ravel()) > 0.97
    assert accuracy(truth, SubspaceClustering(3, method="tsc", noise="none").fit_predict(images)) < 0.8


def moving_bodies(seed, frames=20, points=60):
    rng, time, bodies = np.random.default_rng(seed), np.linspace(0, 1, frames)[:, None, None], []
    for _ in range(2):
        camera = np.eye(4, 2) + 0.3 * time * rng.normal(size=(4, 2)) + 0.2 * time**2 * rng.normal(size=(4, 2))
        shape = np.column_stack([rng.normal(size=(points, 3)), np.ones(points)])
        bodies.append(100 * np.einsum("pk,fkc->pfc", shape, camera))
    return np.vstack(bodies) + 0.05 * rng.normal(size=(2 * points, frames, 2)), np.repeat([0, 1], points)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dictionary": 80},
        {"project": 8},
        {"method": "lsr", "alpha": 1000},
        {"method": "cass"},
        {"method": "ssc"},
        {"method": "mwee"},
        {"method": "mwee", "dictionary": 80},
        {"method": "mwee", "project": 8},
    ],
)
def test_tracks_are_affine(settings):
    tracks, truth = moving_bodies(0)
    model = SubspaceClustering(2, layout="tracks", **settings).fit(tracks)
    assert accuracy(truth, model.labels_) > 0.97
    np.testing.assert_allclose(model.coefficients_.sum(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "penalty", "alpha"),
    [
        ({"method": "mwee"}, "l1_admm", 80),
        ({"method": "mwee", "noise": "none"}, "l1_admm", 8000),
        ({"method": "ssc", "alpha": 800}, "l1_admm", 800),
        ({"method": "mwee", "penalty": "l1"}, "l1", None),
        ({"method": "ssc", "l1_ratio": 0.5}, "l1", None),
    ],
)
def test_named_methods_solve_tracks_as_their_authors_do_unless_told(settings, penalty, alpha):
    method = Method.from_options(settings).resolved(Layout("tracks", (20, 2)))
    assert (method.penalty.name, method.penalty.alpha) == (penalty, alpha)


@pytest.mark.parametrize("method", ["auto", "ssc"])
def test_interrupted_tracks(method):
    tracks, truth = moving_bodies(1)
    tracks[::3, 14:], tracks[1::6, :5] = np.nan, np.nan
    assert accuracy(truth, SubspaceClustering(2, layout="tracks", method=method).fit_predict(tracks)) > 0.97


def test_the_filter_does_not_group_tracks_by_their_gaps():
    rng = np.random.default_rng(0)
    cameras = np.eye(4, 2) + 0.01 * rng.normal(size=(2, 30, 4, 2)).cumsum(axis=1).cumsum(axis=1)
    shapes = np.dstack([rng.normal(size=(2, 60, 3)), np.ones((2, 60))])
    tracks = 100 * np.einsum("bpk,bfkc->bpfc", shapes, cameras).reshape(120, 30, 2)
    tracks += 0.05 * rng.normal(size=tracks.shape)
    tracks[::3, 21:], tracks[1::6, :7] = np.nan, np.nan
    labels = SubspaceClustering(2, layout="tracks", method="mwee").fit_predict(tracks)
    assert accuracy(np.repeat([0, 1], 60), labels) > 0.97


@pytest.mark.parametrize("share", [0, 0.03])
def test_points_that_a_tracker_misplaces_are_replaced(share):
    (tracks, truth), rng = moving_bodies(2), np.random.default_rng(0)
    tracks += 40 * rng.normal(size=tracks.shape) * (rng.random((*tracks.shape[:2], 1)) < share)
    model = SubspaceClustering(2, layout="tracks").fit(tracks)
    assert model.summary_["settings"]["despike"] == bool(share) and accuracy(truth, model.labels_) > 0.97


@pytest.mark.parametrize("sizes", [(900, 60), (800, 100, 100, 100), (1000, 200, 80, 40, 20)])
@pytest.mark.parametrize("dictionary", ["full", 600])
def test_a_large_class_is_not_split_nor_small_ones_joined(sizes, dictionary):
    samples, truth = thinned(*subspaces(60, 4, len(sizes), sizes[0], 0.15), sizes)
    assert accuracy(truth, SubspaceClustering(len(sizes), dictionary=dictionary).fit_predict(samples)) > 0.99


@pytest.mark.parametrize("planes", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_planes_in_three_dimensions(planes, seed):
    samples, truth = subspaces(3, 2, planes, 200, 0.002, seed=seed)
    model = SubspaceClustering(planes).fit(samples[::2])
    assert accuracy(truth, np.column_stack([model.labels_, model.predict(samples[1::2])]).ravel()) > 0.97


def test_a_third_of_the_samples_may_be_noise():
    samples, truth = subspaces(100, 5, 5, 200, 0.1)
    samples = np.vstack([samples, np.random.default_rng(1).normal(size=(500, 100))])
    assert accuracy(truth, SubspaceClustering(5).fit_predict(samples)[:1000]) == 1


def test_a_quarter_of_narrow_samples_may_be_missing():
    samples, truth = Recipe(1000, "64", 20, 6).draw(1000)
    samples = np.where(np.random.default_rng(0).random(samples.shape) < 0.25, np.nan, samples)
    assert accuracy(truth, SubspaceClustering(20).fit_predict(samples)) > 0.95


def test_the_pilots_choices_can_be_pinned():
    images, truth = Recipe(300, "24x20", 4, 4, occlusion=0.1).draw(300)
    chosen = SubspaceClustering(4).fit(images)
    settings = {key: chosen.summary_["settings"][key] for key in ("noise", "loss", "alpha", "despike")}
    pinned = SubspaceClustering(4, **settings).fit(images)
    assert settings["noise"].startswith("ipid") and accuracy(truth, chosen.labels_) > 0.97
    assert chosen.summary_["pilot"] and not pinned.summary_["pilot"]
    assert (chosen.coefficients_ != pinned.coefficients_).nnz == 0


def test_an_occluder_far_stronger_than_the_filtered_signal_gets_the_robust_loss():
    images, truth = Recipe(1000, "40x50", 7, 5, occlusion=0.05, noise=0.08, seed=11).draw(1000)
    assert accuracy(truth, SubspaceClustering(7, noise="ipid").fit_predict(images)) > 0.99


def test_gross_errors_get_the_robust_loss_and_show_in_the_noise_map():
    samples, truth = subspaces(200, 4, 3, 60, 0.1)
    struck = np.random.default_rng(0).random(samples.shape) < 0.05
    model = SubspaceClustering(3, despike=False, noise_maps=True).fit(samples + struck)
    assert model.summary_["settings"]["loss"] == "welsch" and accuracy(truth, model.labels_) == 1
    assert roc_auc_score(struck.ravel(), model.noise_map_.ravel()) > 0.95


@pytest.mark.parametrize(
    ("clusters", "dimension", "each", "noise"), [(2, 3, 1000, 0), (7, 5, 60, 0.1), (20, 4, 40, 0)]
)
def test_the_number_of_clusters_is_found(clusters, dimension, each, noise):
    model = SubspaceClustering("auto").fit(subspaces(100, dimension, clusters, each, noise)[0])
    assert model.n_clusters_ == clusters and model.summary_["cut"]["structured"]


def test_noise_is_one_cluster_and_a_range_is_respected():
    model = SubspaceClustering("auto").fit(np.random.default_rng(0).normal(size=(200, 30)))
    assert model.n_clusters_ == 1 and not model.summary_["cut"]["structured"]
    assert 2 <= SubspaceClustering("2:4").fit(subspaces(50, 3, 6, 40, 0)[0]).n_clusters_ <= 4


def test_unrelated_samples_take_no_cluster():
    images, truth = Recipe(400, "24x20", 4, 4).draw(400)
    images[:40], truth[:40] = Recipe(40, "24x20", 2, 40, seed=1).draw(40)[0], -1
    model = SubspaceClustering(4).fit(images)
    assert accuracy(truth, model.labels_) > 0.99
    assert roc_auc_score(truth < 0, model.outlier_score_) > 0.95


def test_confidence_is_low_where_labels_are_wrong():
    samples, truth = subspaces(12, 5, 3, 150, 0.5)
    model = SubspaceClustering(3).fit(samples)
    majority = np.array([np.bincount(truth[model.labels_ == k]).argmax() for k in range(3)])
    assert roc_auc_score(majority[model.labels_] == truth, model.confidence_) > 0.85


@needs_data
@pytest.mark.parametrize(("subjects", "floor"), [(2, 1), (6, 1), (10, 0.9984)])
def test_the_papers_first_table(subjects, floor):
    images, truth = Data().yale(subjects)
    assert accuracy(truth, SubspaceClustering(subjects, noise="ipid").fit_predict(images)) >= floor


@needs_data
def test_occluded_faces():
    images, truth = Data().occluded(4, 0.3, draw=0)
    assert accuracy(truth, SubspaceClustering(4).fit_predict(images)) >= 0.94


@needs_data
@pytest.mark.parametrize("method", ["mwee", "ssc"])
def test_named_methods_on_a_sample_of_hopkins(method):
    found = [
        accuracy(
            truth, SubspaceClustering(len(set(truth)), layout="tracks", method=method).fit_predict(tracks)
        )
        for tracks, truth in list(Data().hopkins().values())[::16]
    ]
    assert np.mean(found) > 0.97
