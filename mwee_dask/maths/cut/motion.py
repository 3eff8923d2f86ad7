"""Motion segmentation: the cut for tracked points.

The tracks of one rigid body lie in an affine subspace of dimension at most 3, and between two frames
its points move by nearly one affine map. Each fact gives an affinity, and they fail on different scenes.
So several products of the two are cut, and the cut under which the tracks take the fewest nats to describe
is kept. The constants were chosen on half of Hopkins155's scenes.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from mwee_dask.maths.cut.kmeans import kmeans

POSITION_SHARE = 0.1  # how much of a track's mean position is kept beside its motion
RIDGE = 1e-2  # against tracks of unit mean square
FRAME_GAPS = (1, 4, 12)
FRAME_PAIRS = 24  # at most, for each gap
MAPS_PER_GAP = 1500
NEIGHBOURS = 12
LEAST_NOISE = 1e-5  # variance, against tracks of unit mean square
RESTARTS = 4


def cut_tracks(
    tracks: np.ndarray, coefficients: sparse.csr_array, n_clusters: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split ``tracks`` ``[n, frames, 2]`` into rigid motions; return the labels and their dense affinity.

    Row i of ``coefficients`` ``[n, n]`` expresses track i by the others. Shifting, turning or scaling all
    tracks alike does not change the result.
    """
    n = len(tracks)
    expressed = _cosines(coefficients.toarray())
    if n_clusters == 1 or n_clusters >= n:
        np.fill_diagonal(expressed, 0)
        return np.arange(n) % n_clusters, expressed

    tracks = _unit_scale(tracks - tracks.mean(axis=(0, 1)))
    motion = (tracks - (1 - POSITION_SHARE) * tracks.mean(axis=1, keepdims=True)).reshape(n, -1)
    basis, spread, _ = np.linalg.svd(_unit_scale(motion - motion.mean(axis=0)), full_matrices=False)
    scores, variances = basis * spread, spread**2 / n
    beyond_rigid = variances[4 * n_clusters :]
    noise = max(LEAST_NOISE, beyond_rigid.mean() if len(beyond_rigid) else 0.0)

    # The rows of an affine ridge regression of the motion on itself have these cosines.
    shape = _cosines(np.column_stack([basis * spread**2 / (spread**2 + RIDGE), np.full(n, n**-0.5)]))
    votes = _shared_maps(tracks, min(0.1, 0.3 / n_clusters), rng)

    def candidates() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for affinity in _affinities(votes, shape, expressed):
            np.fill_diagonal(affinity, 0)
            yield _normalised_cut(affinity, n_clusters, rng), affinity

    def cost(labels: np.ndarray) -> tuple[int, float]:
        groups = [scores[labels == label] for label in np.unique(labels)]
        return n_clusters - len(groups), sum(_coding_length(group, n, noise) for group in groups)

    return min(candidates(), key=lambda candidate: cost(candidate[0]))


def _affinities(votes: np.ndarray, shape: np.ndarray, expressed: np.ndarray) -> Iterator[np.ndarray]:
    yield votes**6 * shape**2
    yield votes**4 * shape**4
    yield votes**4 * expressed**4
    yield votes**8
    yield shape**6
    yield expressed**4


def _unit_scale(rows: np.ndarray) -> np.ndarray:
    """``rows`` divided by one number, so that their mean squared norm is 1."""
    largest = np.abs(rows).max()
    if largest == 0:
        return rows
    rows = rows / largest
    return rows / np.sqrt(np.sum(rows**2) / len(rows))


def _cosines(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32, copy=False)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / np.where(norms > 0, norms, 1)
    # The floor keeps the graph connected and its powers clear of subnormal numbers, which are slow.
    return np.maximum(np.abs(rows @ rows.T), 1e-3)


def _shared_maps(tracks: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """How far two tracks prefer the same frame-to-frame affine maps (an ordered residual kernel).

    Each map is fitted to four nearby tracks. A track votes for the ``share`` of maps that fit it best.
    """
    n, frames, _ = tracks.shape
    if frames == 1:
        return np.ones((n, n), np.float32)
    flat = tracks.reshape(n, -1)
    distances = np.sum(flat**2, axis=1) - 2 * flat @ flat.T
    nearby = np.argsort(distances, axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1]
    votes = []
    for gap in FRAME_GAPS:
        gap = min(gap, frames - 1)
        starts = np.linspace(0, frames - gap - 1, min(frames - gap, FRAME_PAIRS)).round().astype(int)
        count = MAPS_PER_GAP // len(starts)
        for start in starts:
            seeds = rng.integers(n, size=count)
            fitted = np.column_stack([seeds, rng.permuted(nearby[seeds], axis=1)[:, :3]])
            errors = _map_errors(tracks[:, start], tracks[:, start + gap], fitted)
            rank = int(share * count)
            # Maps that are exact up to rounding tie, as they do for static points.
            limit = np.maximum(np.partition(errors, rank, axis=1)[:, rank], 1e-16)
            votes.append(errors <= limit[:, None])
    return _cosines(np.hstack(votes))


def _map_errors(before: np.ndarray, after: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Squared error ``[points, maps]`` of the affine map fitted to each row of points in ``fitted``."""
    position, step = np.column_stack([before, np.ones(len(before))]), after - before
    transposed = position[fitted].transpose(0, 2, 1)
    maps = np.linalg.solve(transposed @ position[fitted] + 1e-12 * np.eye(3), transposed @ step[fitted])
    across, down = (position @ maps[:, :, axis].T - step[:, [axis]] for axis in (0, 1))
    return across**2 + down**2


def _normalised_cut(affinity: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    n = len(affinity)
    scale = 1 / np.sqrt(affinity.sum(axis=1))
    _, vectors = linalg.eigh(affinity * scale * scale[:, None], subset_by_index=(n - k, n - 1))
    points = vectors.astype(np.float64)
    return kmeans(points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30), k, rng, RESTARTS)


def _coding_length(members: np.ndarray, n: int, noise: float) -> float:
    """Nats to name ``members`` among ``n`` tracks and code them, to within ``noise``, as one Gaussian."""
    size = len(members)
    variances = np.linalg.svd(members - members.mean(axis=0), compute_uv=False) ** 2 / size
    return size * float(np.log1p(variances / noise).sum() / 2 - np.log(size / n))
