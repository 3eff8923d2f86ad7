"""The forms in which the references' authors give them the data. Each returns samples in rows."""

import numpy as np

from benchmarks.references.graphs import singular, unit

#: The dimensions to which the L2-graph's authors reduce Yale B.
EIGENFACES = 116


def flat(samples: np.ndarray) -> np.ndarray:
    return samples.reshape(len(samples), -1)


def projected(rows: np.ndarray, dimensions: int) -> np.ndarray:
    vectors, values = singular(rows)
    return (vectors * values)[:, :dimensions]


def eigenfaces(images: np.ndarray, dimensions: int) -> np.ndarray:
    """The uncentred images, on the principal axes of the centred ones."""
    centred = flat(images - images.mean(axis=0))
    return flat(images) @ unit(singular(centred)[0][:, :dimensions].T @ centred).T


def halved(images: np.ndarray) -> np.ndarray:
    count, height, width = images.shape
    return flat(images.reshape(count, height // 2, 2, width // 2, 2).mean(axis=(2, 4)))


def boxed(tracks: np.ndarray) -> np.ndarray:
    """Each axis from -1 to 1. Hopkins155's own normalised tracks do that with the frame's edges."""
    low, high = tracks.min(axis=(0, 1)), tracks.max(axis=(0, 1))
    return flat((2 * tracks - low - high) / (high - low))


FORMS = {
    "pixels": lambda images: flat(images) / 255,
    "unit": lambda samples: unit(flat(samples)),
    "eigenfaces": lambda images: unit(eigenfaces(images, EIGENFACES)),
    "halved": halved,
    "box": boxed,
}
