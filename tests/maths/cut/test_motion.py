import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from mwee_dask.maths.cut.motion import cut_tracks
from mwee_dask.maths.penalties.ridge import Ridge
from tests.maths.penalties.dense_cases import express


def scene(seed, sizes, noise=0.2, static=False, frames=20):
    """Rigid bodies that turn and drift before an affine camera, in pixels. The first may be static."""
    rng = np.random.default_rng(seed)
    bodies = []
    for body, size in enumerate(sizes):
        time = np.linspace(0, 0 if static and body == 0 else 1, frames)[:, None]
        turns = Rotation.from_rotvec(
            0.4 * (time * rng.normal(size=3) + time**2 * rng.normal(size=3))
        ).as_matrix()
        drift = 100 * rng.normal(size=2) + 40 * (time * rng.normal(size=2) + time**2 * rng.normal(size=2))
        bodies.append(np.einsum("fij,pj->pfi", turns[:, :2], 40 * rng.normal(size=(size, 3))) + drift)
    tracks = np.concatenate(bodies)
    return tracks + noise * rng.normal(size=tracks.shape), np.repeat(np.arange(len(sizes)), sizes)


def segment(tracks, k):
    rows = tracks.reshape(len(tracks), -1) - tracks.mean(axis=0).ravel()
    solution, _ = express(np.float32(rows / (np.abs(rows).max() or 1)), Ridge(affine=True, alpha=1000))
    return cut_tracks(tracks, solution.coefficients, k, np.random.default_rng(0))


def accuracy(labels, truth):
    counts = sparse.coo_array((np.ones(len(truth)), (labels, truth))).toarray()
    return counts[linear_sum_assignment(-counts)].sum() / len(truth)


@pytest.mark.parametrize("sizes", [(60, 60), (150, 30, 20), (40,) * 6])
@pytest.mark.parametrize(("noise", "static"), [(0.2, False), (0.2, True), (0, True)])
def test_rigid_bodies_are_found(sizes, noise, static):
    tracks, truth = scene(len(sizes), sizes, noise, static)
    labels, affinity = segment(tracks, len(sizes))
    assert accuracy(labels, truth) >= 0.99
    assert affinity.min() >= 0 and np.allclose(affinity, affinity.T)


@pytest.mark.parametrize("scale", [1e-200, 1 / 640, 1e200])
def test_units_and_origin_do_not_matter(scale):
    tracks, _ = scene(0, (50, 40), noise=2)
    labels, affinity = segment(tracks, 2)
    moved_labels, moved_affinity = segment((tracks + np.array([320, 240])) * scale, 2)
    assert accuracy(moved_labels, labels) == 1
    assert moved_affinity == pytest.approx(affinity, abs=0.01)


@pytest.mark.parametrize(
    ("n", "frames", "k"), [(2, 5, 2), (3, 5, 2), (9, 1, 3), (9, 2, 3), (9, 5, 1), (9, 5, 8)]
)
def test_tiny_scenes_get_k_clusters(n, frames, k):
    labels, affinity = segment(scene(0, (n,), frames=frames)[0], k)
    assert set(labels) == set(range(k))
    assert affinity.shape == (n, n) and np.isfinite(affinity).all()


def test_identical_tracks_are_no_error():
    labels, affinity = segment(np.ones((10, 5, 2)), 2)
    assert set(labels) <= {0, 1} and np.isfinite(affinity).all()
