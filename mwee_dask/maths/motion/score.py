"""The one score by which cuts of tracks are compared."""

import numpy as np

from mwee_dask.maths.motion.two_views import epipolar_errors, first_frames, homogeneous, usual_span

#: Pairs of frames within a usual track.
_PAIRS = 6
#: A fundamental matrix's degrees of freedom.
_FREEDOM = 7
#: Squared error, against coordinates of unit mean square.
_LEAST_NOISE = 1e-10
#: The weight of the terms that settle what epipolar geometry leaves open.
_TIE_BREAK = 0.1
#: One cluster breaks no link. It is charged this share, which splits of a single body seldom beat.
_LEAK_OF_ONE = 1e-4


class Score:
    """Lower is better. The unit is nats for each point that a pair of frames shows.

    The main term is the misfit of each cluster to one fundamental matrix for each pair of frames, under
    which a deep background is no dearer whole than in parts. But such a matrix can also fit two flat
    bodies at once. So a cut also pays for its labels, for its misfit to affine maps, and for the links
    of ``graphs`` that it breaks.
    """

    def __init__(self, tracks: np.ndarray, graphs: list[np.ndarray], pieces: np.ndarray) -> None:
        """The noise is measured within ``pieces``, the labels of groups so small that most are rigid."""
        gap = usual_span(tracks) // 2
        starts = first_frames(tracks, gap, _PAIRS)
        views = homogeneous(np.stack([tracks[:, starts], tracks[:, starts + gap]]).swapaxes(1, 2))
        self._graphs, self._seen = graphs, ~np.isnan(views).any(axis=(0, 3))
        self._views = np.where(self._seen[..., None], views, 0)
        self._known: dict[bytes, tuple[float, list[float]]] = {}
        errors = np.concatenate([self._errors(pieces == piece) for piece in np.unique(pieces)])
        self._noise = max(_LEAST_NOISE, 2 * float(np.median(errors)) if len(errors) else 0)

    def __call__(self, labels: np.ndarray) -> float:
        costs, leaks = zip(*(self._terms(labels == label) for label in range(labels.max() + 1)), strict=True)
        shares = np.mean(leaks, axis=0) + 1e-12 if len(costs) > 1 else _LEAK_OF_ONE
        return sum(costs) + _TIE_BREAK * float(np.log(shares).mean())

    def _terms(self, members: np.ndarray) -> tuple[float, list[float]]:
        """A cluster's cost, and in each graph the share of its links that leave it."""
        key = np.packbits(members).tobytes()
        if key not in self._known:
            links = [members.astype(np.float32) @ graph for graph in self._graphs]
            self._known[key] = self._cost(members), [each[~members].sum() / each.sum() for each in links]
        return self._known[key]

    def _cost(self, members: np.ndarray) -> float:
        counts, share = self._seen[:, members].sum(axis=1), members.mean()
        # Errors are charged as Cauchy noise, and each parameter costs a nat.
        epipolar = np.log1p(self._errors(members) / self._noise).sum() / 2
        fits = epipolar + np.minimum(counts, _FREEDOM).sum() + _TIE_BREAK * counts @ self._affine(members)
        return float(fits / max(self._seen.sum(), 1) - _TIE_BREAK * share * np.log(share))

    def _errors(self, members: np.ndarray) -> np.ndarray:
        """Those of the pairs of frames that show more points than a matrix can fit exactly."""
        (before, after), seen = self._views.compress(members, axis=2), self._seen.compress(members, axis=1)
        errors = epipolar_errors(before, after, seen, _LEAST_NOISE)
        return errors[seen & (seen.sum(axis=1, keepdims=True) > _FREEDOM + 1)]

    def _affine(self, members: np.ndarray) -> np.ndarray:
        """For each pair of frames, the nats to code a point's step given its place, as one Gaussian."""
        before, after = self._views[:, :, members]
        points = np.concatenate([before, (after - before)[..., :2]], axis=2)
        moments = points.mT @ points
        moments = moments / np.maximum(moments[:, 2:3, 2:3], 1) + self._noise * np.eye(5)
        given = np.linalg.slogdet(moments)[1] - np.linalg.slogdet(moments[:, :3, :3])[1]
        return given / 2 - np.log(self._noise)
