"""A few short views of each pixel's spectrum, in units of the usual difference between neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mwee_dask.maths.axes import whitening
from mwee_dask.maths.sketches import count_sketch, unit_rows

DIMENSIONS = 20
_BANDS = 512
#: Added to the covariance of neighbours' differences, as a share of its mean variance.
_FLOOR = 0.01
#: A squared distance of 1 is this many times the median between neighbours.
_WIDTH = 4
#: No value lies more standard deviations than this from its band's mean, so that a hot pixel sets no axis.
_FAR = 10


class _Kind(NamedTuple):
    #: Whether it sees the spectrum's shape alone, and not its brightness.
    unit: bool
    #: Whether it is the minimum noise fraction transform: what differs between neighbours counts little.
    whitened: bool


_KINDS = (_Kind(False, False), _Kind(False, True), _Kind(True, True))


@dataclass(frozen=True)
class Views:
    """Takes spectra ``[n, bands]`` to ``[views, n, DIMENSIONS]``. A missing value is its band's mean."""

    means: np.ndarray
    deviations: np.ndarray
    #: For each view, ``rows @ matrix - offset``.
    matrices: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, pairs: np.ndarray) -> "Views":
        """To the spectra ``[2, n, bands]`` of pairs of neighbours."""
        samples = np.ma.masked_invalid(pairs.reshape(-1, pairs.shape[2]).astype(np.float64))
        means, deviations = samples.mean(axis=0).filled(0), samples.std(axis=0).filled(0)
        forms, matrices, offsets = _forms(samples.data, means, deviations), [], []
        for kind in _KINDS:
            centre = forms[kind.unit].mean(axis=0)
            rows = forms[kind.unit] - centre
            differences = np.subtract(*np.split(rows, 2))
            matrix = whitening(differences.T @ differences, _FLOOR) if kind.whitened else np.eye(len(centre))
            axes = np.linalg.eigh(matrix.T @ (rows.T @ rows) @ matrix)[1][:, ::-1][:, :DIMENSIONS]
            matrix = np.pad(matrix @ axes, ((0, 0), (0, DIMENSIONS - axes.shape[1])))
            squares = np.square(differences @ matrix).sum(axis=1)
            matrix /= np.sqrt(_WIDTH * np.median(squares[squares > 0])) if squares.any() else 1
            matrices.append(matrix)
            offsets.append(centre @ matrix)
        return cls(means, deviations, np.array(matrices, np.float32), np.array(offsets, np.float32))

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        forms, parts = _forms(samples, self.means, self.deviations), (self.matrices, self.offsets)
        return np.array(
            [forms[kind.unit] @ matrix - offset for kind, matrix, offset in zip(_KINDS, *parts, strict=True)]
        )


def _forms(samples: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spectra with standardised bands, and with unit norm."""
    scores = (
        ((samples - means) / np.where(deviations > 0, deviations, np.inf))
        .clip(-_FAR, _FAR)
        .astype(np.float32)
    )
    scores[np.isnan(scores)] = 0
    scale = (np.abs(means) + deviations).max() or 1
    spectra = scores * (deviations / scale).astype(np.float32) + (means / scale).astype(np.float32)
    return count_sketch(scores, _BANDS), unit_rows(count_sketch(spectra, _BANDS))
