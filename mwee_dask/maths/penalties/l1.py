"""The l1 penalty of MWEE-S and SSC, and its elastic net form."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mwee_dask.maths.solve.dictionary import Candidates, Dictionary
from mwee_dask.maths.solve.gram_lasso import lassos_from_gram
from mwee_dask.maths.solve.half_quadratic import minimise_l1
from mwee_dask.maths.solve.l1_rounds import (
    ADAPTING,
    CANDIDATES,
    entry_threshold,
    first_lambda,
    overall_violation,
)
from mwee_dask.maths.solve.losses import SQUARED, WELSCH, Loss
from mwee_dask.maths.solve.penalty import Penalty
from mwee_dask.maths.solve.subproblems import Subproblems

_STEPS = 60
#: The most atoms that a sample can use with the Gram matrix, and the correlations that are held at once.
_GRAM_SUPPORT, _GRAM_VALUES = 768, 2**21


@dataclass(frozen=True, kw_only=True)
class L1(Penalty):
    """``lam (|z|_1 + (1 / l1_ratio - 1) |z|^2 / 2)``, with a lambda for each sample.

    By the "correlation" rule, which is SSC's, lambda is the sample's largest weighted correlation
    with an atom over alpha (under the affine constraint, where all samples share one scale, it is
    ``1 / alpha``). By the "residual" rule it is the weighted residual's norm over alpha, as in the
    scaled lasso, so that clean and noisy samples get about as many neighbours.
    """

    l1_ratio: float = 1.0
    lambda_rule: str = "correlation"

    alphas: ClassVar[tuple[float, ...]] = (2, 3, 5, 8, 12, 20, 50, 150, 800)

    def working_set(self, atoms: int, features: int) -> int:
        return min(atoms, 3 * CANDIDATES // 2)

    @property
    def _adaptive(self) -> bool:
        return self.lambda_rule == "residual" and not self.lam

    @property
    def usual_alpha(self) -> float:
        return 8 if self._adaptive else 20

    def uses_gram(self, loss: Loss, features: int) -> bool:
        return loss.kind == SQUARED and not self.affine

    def shortcut(self, block: Subproblems, dictionary: Dictionary, loss: Loss, rounds: int) -> bool:
        gram = self._gram(block, dictionary, loss)
        if gram is None:
            return False
        shape = len(block), min(dictionary.size, _GRAM_SUPPORT)
        block.index, block.values, block.lam[:] = np.full(shape, -1, np.int32), np.zeros(shape), self.lam or 0
        block.misfit[:] = np.vecdot(block.targets, block.targets)
        rule = 0.0 if self.lam else float(self.alpha), self._adaptive, 1 / self.l1_ratio - 1
        step = max(1, _GRAM_VALUES // dictionary.size)
        for start in range(0, len(block), step):
            part = block.take(slice(start, start + step))
            state = part.own, part.index, part.values, part.lam, part.violation, part.misfit
            correlations = gram.correlations(part.targets, part.own)
            lassos_from_gram(gram.matrix, correlations, state, *rule, self.tolerance, rounds)
        used = max(1, (block.index >= 0).sum(axis=1).max())
        block.index, block.values = block.index[:, :used], block.values[:, :used]
        return True

    def candidates(self, block: Subproblems, dictionary: Dictionary, loss: Loss, first: bool) -> Candidates:
        own = block.own[:, None]
        if not first:
            taken = np.hstack([own, np.where(block.values != 0, block.index, -1)])
            floor = entry_threshold(block.lam)
            return dictionary.top_candidates(
                block.weighted_residual, CANDIDATES, taken, offset=block.multiplier, floor=floor
            )
        queries = block.targets if self.affine else block.weighted_residual
        # Weights that are still to adapt make the first correlations a guess anyway.
        rough = self._adaptive and loss.kind != SQUARED
        found = dictionary.top_candidates(queries, CANDIDATES, own, nearest=self.affine, rough=rough)
        largest = 1.0 if self.affine else found.score[:, 0]
        block.lam[:] = self.lam or first_lambda(largest, self.alpha, self._adaptive)
        return found

    def violation(self, block: Subproblems, found: Candidates) -> np.ndarray:
        return overall_violation(block.violation, found.score[:, 0], block.lam)

    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        adapting = ADAPTING if turn == 0 and (loss.kind == WELSCH or self._adaptive) else 0
        # The first working set is a guess, so it is not worth solving to the end.
        steps = 1 if adapting else _STEPS
        state = (
            *(block.targets, block.observed, block.values, block.weighted_residual),
            *(block.width, block.lam, block.multiplier, block.violation),
        )
        alpha, ridge = float(self.alpha) * self._adaptive, 1 / self.l1_ratio - 1
        minimise_l1(state, atoms, slots, loss, alpha, ridge, self.affine, adapting, steps, self.tolerance / 2)
