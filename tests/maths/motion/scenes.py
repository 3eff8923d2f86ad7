"""Tracks ``[n, frames, 2]`` in pixels, and their bodies."""

import numpy as np
from scipy.spatial.transform import Rotation


def scene(seed, sizes, noise=0.2, static=False, frames=20):
    """Rigid bodies that turn and drift before an affine camera. The first may be static."""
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


def street(seed, sizes=(300, 40, 30), frames=20):
    """A camera drives between two rows of houses, the first body, while cars cross ahead of it."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, frames)[:, None]
    houses = rng.uniform((7, -8, 14), (14, 1.5, 60), (sizes[0], 3))
    houses[::2, 0] *= -1
    bodies = [np.repeat(houses[:, None], frames, axis=1)]
    for size in sizes[1:]:
        start, velocity = rng.uniform((-5, 0, 18), (5, 1, 30)), rng.uniform((2, 0, -4), (5, 0, 8))
        velocity[0] *= (-1) ** len(bodies)
        bodies.append(start + rng.uniform(-1, 1, (size, 1, 3)) + time * velocity)
    points = np.concatenate(bodies) - time * (0, 0, 8)
    tracks = 700 * points[..., :2] / points[..., 2:]
    return tracks + 0.3 * rng.normal(size=tracks.shape), np.repeat(np.arange(len(sizes)), sizes)


def shortened(tracks, least, most, seed=0):
    """Each track is in view for one stretch of so many frames, or less at either end of the video."""
    rng, frames = np.random.default_rng(seed), np.arange(tracks.shape[1])
    lengths = rng.integers(least, most + 1, (len(tracks), 1))
    starts = rng.integers(least - lengths, len(frames) - least + 1)
    return np.where(((frames >= starts) & (frames < starts + lengths))[..., None], tracks, np.nan)
