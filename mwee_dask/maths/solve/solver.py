"""Solve the subproblems (22) of a block of samples together, on working sets."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.solve.dictionary import Dictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.penalty import Penalty
from mwee_dask.maths.solve.subproblems import Subproblems

MAX_ROUNDS = 40


@dataclass(frozen=True)
class Solution:
    """Row s of ``coefficients [b, atoms]`` expresses sample s; the other arrays have a value for each."""

    coefficients: sp.csr_array
    #: The optimality test's value, and whether it is within the penalty's tolerance.
    violation: np.ndarray
    converged: np.ndarray
    #: The frozen problem's kernel width and lambda.
    width: np.ndarray
    lam: np.ndarray
    #: The squared norm of the residual, over the observed entries.
    misfit: np.ndarray


def solve(
    targets: np.ndarray,
    dictionary: Dictionary,
    loss: Loss,
    penalty: Penalty,
    *,
    own: np.ndarray | None = None,
    observed: np.ndarray | None = None,
    max_rounds: int = MAX_ROUNDS,
) -> Solution:
    """Minimise ``loss(target - z @ atoms) + penalty(z)`` for each target, without its ``own`` atom.

    A round costs one matrix product with the dictionary, which both tests every live sample's
    optimality and finds its next candidates. Samples leave the block as they finish. Those left after
    ``max_rounds`` need not be tested again, and may count as not converged.
    """
    b = len(targets)
    block = Subproblems.start(targets, observed, np.full(b, -1) if own is None else own, loss)
    violation, width, lam, misfit = np.zeros((4, b))
    entries = [(np.empty(0, np.float32), np.empty(0, np.int64), np.empty(0, np.int32))]

    def retire(done: np.ndarray, violations: np.ndarray) -> None:
        rows = block.rows[done]
        violation[rows], width[rows] = violations[done], block.width[done]
        lam[rows], misfit[rows] = block.lam[done], block.misfit[done]
        entries.append(_largest(rows, block.index[done], block.values[done], penalty.stored))

    if b and dictionary.size and penalty.shortcut(block, dictionary, loss, max_rounds):
        retire(np.ones(b, bool), block.violation)
    elif b and dictionary.size:
        for turn in range(max_rounds):
            found = penalty.candidates(block, dictionary.open_to(block.rows), loss, first=turn == 0)
            if turn:
                violations = penalty.violation(block, found)
                retire(done := violations <= penalty.tolerance, violations)
                if done.all():
                    break
                if done.any():
                    block, found = block.take(~done), found.take(~done)
            penalty.admit(block, found)
            step = max(1, dictionary.fetch_limit // block.index.shape[1])
            for start in range(0, len(block), step):
                _minimise(block.take(slice(start, start + step)), dictionary, loss, penalty, turn)
        else:
            retire(np.ones(len(block), bool), np.full(len(block), np.inf))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    coefficients = sp.csr_array((values, (rows.astype(np.int32), columns)), shape=(b, dictionary.size))
    return Solution(coefficients, violation, violation <= penalty.tolerance, width, lam, misfit)


def _minimise(block: Subproblems, dictionary: Dictionary, loss: Loss, penalty: Penalty, turn: int) -> None:
    atoms, slots = dictionary.fetch(block.index)
    penalty.minimise(block, atoms, slots, loss, turn)
    penalty.measure_misfit(block, atoms, slots)


def _largest(
    rows: np.ndarray, index: np.ndarray, values: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, rows and columns of each sample's ``limit`` largest nonzero coefficients."""
    if values.shape[1] > limit:
        order = np.argpartition(-np.abs(values), limit, axis=1)[:, :limit]
        index, values = np.take_along_axis(index, order, 1), np.take_along_axis(values, order, 1)
    sample, place = np.nonzero((values != 0) & (index >= 0))
    return values[sample, place].astype(np.float32), rows[sample], index[sample, place]
