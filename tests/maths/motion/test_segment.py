import numpy as np
import pytest

from mwee_dask import SubspaceClustering
from mwee_dask.job.verdict import supported_levels
from mwee_dask.maths.motion.segment import segment
from mwee_dask.maths.penalties.ridge import Ridge
from mwee_dask.maths.scores import scores
from tests.maths.motion.scenes import scene, shortened, street
from tests.maths.penalties.dense_cases import express


def cut(tracks, low, high=None):
    rows = np.nan_to_num(tracks - np.nanmean(tracks, axis=0)).reshape(len(tracks), -1)
    solution, _ = express(np.float32(rows / (np.abs(rows).max() or 1)), Ridge(affine=True, alpha=1000))
    return segment(tracks, solution.coefficients, (low, high or low), np.random.default_rng(0))


def accuracy(labels, truth):
    return scores(truth, labels)["accuracy"]


@pytest.mark.parametrize("sizes", [(60, 60), (150, 30, 20), (40,) * 6])
@pytest.mark.parametrize(("noise", "static"), [(0.2, False), (0.2, True), (0, True)])
def test_rigid_bodies_are_found(sizes, noise, static):
    tracks, truth = scene(len(sizes), sizes, noise, static)
    found = cut(tracks, len(sizes))
    assert accuracy(found.labels, truth) >= 0.99
    assert found.affinity.min() >= 0 and (found.affinity != found.affinity.T).nnz == 0
    assert np.mean(np.equal(*truth[np.array(found.affinity.nonzero())])) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_a_deep_background_stays_whole_when_tracks_are_short(seed):
    tracks, truth = street(seed)
    assert accuracy(cut(shortened(tracks, 6, 20), 3).labels, truth) >= 0.97


def test_no_track_lasts_a_quarter_of_the_video():
    tracks, truth = scene(2, (500, 300), frames=100)
    assert accuracy(cut(shortened(tracks, 10, 24), 2).labels, truth) >= 0.97


def test_scattered_gaps():
    tracks, truth = scene(3, (150, 30, 20))
    tracks[np.random.default_rng(0).random(tracks.shape[:2]) < 0.3] = np.nan
    assert accuracy(cut(tracks, 3).labels, truth) >= 0.97


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sizes", [(60, 60), (80, 50, 50)])
def test_bodies_that_overlap_in_the_image_are_told_apart(seed, sizes):
    tracks, truth = scene(seed, sizes)
    for body in range(len(sizes)):
        tracks[truth == body] -= tracks[truth == body].mean(axis=0)
    assert accuracy(cut(shortened(tracks, 13, 20), len(sizes)).labels, truth) >= 0.99


def test_single_points_are_not_reached():
    tracks, truth = scene(0, (60, 60))
    tracks[:3, 1:] = tracks[3] = np.nan
    found = cut(tracks, 2)
    assert (found.labels[:4] == -1).all() and not found.support[:4].any() and not found.affinity[:4].nnz
    assert accuracy(found.labels[4:], truth[4:]) == 1


@pytest.mark.parametrize("sizes", [(120,), (60, 60), (150, 30, 20), (40,) * 6])
def test_the_number_of_motions_is_found(sizes):
    tracks, truth = scene(len(sizes), sizes)
    found = cut(tracks, 1, 10_000)
    assert len(set(found.labels)) == len(sizes) and accuracy(found.labels, truth) >= 0.99
    supports = [level["support"] for level in found.evidence["levels"]]
    assert len(supports) > 1 and supports == sorted(supports, reverse=True)
    assert supported_levels(found.evidence | {"structured": True})[0] == len(sizes)


def test_support_is_low_where_a_body_is_split_at_will():
    tracks, _ = scene(0, (80, 80))
    right, forced = cut(tracks, 2).support, cut(tracks, 4).support
    assert right.mean() > 0.99 and forced.mean() < 0.95
    assert forced.min() >= 0 and right.max() <= 1 + 1e-9


@pytest.mark.parametrize("scale", [1e-200, 1 / 640, 1e200])
def test_units_and_origin_do_not_matter(scale):
    tracks, _ = scene(0, (50, 40), noise=2)
    found, moved = cut(tracks, 2), cut((tracks + np.array([320, 240])) * scale, 2)
    assert accuracy(moved.labels, found.labels) == 1
    assert moved.support == pytest.approx(found.support, abs=0.01)


@pytest.mark.parametrize(
    ("n", "frames", "k"), [(2, 5, 2), (3, 5, 2), (9, 1, 3), (9, 2, 3), (9, 5, 1), (9, 5, 8)]
)
def test_tiny_scenes_get_k_clusters(n, frames, k):
    found = cut(scene(0, (n,), frames=frames)[0], k)
    assert set(found.labels) == set(range(k))
    assert found.affinity.shape == (n, n) and np.isfinite(found.affinity.data).all()


def test_identical_tracks_are_no_error():
    found = cut(np.ones((10, 5, 2)), 2, 4)
    assert set(found.labels) <= {0, 1} and np.isfinite(found.support).all()


@pytest.mark.parametrize("settings", [{}, {"dictionary": 250}])
def test_a_job_cuts_the_tracks_with_their_gaps(settings):
    tracks, truth = street(0)
    model = SubspaceClustering(3, layout="tracks", random_state=0, **settings).fit(shortened(tracks, 6, 20))
    assert accuracy(model.labels_, truth) >= 0.9
