"""Move tracks to the body whose motion they fit. Affinities blur where bodies overlap in the image."""

import numpy as np

from mwee_dask.maths.motion.two_views import first_frames, usual_span

#: Triples of frames within a usual track.
_TRIPLES = 6
_STEPS = 20
#: The coordinates of a point in three frames, of which a rigid body leaves three free.
_COORDINATES = 6
#: Squared error, against coordinates of unit mean square.
_LEAST_NOISE = 1e-10


class Refit:
    """Under an affine camera, a body's points in three frames lie near an affine subspace.

    Each cluster is fitted there by a Cauchy distribution, which grows thin as it sheds foreign tracks.
    Only points that all three frames show take part, so nothing is imputed.
    """

    def __init__(self, tracks: np.ndarray) -> None:
        gap = usual_span(tracks) // 2
        frames = first_frames(tracks, gap, _TRIPLES)[:, None] + [0, gap // 2, gap]
        points = tracks[:, frames].swapaxes(0, 1).reshape(len(frames), len(tracks), _COORDINATES)
        self._seen, self._points = ~np.isnan(points).any(axis=2), np.nan_to_num(points)

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        """No cluster is emptied, and a track that no triple shows keeps its label."""
        clusters, weights = labels.max() + 1, np.ones(len(labels))
        for _ in range(_STEPS):
            members = labels == np.arange(clusters)[:, None]
            # A cluster with too few points in a triple would fit them exactly, and no others.
            enough = (self._seen @ members.T.astype(float) > _COORDINATES).all(axis=1)
            seen = self._seen & enough[:, None]
            costs, distances = np.stack([self._fit(seen, weights * each) for each in members], axis=1)
            moved = np.where(seen.any(axis=0), costs.argmin(axis=0), labels)
            if not np.bincount(moved, minlength=clusters).all():
                break
            before, weights = weights, (1 + _COORDINATES) / (1 + distances[moved, np.arange(len(moved))])
            if np.array_equal(moved, labels) and np.allclose(weights, before, rtol=0.3):
                break
            labels = moved
        return labels

    def _fit(self, seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each track's cost in nats, and its mean squared Mahalanobis distance, under one cluster."""
        shares = seen * weights
        shares /= shares.sum(axis=1, keepdims=True) + 1e-100
        centred = self._points - shares[:, None] @ self._points
        spreads, axes = np.linalg.eigh((centred * shares[..., None]).mT @ centred)
        spreads = spreads.clip(0) + _LEAST_NOISE
        whitened = centred @ (axes / np.sqrt(spreads)[:, None])
        distances = np.vecdot(whitened, whitened)
        costs = ((1 + _COORDINATES) * np.log1p(distances) + np.log(spreads).sum(axis=1)[:, None]) / 2
        counts = np.maximum(seen.sum(axis=0), 1)
        return np.stack([costs.sum(axis=0, where=seen), distances.sum(axis=0, where=seen) / counts])
