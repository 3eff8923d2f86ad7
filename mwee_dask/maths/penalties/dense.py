"""What the dense penalties share: a fixed working set, solved as a series of weighted ridge problems."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mwee_dask.maths.solve.dictionary import Candidates, Dictionary
from mwee_dask.maths.solve.losses import SQUARED, WELSCH, Loss, kernel_width, reweight
from mwee_dask.maths.solve.penalty import Penalty
from mwee_dask.maths.solve.subproblems import Subproblems

#: Steps in which the Welsch width and lambda adapt before they are frozen, and the most steps in a round.
ADAPTING, STEPS = 3, 40
#: The curvatures' logarithms move this much further than plain reweighting takes them, with momentum.
STRIDE, MOMENTUM = 1.3, 0.7

#: Gives the penalty at z, and the curvatures d for which ``sum d z^2 / 2`` majorises it there.
Majoriser = Callable[[np.ndarray], tuple[float, np.ndarray]]


def closest_atoms(block: Subproblems, dictionary: Dictionary, count: int, affine: bool) -> Candidates:
    """Each sample's most correlated atoms or, under the affine constraint, its nearest."""
    return dictionary.top_candidates(block.targets, count, block.own[:, None], nearest=affine)


def no_candidates(block: Subproblems) -> Candidates:
    return Candidates(np.empty((len(block), 0), np.int32), np.empty((len(block), 0), np.float32))


@dataclass(frozen=True, kw_only=True)
class FixedSetPenalty(Penalty):
    """A penalty whose solutions are not sparse, so that no test can rule an atom out beforehand."""

    #: How many atoms are open to each sample. By default all, or ``beyond`` of a large dictionary.
    neighbours: int | None = None

    beyond: ClassVar[int]

    @abstractmethod
    def _exact_up_to(self, features: int) -> int:
        """The largest dictionary that is used whole by default."""

    def is_exact(self, atoms: int, features: int) -> bool:
        return atoms <= (self.neighbours + 1 if self.neighbours else self._exact_up_to(features))

    def working_set(self, atoms: int, features: int) -> int:
        return atoms if self.is_exact(atoms, features) else self.neighbours or self.beyond

    def candidates(self, block: Subproblems, dictionary: Dictionary, loss: Loss, first: bool) -> Candidates:
        if not first:
            return no_candidates(block)
        size = self.working_set(dictionary.size, block.targets.shape[1])
        if size < dictionary.size:
            return closest_atoms(block, dictionary, size, self.affine)
        # A sample's own atom keeps its place, with a zero coefficient, so that all working sets are alike.
        index = np.tile(np.arange(size, dtype=np.int32), (len(block), 1))
        return Candidates(index, np.broadcast_to(np.float32(0), index.shape))

    def admit(self, block: Subproblems, found: Candidates) -> None:
        if found.index.size:
            block.index, block.values = found.index, np.zeros(found.index.shape)


@dataclass(frozen=True, kw_only=True)
class DensePenalty(FixedSetPenalty):
    """One that is solved to the end, by reweighting."""

    @abstractmethod
    def _strength(self, atoms: np.ndarray, weighted_target: np.ndarray) -> float:
        """The lambda that alpha stands for."""

    @abstractmethod
    def _majoriser(self, atoms: np.ndarray) -> Majoriser: ...

    def scratch_bytes(self, atoms: int, features: int) -> int:
        size = self.working_set(atoms, features)
        return 8 * size * (3 * features + 6 * min(size, features))

    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        for s in range(len(block)):
            used = (slots[s] >= 0) & (block.index[s] != block.own[s])
            if used.any():
                rows = atoms[slots[s, used]].astype(np.float64)
                block.values[s, used] = self._descend(block, s, rows, block.values[s, used], loss, turn)
        self._trim(block)

    def _descend(
        self, block: Subproblems, s: int, atoms: np.ndarray, z: np.ndarray, loss: Loss, turn: int
    ) -> np.ndarray:
        """Reweight the loss and the penalty together for sample ``s``, and return its coefficients."""
        target, observed = block.targets[s].astype(np.float64), block.observed[s]
        weights = np.empty(len(target), np.float32)
        residual = target - z @ atoms
        reweight(loss, residual.astype(np.float32), observed, block.width[s], weights)
        if turn == 0:
            block.lam[s] = self.lam or self._strength(atoms, weights * target)
        majoriser, problem = self._majoriser(atoms), _WeightedRidge(atoms, target, weights, self.affine)
        position = previous = np.log(majoriser(z if z.any() else np.full(len(z), 1 / len(z)))[1])
        adapting, last, run = ADAPTING if loss.kind == WELSCH and turn == 0 else 0, np.inf, 0

        for step in range(STEPS):
            z = problem.solve(block.lam[s] * np.exp(position))
            residual = target - z @ atoms
            if observed.size:
                residual *= observed
            rounded = residual.astype(np.float32)
            if step < adapting:
                block.width[s] = kernel_width(loss, rounded, observed)
            fit = reweight(loss, rounded, observed, block.width[s], weights)
            if step < adapting:
                block.lam[s] = self.lam or self._strength(atoms, weights * target)

            lam, weighted = block.lam[s], weights * residual
            penalty, curvature = majoriser(z)
            gradient = atoms @ weighted - lam * curvature * z
            if self.affine:
                gradient -= np.average(gradient, weights=1 / curvature)
            # The next plain step's length, relative to z's, in the majoriser's own norm. The loss's
            # share of the size lets a solution at z = 0 be reached.
            size = lam * (lam * (curvature @ z**2) + 1e-6 * fit)
            block.weighted_residual[s], block.violation[s] = (
                weighted,
                np.sqrt(gradient**2 @ (1 / curvature) / max(size, 1e-300)),
            )
            if step >= adapting and block.violation[s] <= self.tolerance:
                break

            objective = fit + lam * penalty
            run = 0 if objective > last and step > adapting else run + 1
            ahead = position + (STRIDE if run > 1 else 1) * (np.log(curvature) - position)
            position = ahead + np.clip((run - 1) / (run + 1), 0, MOMENTUM) * (ahead - previous)
            previous, last = ahead, objective
            if loss.kind != SQUARED:
                problem = _WeightedRidge(atoms, target, weights, self.affine)
        return z

    def _trim(self, block: Subproblems) -> None:
        """Under the affine constraint, make the coefficients that a finished sample stores sum to 1."""
        if self.affine and block.values.shape[1] > self.stored:
            for s in np.flatnonzero(block.violation <= self.tolerance):
                trim_to_unit_sum(block.values[s], self.stored)


def trim_to_unit_sum(z: np.ndarray, kept: int) -> None:
    """Keep the largest coefficients, and share out what they lack of a sum of 1 by their sizes."""
    if (dropped := len(z) - kept) > 0:
        z[np.argpartition(np.abs(z), dropped)[:dropped]] = 0
    z += (1 - z.sum()) * np.abs(z) / max(np.abs(z).sum(), 1e-300)


def has_whole_dictionary(block: Subproblems) -> bool:
    """Whether all working sets are the same two or more atoms, in the dictionary's order."""
    size = block.index.shape[1]
    return size > 1 and bool((block.index == np.arange(size)).all())


class _WeightedRidge:
    """Minimises ``sum u (target - z @ atoms)^2 + sum d z^2`` by a system of size min(atoms, features)."""

    def __init__(self, atoms: np.ndarray, target: np.ndarray, weights: np.ndarray, affine: bool) -> None:
        root = np.sqrt(weights, dtype=np.float64)
        self._affine = affine
        # If z sums to 1, the origin can move to the target.
        self._atoms, self._target = (
            ((atoms - target) * root, 0 * root) if affine else (atoms * root, target * root)
        )
        self._gram = self._atoms @ self._atoms.T if len(atoms) <= len(target) else None
        self._least = max(1e-13 * np.vecdot(self._atoms, self._atoms).max(), 1e-200)

    def solve(self, diagonal: np.ndarray) -> np.ndarray:
        diagonal = np.maximum(diagonal, self._least)
        atoms, target = self._atoms, self._target
        if self._gram is not None:
            right = np.ones(len(atoms)) if self._affine else atoms @ target
            z = np.linalg.solve(self._gram + np.diag(diagonal), right)
        else:
            z = np.zeros(len(atoms))
            if self._affine:
                # About this weighted mean of the atoms, the unconstrained solution sums to 0.
                z = 1 / diagonal / np.sum(1 / diagonal)
                target = -z @ atoms
                atoms = atoms + target
            root = diagonal**-0.5
            scaled = atoms * root[:, None]
            z += root * (scaled @ np.linalg.solve(scaled.T @ scaled + np.eye(len(target)), target))
        return z / z.sum() if self._affine else z


def mean_square(atoms: np.ndarray) -> float:
    """The atoms' mean squared norm, or 1 if all are zero."""
    return float(np.vecdot(atoms, atoms).mean()) or 1.0
