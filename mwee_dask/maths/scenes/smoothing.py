"""Edge-preserving smoothing: bilateral means of 3 x 3 pixels, at growing spacings."""

import numpy as np

from mwee_dask.maths.compiled import compiled

_SPACINGS = (1, 2)
#: A smoothed pixel depends on none that is farther away than this.
HALO = sum(_SPACINGS)


def smoothed(image: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """For ``[height, width, features]``. Pixels that are not ``usable`` have no weight."""
    for spacing in _SPACINGS:
        image = _bilateral(image, usable, spacing)
    return image


@compiled
def _bilateral(image: np.ndarray, usable: np.ndarray, spacing: int) -> np.ndarray:
    height, width, features = image.shape
    result = image.copy()
    for y in range(height):
        for x in range(width):
            own, mean, total = image[y, x], result[y, x], np.float32(1)
            for v in range(y - spacing, y + spacing + 1, spacing):
                for u in range(x - spacing, x + spacing + 1, spacing):
                    if 0 <= v < height and 0 <= u < width and usable[v, u] and (v != y or u != x):
                        other, square = image[v, u], np.float32(0)
                        for k in range(features):
                            square += (own[k] - other[k]) * (own[k] - other[k])
                        weight = np.exp(-square)
                        total += weight
                        for k in range(features):
                            mean[k] += weight * other[k]
            for k in range(features):
                mean[k] /= total
    return result
