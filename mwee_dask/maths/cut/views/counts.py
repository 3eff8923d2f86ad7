"""Counts of words, genes or events: square roots, times each feature's inverse document frequency."""

import numpy as np

from mwee_dask.maths.cut.views.base import Scaling, View


def are_counts(samples: np.ndarray) -> bool:
    """No entry is negative, and most are zero."""
    return bool(not (samples < 0).any() and 2 * np.count_nonzero(samples > 0) < samples.size)


class Counts(View):
    reads_input = True

    def scaling(self, samples: np.ndarray) -> Scaling | None:
        if not are_counts(samples):
            return None
        rarity = np.log((1 + len(samples)) / (1 + np.count_nonzero(samples > 0, axis=0)))
        return Scaling(np.zeros(1), rarity / np.sqrt(float(np.nanmax(samples)) or 1), counts=True)
