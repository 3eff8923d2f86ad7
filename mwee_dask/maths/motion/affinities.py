"""Dense affinities between tracks. Each rests on another fact, and they fail on different scenes."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.motion.two_views import first_frames, homogeneous, usual_span
from mwee_dask.maths.top_k import top_k_dense

#: For each of three gaps between frames, within a usual track: the pairs of frames, and the maps in all.
_PAIRS, _MAPS = 8, 800
#: A track prefers this share of the maps.
_PREFERRED = 0.1
#: How much of a track's mean position is kept beside its motion.
_POSITION_SHARE = 0.1
#: Against tracks of unit mean square.
_MOTION_RIDGE, _TRACK_RIDGE = 1e-2, 1e-3
#: Keeps a graph connected, and its powers clear of subnormal numbers, which are slow.
_FAINTEST = 1e-3


def cosines(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32, copy=False)
    return _normalised(rows @ rows.T)


def shared_maps(
    tracks: np.ndarray,
    errors_of: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    group: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """How far two tracks prefer the same maps from one frame to another: an ordered residual kernel.

    Each map is fitted to a ``group`` of nearby points, and only points that both frames show take part.
    """
    n, seen = len(tracks), ~np.isnan(tracks[..., 0])
    shared, span = np.zeros((n, n), np.float32), usual_span(tracks)
    for gap in np.geomspace(1, max(span // 2, 1), 3).round().astype(int):
        starts = first_frames(tracks, gap, _PAIRS)
        for batch in np.array_split(starts, len(starts) // _PAIRS or 1):
            count = _MAPS // max(len(batch), 1)
            votes = np.zeros((n, len(batch), count), np.float32)
            for place, start in enumerate(batch):
                shown = np.flatnonzero(seen[:, start] & seen[:, start + gap])
                if len(shown) > group:
                    before, after = (homogeneous(tracks[shown, frame]) for frame in (start, start + gap))
                    errors = errors_of(before, after, _groups(np.hstack([before, after]), count, group, rng))
                    votes[shown, place] = _preferred(errors.astype(np.float32))
            rows = votes.reshape(n, -1)
            shared += rows @ rows.T
    return _normalised(shared)


def shared_shape(tracks: np.ndarray) -> np.ndarray:
    """Under an affine camera, a rigid body's tracks span an affine subspace of three dimensions."""
    motion = np.nan_to_num(tracks - (1 - _POSITION_SHARE) * np.nanmean(tracks, axis=1, keepdims=True))
    return _regressed(motion - motion.mean(axis=0), _MOTION_RIDGE)


def shared_coefficients(tracks: np.ndarray, coefficients: sp.csr_array) -> np.ndarray:
    """The solver's coefficients rest on imputed points if there are gaps. Then those seen are regressed."""
    seen = ~np.isnan(tracks)
    if seen.all():
        return cosines(coefficients.toarray())
    centres = np.nansum(tracks, axis=0) / np.maximum(seen.sum(axis=0), 1)
    return _regressed(np.nan_to_num(tracks - centres), _TRACK_RIDGE)


def _regressed(centred: np.ndarray, ridge: float) -> np.ndarray:
    """The cosines between the rows of an affine ridge regression of the tracks on themselves."""
    n = len(centred)
    basis, spread, _ = np.linalg.svd(centred.reshape(n, -1), full_matrices=False)
    kept = spread**2 / (spread**2 + ridge * np.sum(spread**2) / n + 1e-30)
    return cosines(np.column_stack([basis * kept, np.full(n, n**-0.5)]))


def _groups(points: np.ndarray, count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """``[count, size]``: a random point, and some of its nearest."""
    seeds, reach = rng.integers(len(points), size=count), min(3 * size, len(points) - 1)
    closeness = 2 * points[seeds] @ points.T - np.vecdot(points, points)
    nearby = top_k_dense(closeness, reach, seeds[:, None], signed=True)[0]
    return np.column_stack([seeds, rng.permuted(nearby, axis=1)[:, : size - 1]])


def _preferred(errors: np.ndarray) -> np.ndarray:
    """Maps that are exact up to rounding tie, as they do for static points."""
    limits = np.sort(errors, axis=1)[:, [int(_PREFERRED * errors.shape[1])]]
    return errors <= np.maximum(limits, 1e-14)


def _normalised(products: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-30))
    return np.maximum(np.abs(products) / norms / norms[:, None], _FAINTEST)
