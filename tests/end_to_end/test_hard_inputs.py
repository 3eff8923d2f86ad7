"""Inputs that break comparable tools: in memory, and out of core on exemplars through a stored run."""

import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from scipy.linalg import block_diag

import mwee_dask
from benchmarks.datasets import subspaces
from mwee_dask import SubspaceClustering
from mwee_dask.errors import InputError
from mwee_dask.frontends.cli import cli
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.maths.scores import scores

RANGES = {one.name: one.between for one in Method.options() + Clustering.options() if one.between}
CLEAN, TRUTH = subspaces(20, 3, 3, 40, 0)


class Found:
    def __init__(self, labels, outlier_score, summary):
        self.labels, self.outlier_score, self.summary = labels, outlier_score, summary

    def accuracy(self, truth):
        return scores(truth, self.labels[: len(truth)])["accuracy"]


@pytest.fixture(params=["in memory", "out of core"])
def cluster(request, tmp_path_factory):
    def in_memory(samples, clusters=3, **settings):
        model = SubspaceClustering(clusters, **settings).fit(samples)
        return Found(model.labels_, model.outlier_score_, model.summary_)

    def out_of_core(samples, clusters=3, **settings):
        folder = tmp_path_factory.mktemp("hard")
        chunks, config = (16, *samples.shape[1:]), {"write_empty_chunks": True}
        zarr.create_array(folder / "in", data=samples, chunks=chunks, config=config)
        settings = {"dictionary": max(2, len(samples) * 3 // 4), "clusters": clusters} | settings
        options = [f"--{key}" + ("" if value is True else f"={value}") for key, value in settings.items()]
        arguments = ["submit", str(folder / "in"), "--out", str(folder / "run"), "--no-progress", *options]
        cli.main([*arguments, "--sample-axis=0"], standalone_mode=False)
        run = mwee_dask.load(folder / "run")
        return Found(run.labels, run.outlier_score, run.attrs)

    return in_memory if request.param == "in memory" else out_of_core


@pytest.mark.parametrize(
    ("rows", "factor", "shift"),
    [(slice(None), 1, 0), (slice(0, 120, 17), 1, 0), (slice(None), -2.5, 0), (slice(None), 1, 1e-6)],
)
def test_copies_share_a_label(cluster, rows, factor, shift):
    found = cluster(np.vstack([CLEAN, factor * CLEAN[rows] + shift]))
    assert found.accuracy(TRUTH) == 1
    np.testing.assert_array_equal(found.labels[120:], found.labels[:120][rows])


@pytest.mark.parametrize(("empty", "shape"), [(0, (20,)), (np.nan, (20,)), (3, (4, 5))])
def test_an_empty_sample_gets_minus_one(cluster, empty, shape):
    found = cluster(np.vstack([CLEAN, np.full(20, empty)]).reshape(-1, *shape))
    assert found.accuracy(TRUTH) == 1
    assert (found.labels[-1], found.summary["unclustered"]) == (-1, 1)


def test_under_the_affine_constraint_zero_and_scaled_rows_are_ordinary(cluster):
    rng = np.random.default_rng(100)
    planes = [rng.normal(size=(40, 2)) @ rng.normal(size=(2, 20)) + k * rng.normal(size=20) for k in range(3)]
    planes[0][:2] = 0 * planes[0][2], 2 * planes[0][2]
    found = cluster(np.vstack(planes), affine=True)
    assert found.accuracy(TRUTH) == 1 and found.summary["unclustered"] == 0


def test_a_disconnected_graph_is_cut_exactly_and_repeatably(cluster):
    samples = block_diag(*(np.random.default_rng(k).normal(size=(40, 3)) for k in range(3)))
    first, second = cluster(samples), cluster(samples)
    assert first.accuracy(TRUTH) == 1
    np.testing.assert_array_equal(first.labels, second.labels)


def test_small_pieces_join_the_cluster_that_explains_them(cluster):
    rng = np.random.default_rng(100)
    pairs = np.repeat(CLEAN[::10] + 0.03 * rng.normal(size=(12, 20)), 2, axis=0) + 2e-3 * rng.normal(
        size=(24, 20)
    )
    assert cluster(np.vstack([CLEAN, pairs])).accuracy(np.append(TRUTH, np.repeat(TRUTH[::10], 2))) == 1


def test_more_components_than_clusters_stay_whole(cluster):
    samples, truth = subspaces(60, 3, 6, 30, 0)
    labels = cluster(samples, 4).labels
    assert len(set(labels)) == 4 and len(set(zip(truth, labels, strict=True))) == 6


def test_500_clusters(cluster):
    samples, truth = subspaces(60, 2, 500, 8, 0)
    assert cluster(samples, 500).accuracy(truth) > 0.97


@pytest.mark.parametrize("affine", [{}, {"affine": True}])
def test_scale_and_type_do_not_matter(cluster, affine):
    pixels = np.rint(np.abs(np.random.default_rng(100).normal(size=(3, 3, 20))) * 4)
    pixels = np.vstack(
        [np.random.default_rng(k).integers(0, 7, (40, 3)) @ basis for k, basis in enumerate(pixels)]
    )
    versions = [pixels / 255, pixels * 1e30, pixels * 1e-30, *(pixels.astype(t) for t in ("u1", "f2", "f4"))]
    expected = cluster(pixels, **affine).labels
    for version in versions:
        np.testing.assert_array_equal(cluster(version, **affine).labels, expected)


@pytest.mark.parametrize("affine", [{}, {"affine": True}])
def test_a_far_sample_disturbs_nothing_and_stands_out(cluster, affine):
    found = cluster(np.vstack([CLEAN, 1e6 * np.random.default_rng(100).normal(size=20)]), **affine)
    assert found.accuracy(TRUTH) == 1
    assert found.outlier_score[-1] > max(0.2, found.outlier_score[:-1].max())


def test_nan_entries_are_missing(cluster):
    found = cluster(np.where(np.random.default_rng(100).random(CLEAN.shape) < 0.15, np.nan, CLEAN))
    assert found.accuracy(TRUTH) == 1 and found.summary["missing_entries"] > 300


def test_an_infinite_entry_is_named(cluster):
    samples = CLEAN.copy()
    samples[[70, 100], [4, 2]] = np.inf
    with pytest.raises(InputError, match="row 70, column 4"):
        cluster(samples)


def test_text_among_numbers_is_named():
    samples = CLEAN.astype(object)
    samples[7, 2] = "n/a?"
    with pytest.raises(ValueError, match="row 7, column 2"):
        SubspaceClustering(3).fit(samples)


def test_any_container_works_and_stays_untouched():
    frozen, wide = CLEAN.astype(np.float32), sp.csr_array(CLEAN)
    frozen.flags.writeable = False
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for samples in (frozen, CLEAN.astype(np.float32), sp.csr_matrix(CLEAN), wide, np.asfortranarray(CLEAN)):
        before = samples.copy()
        assert scores(TRUTH, SubspaceClustering(3).fit_predict(samples))["accuracy"] == 1
        assert abs(samples - before).max() == 0


@pytest.mark.parametrize("noise", [0, 0.05])
def test_sorted_rows_with_one_tiny_class(cluster, noise):
    samples, truth = (part[:4020] for part in subspaces(30, 3, 3, 2000, noise))
    labels = cluster(samples, dictionary=600).labels
    assert scores(truth, labels)["accuracy"] > 0.999


def test_nearly_collinear_samples_converge(cluster):
    found = cluster(np.random.default_rng(100).normal(size=20) + 0.01 * CLEAN)
    assert found.summary["convergence"]["not_converged"] == 0 and set(found.labels) == {0, 1, 2}


def test_trivial_sizes(cluster):
    assert not cluster(CLEAN, 1).labels.any()
    assert cluster(CLEAN[:2], 2).labels.tolist() == [0, 1]
    assert cluster(CLEAN[:9], 9, dictionary="auto").labels.tolist() == list(range(9))
    assert not cluster(CLEAN[:, :1], 1).labels.any()


@pytest.mark.parametrize(
    ("samples", "clusters", "cause"),
    [
        (CLEAN[:5], 6, "6 clusters of 5 samples"),
        (CLEAN[:0], 2, "0 sample|no samples"),
        (np.tile(CLEAN[:1], (9, 1)), 2, "1 distinct"),
    ],
)
def test_impossible_sizes_name_the_cause(cluster, samples, clusters, cause):
    with pytest.raises(ValueError, match=cause):
        cluster(samples, clusters)


@pytest.mark.parametrize("name", sorted(set(RANGES) - {"seed"}))
@pytest.mark.parametrize("edge", [0, 1])
def test_a_setting_at_its_edge_works_or_is_refused_at_once(name, edge):
    needs = {"neighbours": {"method": "tsc"}, "window": {"layout": "signal", "noise": "ipid"}}.get(name, {})
    model = SubspaceClustering(3, **{name: RANGES[name][edge]}, **needs)
    if (name, edge) == ("project", 1):
        with pytest.raises(InputError, match="more than the 20 features"):
            model.fit(CLEAN)
    else:
        assert set(model.fit_predict(CLEAN)) == {0, 1, 2}
        assert np.isfinite(model.coefficients_.data).all() and np.isfinite(model.outlier_score_).all()
