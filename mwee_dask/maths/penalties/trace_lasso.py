"""The trace Lasso of CASS (Lu, Feng, Lin and Yan, ICCV 2013)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from mwee_dask.maths.penalties.dense import DensePenalty, Majoriser, mean_square
from mwee_dask.maths.solve.losses import SQUARED, Loss
from mwee_dask.maths.solve.subproblems import Subproblems

#: A step costs an eigendecomposition of size min(atoms, features), so few features allow more atoms.
EXACT_ATOMS, FEW_FEATURES, EXACT_ATOMS_WITH_FEW_FEATURES = 256, 128, 1024
#: Singular values count as at least this share of the largest, which keeps the curvatures finite.
SMOOTHING = 1e-6
#: The exact form is the limit of a vanishing lambda. At this alpha the residual is float32's rounding.
EXACT_ALPHA = 1e7


@dataclass(frozen=True, kw_only=True)
class TraceLasso(DensePenalty):
    """``lam |X diag(z)|_*`` with the atoms as the columns of X: the poster's (2).

    Each sample's lambda is its largest weighted correlation with an atom's direction, over alpha.
    Under the affine constraint it is the atoms' root mean square norm, over alpha.
    """

    alpha: float = 3.0
    tolerance: float = 0.003
    #: The poster's (1): the least penalty that fits the observed entries exactly, or as nearly as the
    #: atoms allow. The loss and alpha then play no part.
    exact: bool = False

    beyond: ClassVar[int] = 128

    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        super().minimise(block, atoms, slots, Loss(SQUARED) if self.exact else loss, turn)

    def _exact_up_to(self, features: int) -> int:
        return EXACT_ATOMS_WITH_FEW_FEATURES if features <= FEW_FEATURES else EXACT_ATOMS

    def _strength(self, atoms: np.ndarray, weighted_target: np.ndarray) -> float:
        scale = 0.0
        if not self.affine:
            scale = np.max(
                np.abs(atoms @ weighted_target) / np.maximum(np.linalg.norm(atoms, axis=1), 1e-300)
            )
        return (scale or np.sqrt(mean_square(atoms))) / (EXACT_ALPHA if self.exact else self.alpha)

    def _majoriser(self, atoms: np.ndarray) -> Majoriser:
        """With ``S = (X diag(z)^2 X^T)^(1/2)``, the norm is ``tr S`` and each curvature ``x^T S^-1 x``."""
        coordinates = _own_coordinates(atoms)

        def majorise(z: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = coordinates * z[:, None]
            squares, axes = np.linalg.eigh(scaled.T @ scaled)
            if squares[-1] <= 0:
                return 0.0, np.ones(len(z))
            squares = np.maximum(squares, 0)
            curvature = (coordinates @ axes) ** 2 @ (squares + SMOOTHING**2 * squares[-1]) ** -0.5
            # An atom of zeros, which is an ordinary point under the affine constraint, has no curvature.
            return float(np.sqrt(squares).sum()), np.maximum(curvature, 1e-12 * curvature.max())

        return majorise


def _own_coordinates(atoms: np.ndarray) -> np.ndarray:
    """Rows with the atoms' Gram matrix, which is all that the norm depends on, and few columns."""
    if atoms.shape[1] <= len(atoms):
        return atoms
    factor, order, rank, _ = lapack.dpstrf(atoms @ atoms.T, lower=True)
    return np.tril(factor)[np.argsort(order), : max(rank, 1)]
