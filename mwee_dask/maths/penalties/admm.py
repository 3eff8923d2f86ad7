"""The l1 penalty as SSC and MWEE-S solve it for motion: a fixed number of steps of ADMM."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.penalties.dense import (
    FixedSetPenalty,
    has_whole_dictionary,
    mean_square,
    trim_to_unit_sum,
)
from mwee_dask.maths.solve.losses import SQUARED, WELSCH, Loss, reweight_block
from mwee_dask.maths.solve.subproblems import Subproblems

#: ADMM's penalty parameter for ``|z|_1``, and the share of a sample's l1 norm that its links hold.
#: Both are those of Elhamifar and Vidal's experiments on motion.
RHO, KEPT_MASS = 800.0, 0.7
WHOLE_ATOMS = 4096
#: A batch of samples has this many coefficients, so that its three arrays stay in the cache.
_BATCH_VALUES = 2**17
#: The loss's weights are renewed every so many steps. The Welsch width adapts up to the second number.
_REWEIGHTING, _ADAPTING = 5, 40


@dataclass(frozen=True, kw_only=True)
class Admm(FixedSetPenalty):
    """``lam |z|_1``, where lambda is the atoms' mean squared norm over alpha, stopped short of its minimum.

    At the minimum a track uses about 4 others, which cuts a rigid body into pieces. ADMM starts from
    a ridge fit and thins it slowly, so that stopping early keeps the body connected. The result is
    defined by the steps, and has no test of optimality.
    """

    alpha: float = 80_000.0
    steps: int = 200

    beyond: ClassVar[int] = 512

    def _exact_up_to(self, features: int) -> int:
        return WHOLE_ATOMS

    def scratch_bytes(self, atoms: int, features: int) -> int:
        size = self.working_set(atoms, features)
        return (
            40 * size * (features + 1) + 32 * _BATCH_VALUES + 32 * features * _BATCH_VALUES // max(size, 64)
        )

    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        sharing = len(block) if has_whole_dictionary(block) else 1
        for first in range(0, len(block), sharing):
            group, used = block.take(slice(first, first + sharing)), slots[first] >= 0
            if not used.any():
                continue
            rows = atoms[slots[first, used]]
            group.lam[:] = lam = self.lam or mean_square(rows) / self.alpha
            problem = _Splitting(rows, lam, self.affine)
            batch = max(1, _BATCH_VALUES // max(len(rows), 64))
            for start in range(0, len(group), batch):
                part = group.take(slice(start, start + batch))
                own = np.nonzero(part.index[:, used] == part.own[:, None])
                part.values[:, used] = problem.iterate(part, own, loss, self.steps)
        for z in block.values if self.affine else ():
            trim_to_unit_sum(z, self.stored)

    def links(self, coefficients: sp.csr_array) -> sp.csr_array:
        """Each sample's largest, up to the first that takes their sum past `KEPT_MASS` of its l1 norm."""
        sizes, lengths = np.abs(coefficients.data, dtype=np.float64), np.diff(coefficients.indptr)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        order = np.lexsort((-sizes, rows))
        sums = np.append(0, np.cumsum(sizes[order]))
        edges = sums[coefficients.indptr]
        kept = order[sums[:-1] - edges[rows] <= KEPT_MASS * np.diff(edges)[rows]]
        entries = coefficients.data[kept], (rows[kept].astype(np.int32), coefficients.indices[kept])
        return sp.csr_array(entries, coefficients.shape)


class _Splitting:
    """ADMM between the fit, with the affine constraint as one more feature, and the l1 norm."""

    def __init__(self, atoms: np.ndarray, lam: float, affine: bool) -> None:
        self._atoms, self._scale, self._affine = atoms, np.float32((lam * RHO) ** -0.5), affine
        self._scaled = self._extended(atoms)
        wide = self._scaled.astype(np.float64)
        size, features = wide.shape
        if features <= size:
            solver = np.linalg.solve(wide.T @ wide + np.eye(features), wide.T)
        else:
            solver = np.linalg.solve(wide @ wide.T + np.eye(size), wide).T
        #: Takes a residual to the change in the coefficients that a ridge fit makes for it.
        self._solver = np.ascontiguousarray(solver, np.float32)

    def _extended(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([rows * self._scale, np.ones((len(rows), int(self._affine)), np.float32)])

    def _fill(self, target: np.ndarray, missing: np.ndarray) -> None:
        """Start missing entries, which hold 0, at their ridge fit: the steps would move them too slowly."""
        spread = self._solver[missing] @ self._scaled
        unfitted = (1 + 1e-6) * np.eye(len(missing)) - spread[:, missing]
        target[missing] = np.linalg.solve(unfitted, spread @ target)

    def iterate(self, block: Subproblems, own: tuple[np.ndarray, ...], loss: Loss, steps: int) -> np.ndarray:
        """The block's coefficients; ``own`` are the places that stay 0.

        Weights would give each sample a matrix of its own. The half-quadratic's additive form moves the
        target instead, by the part of the residual that the weights discount.
        """
        targets, features = self._extended(block.targets), block.targets.shape[1]
        for s in np.flatnonzero(~block.observed.all(axis=1)):
            self._fill(targets[s], np.flatnonzero(~block.observed[s]))
        fitted, sparse, dual = np.zeros((3, len(block), len(self._atoms)), np.float32)
        weighted, threshold = loss.kind != SQUARED or block.observed.size, np.float32(1 / RHO)
        for step in range(steps):
            sparse -= dual
            np.matmul(targets - sparse @ self._scaled, self._solver, out=fitted)
            fitted += sparse
            fitted[own] = 0
            if self._affine:
                targets[:, -1] += 1 - fitted.sum(axis=1)
            if weighted and step % _REWEIGHTING == 0:
                fit = fitted @ self._atoms
                residual, adapt = block.targets - fit, loss.kind == WELSCH and step <= _ADAPTING
                weights = reweight_block(loss, residual, block.observed, block.width, adapt)
                targets[:, :features] = self._scale * (fit + weights * residual)
            fitted += dual
            np.clip(fitted, -threshold, threshold, out=dual)
            np.subtract(fitted, dual, out=sparse)
        return sparse
