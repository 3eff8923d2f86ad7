"""Everything between a user's rows and the solver's: spikes, frame, filter, masks, gaps, projection."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mwee_dask.maths.axes import principal_axes
from mwee_dask.maths.prepare.masks import Masks
from mwee_dask.maths.prepare.noise import FAR, NoiseModel, Prepared
from mwee_dask.maths.prepare.spikes import Spikes
from mwee_dask.maths.sketches import unit_rows

_FITTED_MODELS = ("whitened", "deflated", "ipid-masked")
#: Fits that take several passes use this many rows at most.
_FEW_ROWS = 500
_IMPUTATION_RANK, _IMPUTATION_PASSES = 32, 12
_WHITENING_RIDGE = 1e-6
#: As TSC's authors remove from faces.
_DEFLATED_AXES = 2
#: What is masked is no occluder if it is predicted this well, relative to what is visible.
_RESEMBLANCE = 0.3


@dataclass(frozen=True)
class Preparation:
    """A noise model, and the arrays that were fitted for it to a sample of the rows.

    ``levels``, ``spreads``, ``axes`` and ``far`` are those of `Spikes`.
    ``centre`` and ``scale`` are the frame that all samples share under the affine constraint.
    ``gains`` even out the features' noise. ``leading`` are the axes that ``deflated`` removes.
    ``common``, ``shown`` and ``template`` are those of `Masks`.
    ``factors`` model the rows' covariance, to impute from. ``basis`` projects to fewer dimensions.
    ``completion`` are such factors for the gaps of tracks, which are filled before the filter.
    """

    noise: NoiseModel
    fitted: dict[str, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def needs_samples(noise: NoiseModel, project: int | None, impute: bool, despike: bool) -> bool:
        """Whether `fit` would look at its samples."""
        return (
            bool(impute or project or despike) or noise.normalise == "never" or noise.name in _FITTED_MODELS
        )

    @classmethod
    def fit(
        cls, samples: np.ndarray, noise: NoiseModel, project: int | None, impute: bool, spikes: Spikes | None
    ) -> "Preparation":
        """``spikes`` were fitted to the same samples."""
        fitted = spikes.as_arrays() if spikes else {}
        preparation = cls(noise, fitted)
        if noise.normalise == "never":
            samples = _without_far_rows(preparation.despiked(samples))
            counts = np.maximum(np.count_nonzero(~np.isnan(samples), axis=0), 1)
            fitted["centre"] = np.nansum(samples, axis=0, dtype=np.float64) / counts
            fitted["scale"] = np.array(np.nan_to_num(np.abs(samples - fitted["centre"])).max() or 1.0)
        few = samples[:: -(-len(samples) // _FEW_ROWS) or 1]
        if impute and noise.name == "ipid" and noise.layout.kind == "tracks":
            # Beside a gap the filter would leave the track's speed, which dwarfs all else that it leaves.
            fitted["completion"] = _fit_factors(replace(noise, name="none").apply(few, preparation._framed))
        if noise.name == "whitened":
            fitted["gains"] = _noise_gains(preparation.apply(samples).rows)
        if noise.name == "deflated":
            fitted["leading"] = principal_axes(preparation.apply(samples).rows, _DEFLATED_AXES)[1]
        if noise.name == "ipid-masked":
            fitted |= preparation._masks.fit(few, noise.apply(few, preparation._framed).rows)
        if noise.normalise == "never":
            rows = preparation.apply(samples).rows
            fitted["scale"] = fitted["scale"] * (np.sqrt(np.vecdot(rows, rows).mean()) or 1)
        # After a local filter, 0 is already a good guess.
        if impute and not noise.name.startswith("ipid"):
            fitted["factors"] = _fit_factors(preparation.apply(few))
        if project:
            axes = principal_axes(preparation.atoms(preparation.apply(samples)), project)[1]
            fitted["basis"] = np.pad(axes, [(0, project - len(axes)), (0, 0)])
        return preparation

    def apply(self, samples: np.ndarray) -> Prepared:
        """The solver's targets."""
        return self._refined(samples, None)

    def apply_with_trust(self, samples: np.ndarray) -> tuple[Prepared, np.ndarray]:
        """The targets and, for each of the samples' entries, from 0 (missing, a spike or masked) to 1."""
        trusted = (self.despiked(samples) == samples).astype(np.float32)
        return self._refined(samples, trusted), trusted

    def occluded_share(self, samples: np.ndarray, predicted: np.ndarray) -> float:
        """The share of the samples' energy that is masked, as far as it is foreign to the images.

        ``predicted`` are their targets as other samples explain them. Where a mask hides part of the subject,
        those others still resemble what is under it. They do not resemble an occluder.
        """
        rows, visible = self.noise.apply(samples, self._framed).rows, np.ones(samples.shape, np.float32)
        self._refined(samples, visible)
        predicted = predicted @ self.fitted["basis"] if "basis" in self.fitted else predicted

        def correlation(weights: np.ndarray) -> float:
            sizes = np.vdot(weights * rows, rows) * np.vdot(weights * predicted, predicted)
            return float(np.vdot(weights * rows, predicted) / np.sqrt(sizes + 1e-30))

        foreign = np.clip(1 - correlation(1 - visible) / max(_RESEMBLANCE * correlation(visible), 1e-6), 0, 1)
        return float(foreign * np.vdot((1 - visible) * rows, rows) / np.vdot(rows, rows))

    def _refined(self, samples: np.ndarray, trusted: np.ndarray | None) -> Prepared:
        """The filter and the fitted steps after it. Masks also lower ``trusted``."""
        prepared = self.noise.apply(samples, self._framed)
        if "leading" in self.fitted:
            rows = prepared.rows - prepared.rows @ self.fitted["leading"].T @ self.fitted["leading"]
            rows = rows if prepared.observed is None else rows * prepared.observed
            prepared = replace(prepared, rows=self._normalised(rows))
        if "gains" in self.fitted:
            prepared = replace(prepared, rows=self._normalised(prepared.rows * self.fitted["gains"]))
        if "common" in self.fitted:
            self._masks.apply(samples, prepared, self.fitted, trusted)
        if "basis" in self.fitted:
            rows = self._normalised(self.atoms(prepared) @ self.fitted["basis"].T)
            prepared = replace(prepared, rows=rows, observed=None)
        return prepared

    def atoms(self, prepared: Prepared) -> np.ndarray:
        """The same rows with their missing entries filled in, for the dictionary."""
        if prepared.observed is None or "factors" not in self.fitted:
            return prepared.rows
        return self._normalised(_impute(prepared, self.fitted["factors"]))

    def despiked(self, samples: np.ndarray) -> np.ndarray:
        """The samples in their own units, with spikes replaced if that was asked for."""
        if "spreads" not in self.fitted:
            return samples
        return Spikes.from_arrays(self.fitted).apply(samples)

    def _framed(self, samples: np.ndarray) -> np.ndarray:
        samples, fitted = self.despiked(samples), self.fitted
        rows = (samples - fitted["centre"]) / fitted["scale"] if "centre" in fitted else samples
        if "completion" not in fitted:
            return rows
        seen = ~np.isnan(rows)
        gappy = Prepared(np.where(seen, rows, 0).astype(np.float64), seen, seen.any(axis=1))
        return np.where(gappy.usable[:, None], _impute(gappy, fitted["completion"]), np.nan)

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self.noise.layout.shape)

    def _normalised(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(rows) if self.noise.normalise == "after" else rows


def _noise_gains(rows: np.ndarray) -> np.ndarray:
    """For each feature, one over the mean error of predicting it from the others, by ridge regression."""
    sizes = np.sqrt(np.square(rows, dtype=np.float64).mean(axis=0))
    used = sizes > 0
    gains = np.ones(len(sizes))
    if used.any():
        left, singular, axes = np.linalg.svd(rows[:, used] / sizes[used], full_matrices=False)
        # With P the inverse of the ridged Gram matrix, feature j's errors are (rows @ P)[:, j] / P[j, j].
        unfitted = 1 / (1 + singular**2 / (_WHITENING_RIDGE * len(rows)))
        diagonal = 1 - (1 - unfitted) @ np.square(axes)
        errors = np.abs(left * (singular * unfitted) @ axes).mean(axis=0) / diagonal * sizes[used]
        gains[used] = np.median(errors) / errors
    return (gains / np.sqrt(np.square(gains * sizes).sum() or 1)).astype(np.float32)


def _without_far_rows(samples: np.ndarray) -> np.ndarray:
    """One far row would set the common frame, and make all the others look like copies."""
    rows = np.nan_to_num(samples.astype(np.float64))
    distances = np.abs(rows - np.median(rows, axis=0)).max(axis=1)
    return samples[distances <= FAR * (np.median(distances) or np.inf)]


def _impute(prepared: Prepared, factors: np.ndarray) -> np.ndarray:
    """Each missing entry's expectation, if rows are standard normal mixtures of ``factors`` plus noise."""
    assert prepared.observed is not None
    rows, wide = prepared.rows.copy(), factors.astype(np.float64)
    gram = wide @ wide.T
    gram += np.eye(len(gram)) * max(gram[-1, -1] / 2, 1e-9 * gram[0, 0], 1e-30)
    for s in np.flatnonzero(~prepared.observed.all(axis=1)):
        missing = ~prepared.observed[s]
        part = wide[:, missing]
        rows[s, missing] = np.linalg.solve(gram - part @ part.T, wide @ prepared.rows[s]) @ part
    return rows


def _fit_factors(prepared: Prepared) -> np.ndarray:
    """Alternate principal axes and imputation. The rank grows, so that early guesses are not fitted."""
    rows, factors = prepared.rows, prepared.rows[:1]
    limit = max(1, min(_IMPUTATION_RANK, 2 * min(rows.shape) // 3))
    for rank in np.geomspace(min(3, limit), limit, _IMPUTATION_PASSES).round().astype(int):
        energies, axes = principal_axes(rows, int(rank))
        factors = axes * np.sqrt(energies[:, None] / len(rows)).astype(np.float32)
        if prepared.observed is not None:
            rows = _impute(prepared, factors)
    return factors
