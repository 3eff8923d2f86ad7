"""Everything between a user's rows and the solver's: filter, common frame, imputation, projection."""

from dataclasses import dataclass, field, replace

import numpy as np

from mwee_dask.maths.noise import FAR, NoiseModel, Prepared
from mwee_dask.maths.sketches import unit_rows
from mwee_dask.maths.subspaces import principal_axes

_IMPUTATION_RANK, _IMPUTATION_ROWS, _IMPUTATION_PASSES = 32, 500, 12


@dataclass(frozen=True)
class Preparation:
    """A noise model, and the arrays that were fitted for it to a sample of the rows.

    ``centre`` and ``scale`` are the frame that all samples share under the affine constraint.
    ``factors`` model the rows' covariance, to impute from. ``basis`` projects to fewer dimensions.
    """

    noise: NoiseModel
    fitted: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def fit(cls, samples: np.ndarray, noise: NoiseModel, project: int | None, impute: bool) -> "Preparation":
        fitted: dict[str, np.ndarray] = {}
        preparation = cls(noise, fitted)
        if noise.normalise == "never":
            samples = _without_far_rows(samples)
            counts = np.maximum(np.count_nonzero(~np.isnan(samples), axis=0), 1)
            fitted["centre"] = np.nansum(samples, axis=0, dtype=np.float64) / counts
            fitted["scale"] = np.array(np.nan_to_num(np.abs(samples - fitted["centre"])).max() or 1.0)
            rows = preparation.apply(samples).rows
            fitted["scale"] = fitted["scale"] * (np.sqrt(np.vecdot(rows, rows).mean()) or 1)
        # After a local filter, 0 is already a good guess.
        if impute and not noise.name.startswith("ipid"):
            fitted["factors"] = _fit_factors(
                preparation.apply(samples[:: 1 + len(samples) // _IMPUTATION_ROWS])
            )
        if project:
            axes = principal_axes(preparation.atoms(preparation.apply(samples)), project)[1]
            fitted["basis"] = np.pad(axes, [(0, project - len(axes)), (0, 0)])
        return preparation

    def apply(self, samples: np.ndarray) -> Prepared:
        """The solver's targets."""
        if "centre" in self.fitted:
            samples = (samples - self.fitted["centre"]) / self.fitted["scale"]
        prepared = self.noise.apply(samples)
        if "basis" not in self.fitted:
            return prepared
        rows = self.atoms(prepared) @ self.fitted["basis"].T
        return replace(
            prepared, rows=unit_rows(rows) if self.noise.normalise == "after" else rows, observed=None
        )

    def atoms(self, prepared: Prepared) -> np.ndarray:
        """The same rows with their missing entries filled in, for the dictionary."""
        if prepared.observed is None or "factors" not in self.fitted:
            return prepared.rows
        rows = _impute(prepared, self.fitted["factors"])
        return unit_rows(rows) if self.noise.normalise == "after" else rows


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
