"""The l1 penalty of MWEE-S and SSC, and its elastic net form."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mwee_dask.maths.dictionary import Candidates, Dictionary
from mwee_dask.maths.half_quadratic import minimise_l1
from mwee_dask.maths.losses import WELSCH, Loss
from mwee_dask.maths.penalties.base import Penalty
from mwee_dask.maths.subproblems import Subproblems

CANDIDATES = 32
#: Reweightings in which the width and lambda adapt, in each of the first rounds.
ADAPTING = (3,)
#: The first round's working set is a guess, so it is not worth solving to the end.
FIRST_STEPS, STEPS = 1, 60
ADAPT_LAM = True
FLOOR = 0.9


@dataclass(frozen=True, kw_only=True)
class L1(Penalty):
    """``lam (|z|_1 + (1 / l1_ratio - 1) |z|^2 / 2)``.

    Each sample's lambda is its largest weighted correlation with an atom, over alpha. Under the
    affine constraint, where samples share one scale, it is ``1 / alpha``.
    """

    l1_ratio: float = 1.0

    alphas: ClassVar[tuple[float, ...]] = (5, 10, 20, 50, 100, 300, 800)

    def working_set(self, atoms: int) -> int:
        return min(atoms, 2 * CANDIDATES)

    def candidates(self, block: Subproblems, dictionary: Dictionary, first: bool) -> Candidates:
        own = block.own[:, None]
        if not first:
            taken = np.hstack([own, np.where(block.values != 0, block.index, -1)])
            return dictionary.top_candidates(
                block.pull, CANDIDATES, taken, offset=block.multiplier, floor=FLOOR * block.lam
            )
        if self.affine:
            block.lam[:] = self.lam or 1 / self.alpha
            return dictionary.top_candidates(block.targets, CANDIDATES, own, nearest=True)
        found = dictionary.top_candidates(block.pull, CANDIDATES, own)
        block.lam[:] = self.lam or np.maximum(found.score[:, 0], 1e-30) / self.alpha
        return found

    def violation(self, block: Subproblems, found: Candidates) -> np.ndarray:
        return np.maximum(block.violation, found.score[:, 0] / block.lam - 1)

    def minimise(self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int) -> None:
        adapting = ADAPTING[turn] if loss.kind == WELSCH and turn < len(ADAPTING) else 0
        alpha = 0.0 if self.lam or self.affine or not ADAPT_LAM else float(self.alpha)
        state = (
            *(block.targets, block.observed, block.values, block.pull),
            *(block.width, block.lam, block.multiplier, block.violation),
        )
        ridge, steps = 1 / self.l1_ratio - 1, STEPS if turn else FIRST_STEPS
        minimise_l1(state, atoms, slots, loss, alpha, ridge, self.affine, adapting, steps, 0.5 * self.tolerance)
