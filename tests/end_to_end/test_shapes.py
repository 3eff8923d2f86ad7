"""Data that is no union of subspaces, near copies, and data without groups."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles, make_moons

from benchmarks.datasets import subspaces
from mwee_dask import SubspaceClustering
from mwee_dask.maths.scores import scores

CLEAN, TRUTH = subspaces(20, 3, 3, 40, 0)


def accuracy(samples, truth, clusters=None, **settings):
    labels = SubspaceClustering(clusters or int(truth.max()) + 1, **settings).fit_predict(samples)
    return scores(truth, labels[: len(truth)])["accuracy"]


@pytest.mark.parametrize(("features", "spread"), [(1, 0.3), (2, 1), (3, 1.5), (10, 4), (50, 9)])
@pytest.mark.parametrize("origin", [0, 30, 5e3])
def test_blobs_are_found_as_well_as_by_k_means(features, spread, origin):
    samples, truth = make_blobs(300, features, centers=4, cluster_std=spread, random_state=1)
    theirs = scores(truth, KMeans(4, n_init=5, random_state=0).fit_predict(samples))["accuracy"]
    assert accuracy(samples + origin, truth) >= theirs - 0.02


def test_blobs_on_a_line_through_the_origin():
    samples, truth = make_blobs(300, centers=[[-6, -6], [4, 4], [12, 12]], random_state=0)
    assert accuracy(samples, truth) == accuracy(samples, truth, "auto") == 1


@pytest.mark.parametrize("features", [2, 3, 50])
@pytest.mark.parametrize("origin", [0, 10])
@pytest.mark.parametrize("make", [make_moons, lambda *size, **more: make_circles(*size, factor=0.5, **more)])
def test_moons_and_rings(make, features, origin):
    rng, (plane, truth) = np.random.default_rng(0), make(400, noise=0.05, random_state=0)
    samples = np.hstack([plane, 0.01 * rng.normal(size=(400, features - 2))])
    assert accuracy(samples + origin, truth) > 0.99


def test_a_view_labels_the_samples_beyond_the_pool_and_new_ones():
    samples, truth = make_moons(3000, noise=0.05, random_state=0)
    model = SubspaceClustering(2, dictionary=100).fit(samples[:2000])
    assert scores(truth, np.append(model.labels_, model.predict(samples[2000:])))["accuracy"] > 0.99


@pytest.mark.parametrize("apart", [0.01, 0.02, 0.05])
@pytest.mark.parametrize("times", [2, 3, 8])
def test_every_sample_several_times(apart, times):
    samples = np.tile(CLEAN, (times, 1))
    samples += apart / np.sqrt(40) * np.random.default_rng(0).normal(size=samples.shape)
    assert accuracy(samples, np.tile(TRUTH, times)) >= 0.98


@pytest.mark.parametrize("apart", [0, 0.01, 0.05])
def test_a_few_samples_hundreds_of_times(apart):
    rows = np.repeat([0, 1, 50], 200)
    copies = CLEAN[rows] + apart / np.sqrt(40) * np.random.default_rng(0).normal(size=(600, 20))
    assert accuracy(np.vstack([CLEAN, copies]), np.append(TRUTH, TRUTH[rows])) >= 0.99


def test_a_tight_class_is_no_sample_with_its_copies():
    samples, truth = make_blobs(300, 8, centers=3, cluster_std=[0.05, 1.5, 2], random_state=0)
    assert accuracy(samples, truth) == 1


@pytest.mark.parametrize("padding", [0, 0.3, 5])
def test_constant_features_change_nothing(padding):
    assert accuracy(np.hstack([CLEAN, np.full((120, 300), padding)]), TRUTH) == 1


@pytest.mark.parametrize("features", [2, 20, 500])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_noise_is_one_cluster(features, draw):
    noise = getattr(np.random.default_rng(0), draw)(size=(400, features))
    assert SubspaceClustering().fit(noise).n_clusters_ == 1


def test_the_number_of_clusters_has_no_low_cap():
    samples, truth = subspaces(80, 3, 100, 15, 0.05)
    assert accuracy(samples, truth, "auto") > 0.98


def test_sparse_counts():
    rng = np.random.default_rng(0)
    topics, truth = rng.dirichlet(np.full(1500, 0.05), 4), rng.integers(4, size=500)
    common = rng.dirichlet(np.full(1500, 0.01))
    assert accuracy(rng.poisson(12 * topics[truth] + 40 * common), truth) > 0.95


def test_subspaces_under_heavy_noise_are_still_groups():
    samples, _ = subspaces(20, 4, 3, 150, 0.9)
    assert SubspaceClustering(3).fit(samples).summary_["cut"]["structured"]
