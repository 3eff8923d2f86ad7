"""The ridge penalty of LSR (Lu et al., ECCV 2012)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mwee_dask.maths.penalties.dense import (
    ADAPTING,
    STEPS,
    DensePenalty,
    Majoriser,
    has_whole_dictionary,
    mean_square,
)
from mwee_dask.maths.solve.active_set import DAMPING
from mwee_dask.maths.solve.dictionary import Dictionary
from mwee_dask.maths.solve.losses import SQUARED, WELSCH, Loss, reweight_block
from mwee_dask.maths.solve.subproblems import Subproblems
from mwee_dask.maths.top_k import top_k_dense

EXACT_ATOMS = 3000
#: Samples that descend together, which bounds the float64 work arrays.
BATCH = 128

Operator = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Ridge(DensePenalty):
    """``lam |z|^2 / 2``, where lambda is the atoms' mean squared norm over alpha.

    With the whole dictionary, all samples share one inverse of ``Gram + lam I``. It gives the solution
    at once for the squared loss, and preconditions conjugate gradients where entries have weights.
    """

    alpha: float = 10.0

    beyond: ClassVar[int] = 256
    stored: ClassVar[int] = 512

    def scratch_bytes(self, atoms: int, features: int) -> int:
        if not self.is_exact(atoms, features):
            return super().scratch_bytes(atoms, features)
        return 8 * (atoms * (features + 4 * min(atoms, features)) + 10 * BATCH * (atoms + features))

    def uses_gram(self, loss: Loss, features: int) -> bool:
        return loss.kind == SQUARED and not self.affine and features >= (self.neighbours or self.beyond)

    def shortcut(self, block: Subproblems, dictionary: Dictionary, loss: Loss, rounds: int) -> bool:
        """On each sample's closest atoms, the normal equations are entries of the Gram matrix."""
        gram, features = self._gram(block, dictionary, loss), block.targets.shape[1]
        if gram is None or self.is_exact(dictionary.size, features):
            return False
        shape = len(block), self.working_set(dictionary.size, features)
        block.index, block.values = np.full(shape, -1, np.int32), np.zeros(shape)
        for start in range(0, len(block), BATCH):
            part = block.take(slice(start, start + BATCH))
            correlations = gram.correlations(part.targets, part.own)
            part.index[:] = np.sort(top_k_dense(correlations, shape[1], part.own[:, None])[0], axis=1)
            for s, chosen in enumerate(part.index):
                system, right = gram.among(chosen), correlations[s, chosen]
                part.lam[s] = lam = self.lam or self._lambda_for(system.diagonal().mean())
                system[np.diag_indices_from(system)] += max(lam, DAMPING * system.diagonal().max())
                part.values[s] = z = np.linalg.solve(system, right)
                part.misfit[s] = part.targets[s] @ part.targets[s] - z @ right - lam * z @ z
        return True

    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        if not has_whole_dictionary(block):
            super().minimise(block, atoms, slots, loss, turn)
            return
        atoms = atoms[slots[0]].astype(np.float64)
        block.lam[:] = lam = self.lam or self._strength(atoms, block.targets)
        inverse = _shared_inverse(atoms, lam, self.affine)
        for start in range(0, len(block), BATCH):
            self._descend_together(
                block, np.arange(start, min(start + BATCH, len(block))), atoms, inverse, loss, turn
            )
        self._trim(block)

    def _exact_up_to(self, features: int) -> int:
        return EXACT_ATOMS

    def _strength(self, atoms: np.ndarray, weighted_target: np.ndarray) -> float:
        return self._lambda_for(mean_square(atoms))

    def _lambda_for(self, mean_squared_norm: float) -> float:
        return mean_squared_norm / self.alpha

    def _majoriser(self, atoms: np.ndarray) -> Majoriser:
        return lambda z: (float(z @ z) / 2, np.ones(len(z)))

    def _descend_together(
        self,
        block: Subproblems,
        live: np.ndarray,
        atoms: np.ndarray,
        inverse: Operator,
        loss: Loss,
        turn: int,
    ) -> None:
        """Conjugate gradients for the samples ``live``. Each step minimises the majoriser on its line."""
        lam, z = block.lam[0], block.values[live]
        is_own = np.arange(len(atoms)) == block.own[live, None]
        if turn == 0 and self.affine:
            z = ~is_own / np.sum(~is_own, axis=1, keepdims=True)
        # Subtracting the right multiple of the inverse's own row keeps that coefficient at 0.
        own_row = inverse(is_own.astype(np.float64))
        own_row /= np.maximum(np.vecdot(own_row, is_own), 1e-300)[:, None]
        residual = block.targets[live] - z @ atoms
        direction, before, slope = np.zeros_like(z), np.zeros_like(z), np.ones(len(live))
        adapting = ADAPTING if loss.kind == WELSCH and turn == 0 else 0

        for step in range(4 * STEPS + 1):
            width = block.width[live]
            weights = reweight_block(
                loss, residual.astype(np.float32), block.observed[live], width, 0 < step <= adapting
            )
            weighted = weights * residual
            gradient = (weighted @ atoms.T - lam * z) * ~is_own
            if self.affine:
                gradient -= ~is_own * (gradient.sum(axis=1) / np.sum(~is_own, axis=1))[:, None]
            violation = np.sqrt(np.vecdot(gradient, gradient) / np.maximum(np.vecdot(z, z), 1e-60)) / lam
            block.values[live], block.weighted_residual[live], block.width[live], block.violation[live] = (
                z,
                weighted,
                width,
                violation,
            )
            going = (violation > self.tolerance) | (step <= adapting)
            if step == 4 * STEPS or not going.any():
                return
            if not going.all():
                state = (live, z, is_own, own_row, residual, weights, gradient, direction, before, slope)
                live, z, is_own, own_row, residual, weights, gradient, direction, before, slope = (
                    part[going] for part in state
                )

            descent = inverse(gradient)
            descent -= np.vecdot(descent, is_own)[:, None] * own_row
            descent[is_own] = 0
            carried = np.maximum(np.vecdot(descent, gradient - before) / slope, 0) * (step > adapting)
            direction = descent + carried[:, None] * direction
            before, slope = gradient, np.maximum(np.vecdot(descent, gradient), 1e-300)
            image = direction @ atoms
            curvature = np.vecdot(image, weights * image) + lam * np.vecdot(direction, direction)
            length = (np.vecdot(gradient, direction) / np.maximum(curvature, 1e-300))[:, None]
            z += length * direction
            residual -= length * image


def _shared_inverse(atoms: np.ndarray, lam: float, affine: bool) -> Operator:
    """``rows -> rows @ (Gram + lam I)^-1``; under the affine constraint, within the vectors that sum to 0."""
    size, features = atoms.shape
    lam = max(lam, 1e-12 * size * mean_square(atoms))
    square = atoms @ atoms.T if size <= features else atoms.T @ atoms
    square[np.diag_indices_from(square)] += lam
    factor = (
        np.linalg.inv(square) if size <= features else np.linalg.solve(np.linalg.cholesky(square), atoms.T)
    )

    def inverse(rows: np.ndarray) -> np.ndarray:
        return rows @ factor if size <= features else (rows - rows @ factor.T @ factor) / lam

    if not affine:
        return inverse
    sums = inverse(np.ones(size))

    def constrained(rows: np.ndarray) -> np.ndarray:
        image = inverse(rows)
        return image - np.outer(image.sum(axis=1), sums / sums.sum())

    return constrained
