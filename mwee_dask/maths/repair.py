"""A cluster's subspace in the input's units, fitted to the trusted entries, and its predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from mwee_dask.layout import LEAST_SIDE, Layout
from mwee_dask.maths.axes import principal_axes, small_gram

MOST_AXES = 32
#: The rank grows over these passes, so that early guesses at the gaps are not fitted.
_PASSES = 10
#: An entry is corrupt if its residual is this many times the usual one, and so is a patch of an image.
_ENTRY, _PATCH = 6.0, 3.0
_REFINEMENTS = 3
#: Products of pairs of axes are made for this many features at a time.
_STRETCH = 2048


@dataclass(frozen=True)
class Factors:
    """Probabilistic PCA: samples are ``mean + z @ axes`` plus noise, with z standard normal."""

    mean: np.ndarray
    axes: np.ndarray
    #: Each feature's unit, in which the noise has a variance of 1.
    noise: np.ndarray

    def predict(self, samples: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """Every entry's expectation, given each sample's trusted ones."""
        axes, rank = self.axes / self.noise, len(self.axes)
        grams = np.zeros((len(samples), rank * rank))
        for start in range(0, len(self.mean), _STRETCH):
            part = axes[:, start : start + _STRETCH].astype(np.float64)
            grams += trusted[:, start : start + _STRETCH] @ (part[:, None] * part).reshape(rank * rank, -1).T
        loads = np.where(trusted, (samples - self.mean) / self.noise, 0) @ axes.T.astype(np.float64)
        z = np.linalg.solve(grams.reshape(-1, rank, rank) + np.eye(rank), loads[..., None])[..., 0]
        return self.mean + z @ self.axes


@dataclass(frozen=True)
class Repairer:
    layout: Layout
    #: Whether the samples are known to be corrupt in places, so that a large residual condemns an entry.
    robust: bool

    def fit(self, samples: np.ndarray, trusted: np.ndarray) -> Factors:
        """Alternate principal axes and predictions for the entries that are not ``trusted``."""
        samples, kept = samples.astype(np.float64), trusted
        if self.robust:  # A spike that the first axes took in would never show in the residual.
            offsets = np.abs(samples - np.nan_to_num(_median_or_nan(np.where(kept, samples, np.nan))))
            usual = np.nan_to_num(_median_or_nan(np.where(kept, offsets, np.nan)))
            kept = kept & (offsets <= _ENTRY * np.maximum(usual, np.median(usual)))
        plausible, counts = kept, np.maximum(kept.sum(axis=0), 1)
        mean = np.where(kept, samples, 0).sum(axis=0) / counts
        unseen = ~kept.any(axis=0)
        mean[unseen] = _median_or_nan(samples[:, unseen])
        filled = np.where(kept, samples, np.nan_to_num(mean))
        # The columns of a table each have their own units.
        units = filled.std(axis=0) if self.layout.kind == "flat" else np.full(len(mean), filled.std())
        # Only a wide difference is taken for one of units: it could as well be the subspace's own.
        units = np.where(
            np.abs(np.log10(units / (np.median(units) or 1) + 1e-300)) < 1, np.median(units), units
        )
        units[units == 0] = 1
        most = max(1, min(MOST_AXES, len(samples) // 4, self.layout.size // 2))
        for rank in np.geomspace(1, most, _PASSES).round().astype(int).tolist() + [most] * 4:
            factors = _principal(filled, units, rank)
            predicted = factors.predict(samples, kept)
            if self.robust:
                kept = self._agreeing(samples, predicted, trusted, kept, factors)
                # Where it contradicts most of a feature's entries, the fit is at fault.
                lost = np.flatnonzero(2 * kept.sum(axis=0) < plausible.sum(axis=0))
                errors = np.where(plausible[:, lost], np.abs(samples - predicted)[:, lost], np.nan)
                kept[:, lost] = errors <= _PATCH * _median_or_nan(errors)
            filled = np.where(kept, samples, predicted)
        return Factors(np.where(np.isnan(mean), np.nan, factors.mean), factors.axes, factors.noise)

    def repair(self, samples: np.ndarray, trusted: np.ndarray, factors: Factors) -> np.ndarray:
        """The samples in their own type, with only the entries that cannot be trusted changed."""
        wide, known = samples.astype(np.float64), ~np.isnan(factors.mean)
        factors, kept = Factors(np.nan_to_num(factors.mean), factors.axes, factors.noise), trusted & known
        predicted = factors.predict(wide, kept)
        for _ in range(_REFINEMENTS if self.robust else 0):
            kept = self._agreeing(wide, predicted, trusted & known, kept, factors)
            predicted = factors.predict(wide, kept)
        if samples.dtype.kind == "b":
            predicted = predicted > 0.5
        elif samples.dtype.kind in "iu":
            limits = np.iinfo(samples.dtype)
            predicted = predicted.round().clip(limits.min, limits.max)
        return np.where(kept | ~known, samples, predicted.astype(samples.dtype))

    def _agreeing(
        self,
        samples: np.ndarray,
        predicted: np.ndarray,
        trusted: np.ndarray,
        kept: np.ndarray,
        factors: Factors,
    ) -> np.ndarray:
        """The trusted entries that the prediction does not contradict."""
        errors = np.nan_to_num(np.abs(samples - predicted) / factors.noise)
        usual = (errors * kept).sum(axis=1) / np.maximum(kept.sum(axis=1), 1)
        errors /= np.maximum(1.25 * usual, 1)[:, None]  # For Gaussian noise, that is its deviation.
        wrong = errors > _ENTRY
        if self.layout.kind == "image" and min(self.layout.shape[:2]) >= 2 * LEAST_SIDE:
            side = 1 + 2 * max(1, min(self.layout.shape[:2]) // 24)
            grid = (errors.clip(0, _ENTRY) * trusted).reshape(-1, *self.layout.shape)
            wrong |= uniform_filter(grid, side, axes=(1, 2)).reshape(errors.shape) > _PATCH
        return trusted & ~wrong


def _median_or_nan(columns: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(columns), axis=0).filled(np.nan) if columns.size else np.empty(0)


def _principal(filled: np.ndarray, units: np.ndarray, rank: int) -> Factors:
    mean = filled.mean(axis=0)
    rows = (filled - mean) / units
    energies, axes = _significant(rows, rank)
    kept = energies[: len(axes)]
    left = max(energies.sum() - kept.sum(), 0) / max(len(rows) - 1 - len(axes), 1) / len(mean)
    noise = np.sqrt(left + 1e-8 * energies.sum() / rows.size) or 1.0
    return Factors(mean, axes * np.sqrt(kept / len(rows))[:, None] * units, noise * units)


def _significant(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """All squared singular values, and the axes of those that stand out from the noise."""
    energies = np.linalg.eigvalsh(small_gram(rows))[::-1].clip(0)
    return energies, principal_axes(rows, min(most, _dimension(energies, rows.shape)))[1]


def _dimension(energies: np.ndarray, shape: tuple[int, ...]) -> int:
    """By Gavish and Donoho's threshold or, where the noise has too few dimensions for it, the largest gap."""
    values = np.sqrt(energies + 1e-12 * energies[0] + 1e-300)
    threshold = np.polyval([0.56, -0.95, 1.82, 1.43], min(shape) / max(shape)) * np.median(values)
    gaps = (values[:-1] / values[1:])[: max(shape[0] * 2 // 3, 1)]
    at_gap = int(gaps.argmax()) + 1 if len(gaps) and gaps.max() > 4 else 1
    return max(int(np.count_nonzero(values > threshold)), at_gap)


def basis_of(samples: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the linear subspace which stands out from the samples' noise."""
    energies, axes = _significant(samples.astype(np.float64), MOST_AXES)
    return np.linalg.qr(axes.T)[0].T if energies[0] else axes[:0]
