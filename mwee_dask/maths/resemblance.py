"""How well a sample fits a clustering, from what its solve has given already.

No fitted sample may use itself, so their scores are held-out ones, and tell what to expect of new samples.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_SAMPLES = 200_000
#: The weight of the confidence, beside that of the residual in its standard deviations.
_CONFIDENCE = 0.2
#: Some clusters are tighter than others. This share of a cluster's mean score is taken off.
_LOCAL = 0.4
#: The share of the fitted samples below the limit, and its margin, which falls with the root of their number.
_REJECTED, _MARGIN = 0.015, 3.0
_LOW, _STEPS = 0.1, 64


@dataclass(frozen=True)
class Resemblance:
    #: The weights of the log residual and of the confidence's log odds, and what each cluster adds.
    weights: list[float]
    offsets: list[float]
    #: A sample that scores below ``limit`` fits no cluster. A tenth of the fitted ones score below ``low``.
    limit: float = 0.0
    low: float = 0.0

    @classmethod
    def fit(
        cls, labels: np.ndarray, confidence: np.ndarray, unexplained: np.ndarray, clusters: int, chances: bool
    ) -> Self:
        """``chances`` says whether the confidence is a chance, as that of new samples will be."""
        some = np.arange(0, len(labels), 1 + len(labels) // _SAMPLES)
        some = some[labels[some] >= 0] if (labels[some] >= 0).any() else np.flatnonzero(labels >= 0)
        labels, parts = labels[some], (confidence[some], unexplained[some])
        weights = [-1 / max(float(_terms(*parts)[0].std()), 0.03), _CONFIDENCE * chances]
        plain = cls(weights, [0.0] * clusters)(labels, *parts)
        # A cluster's mean is drawn towards that of all, so that it does not give its own few samples away.
        sums = np.bincount(labels, plain - plain.mean(), clusters)
        offsets = -plain.mean() - _LOCAL * sums / (np.bincount(labels, minlength=clusters) + 2)
        found = cls(weights, offsets.round(3).tolist())
        limit, low = np.quantile(found(labels, *parts), [_REJECTED, _LOW]).tolist()
        return replace(found, limit=limit - _MARGIN / len(labels) ** 0.5, low=low)

    def __call__(self, labels: np.ndarray, confidence: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
        """Higher for samples that fit. Those that were fitted have a mean of 0, and a spread of about 1."""
        (first, second), (residuals, odds) = self.weights, _terms(confidence, unexplained)
        return first * residuals + second * odds + np.array(self.offsets, np.float32)[labels]

    def renumbered(self, numbers: np.ndarray, count: int) -> Self:
        offsets = np.full(count, np.mean(self.offsets))
        offsets[numbers] = self.offsets
        return replace(self, offsets=offsets.round(3).tolist())


def _terms(confidence: np.ndarray, unexplained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In steps, since the last digits depend on which samples were solved together."""
    residuals, odds = np.log(unexplained + 1e-3), np.log((confidence + 0.02) / (1.02 - confidence))
    return np.round(residuals * _STEPS) / _STEPS, np.round(odds * _STEPS) / _STEPS
