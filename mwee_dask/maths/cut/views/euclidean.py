"""Plain distances between the samples as they were read, which find blobs wherever the origin lies."""

import numpy as np

from mwee_dask.maths.cut.views.base import Scaling, View
from mwee_dask.maths.cut.views.counts import are_counts

#: The share of the samples, those farthest from the centre, that does not count towards the spread.
_TRIMMED = 0.01


def _centre_and_variances(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = ~np.isnan(samples)
    rows, kept = np.where(seen, samples, 0).astype(np.float64), slice(None)
    for _ in range(2):
        counts = np.maximum(np.count_nonzero(seen[kept], axis=0), 1)
        centre = rows[kept].sum(axis=0) / counts
        offsets = (rows - centre) * seen
        variances, distances = np.square(offsets[kept]).sum(axis=0) / counts, np.vecdot(offsets, offsets)
        kept = distances <= np.quantile(distances, 1 - _TRIMMED, method="lower")
    return centre, variances


class Raw(View):
    reads_input, unit = True, False

    def scaling(self, samples: np.ndarray) -> Scaling | None:
        if are_counts(samples):
            return None
        centre, variances = _centre_and_variances(samples)
        return Scaling(centre, self.gains(variances))

    def gains(self, variances: np.ndarray) -> np.ndarray:
        return np.full(len(variances), 1 / np.sqrt(variances.sum() or 1))


class Standardised(Raw):
    """Each feature has unit variance, so that its units do not matter."""

    def gains(self, variances: np.ndarray) -> np.ndarray:
        varying = variances > 1e-20 * variances.max()
        return np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=varying)
