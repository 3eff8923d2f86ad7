"""Thresholding in place of a penalty: TSC (Heckel and Bolcskei, 2015), a nearest-neighbour graph."""

from dataclasses import dataclass

import numpy as np

from mwee_dask.maths.penalties.dense import closest_atoms, no_candidates
from mwee_dask.maths.solve.dictionary import Candidates, Dictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.penalty import Penalty
from mwee_dask.maths.solve.subproblems import Subproblems


@dataclass(frozen=True, kw_only=True)
class Threshold(Penalty):
    """Each sample keeps its most correlated atoms, with weights ``exp(-2 angle)`` and their signs.

    Under the affine constraint it keeps its nearest atoms, with Gaussian weights that sum to 1. Angles and
    distances use the observed entries. Nothing is minimised, so the loss and alpha play no part.
    """

    neighbours: int = 8

    def working_set(self, atoms: int, features: int) -> int:
        return min(atoms, self.neighbours)

    def candidates(self, block: Subproblems, dictionary: Dictionary, loss: Loss, first: bool) -> Candidates:
        return (
            closest_atoms(block, dictionary, self.neighbours, self.affine) if first else no_candidates(block)
        )

    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        targets = block.targets
        seen = block.observed if block.observed.size else True
        present = slots >= 0

        def neighbour(place: int) -> np.ndarray:
            return atoms[slots[:, place]] * seen

        measure = _squared_distance if self.affine else _cosine
        measures = (
            np.column_stack([measure(targets, neighbour(place)) for place in range(slots.shape[1])]) * present
        )
        if self.affine:
            values = np.exp(-measures / np.maximum(measures.max(axis=1, keepdims=True), 1e-300)) * present
            values /= np.maximum(values.sum(axis=1, keepdims=True), 1e-300)
        else:
            values = np.sign(measures) * np.exp(-2 * np.arccos(np.minimum(np.abs(measures), 1)))

        fit = np.zeros_like(targets)
        for place, column in enumerate(values.T.astype(np.float32)):
            fit += column[:, None] * neighbour(place)
        if not self.affine:
            # The weights have no scale of their own, so the misfit is to their combination's best multiple.
            fit *= (_dot(targets, fit) / np.maximum(_dot(fit, fit), 1e-300))[:, None]
        block.values[:], block.weighted_residual[:] = values, targets - fit

    def measure_misfit(self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray) -> None:
        block.misfit[:] = _dot(block.weighted_residual, block.weighted_residual)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second, dtype=np.float64)


def _cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _dot(first, second) / np.maximum(np.sqrt(_dot(first, first) * _dot(second, second)), 1e-300)


def _squared_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    difference = first - second
    return _dot(difference, difference)
