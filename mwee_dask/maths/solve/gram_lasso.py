"""Plain lassos from the atoms' Gram matrix and the targets' correlations with the atoms.

With the squared loss all samples have the same weights, so a residual's correlations are a few rows of
that matrix, and no round needs a product with the dictionary. The rounds follow `l1_rounds`, as the
general solver's do, so that a worker without room for the matrix gets all but the same result.
"""

import numpy as np

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.solve.active_set import DAMPING, solve_lasso
from mwee_dask.maths.solve.gram import gather
from mwee_dask.maths.solve.l1_rounds import (
    ADAPTING,
    CANDIDATES,
    adapted_lambda,
    damped_diagonal,
    entry_threshold,
    first_lambda,
    overall_violation,
    worst_breach,
)
from mwee_dask.maths.solve.products import subtract_fit
from mwee_dask.maths.top_k import merge_top_k


@compiled
def lassos_from_gram(
    gram: np.ndarray,
    correlations: np.ndarray,
    state: tuple,
    alpha: float,
    adaptive: bool,
    ridge: float,
    tolerance: float,
    rounds: int,
) -> None:
    """Fill the block's arrays in ``state``. Its misfits come in as the targets' squared norms.

    If ``alpha`` is not 0, lambda follows the residual rule if ``adaptive``, or else the correlation rule.
    """
    own, index, values, lams, violations, misfits = state
    capacity = index.shape[1]
    # Rows of a round length would all fall into the same few lines of the cache.
    hessian, work = np.empty((capacity, capacity + 8)), np.empty((capacity + 4, capacity + 8))
    gradient, linear, taken = np.empty(capacity), np.empty(capacity), np.empty((1, capacity + 1), np.int32)
    remaining, offset = np.empty((1, len(gram)), np.float32), np.zeros(1, np.float32)
    for s in range(len(own)):
        target, chosen, z, energy, w = correlations[s], index[s], values[s], misfits[s], 0
        for turn in range(rounds + 1):
            subtract_fit(target, gram, chosen[:w], z, remaining[0])
            misfits[s], taken[0, w] = energy, own[s]
            for j in range(w):
                misfits[s] -= z[j] * (np.float64(target[chosen[j]]) + remaining[0, chosen[j]])
                gradient[j], taken[0, j] = remaining[0, chosen[j]] - lams[s] * ridge * z[j], chosen[j]
            # A weak penalty's large working set grows in fewer, larger steps.
            found = np.full((1, max(CANDIDATES, w // 2)), -1, np.int32)
            scores = np.full(found.shape, entry_threshold(lams[s]) if turn else -np.inf, np.float32)
            merge_top_k(remaining, 0, taken[:, : w + 1].copy(), offset, False, found, scores)
            if turn:
                within = worst_breach(gradient[:w], z[:w], lams[s], False)[0]
                violations[s] = overall_violation(within, scores[0, 0], lams[s])
                if violations[s] <= tolerance or turn == rounds or w == capacity:
                    break
            elif alpha > 0:
                lams[s] = first_lambda(scores[0, 0], alpha, adaptive)

            for atom in found[0]:
                if atom >= 0 and w < capacity:
                    chosen[w], z[w], w = atom, 0, w + 1
            gather(gram, chosen[:w], hessian)
            ceiling, adapting = lams[s], ADAPTING if adaptive and turn == 0 else 0
            for step in range(adapting + 1):
                if adapting:
                    power, before = _squared_residual(energy, target, gram, chosen[:w], z, hessian), lams[s]
                    lams[s] = adapted_lambda(power, alpha, ceiling)
                    if step == adapting and abs(before - lams[s]) <= tolerance / 2 * lams[s]:
                        break
                for j in range(w):
                    square = np.float64(gram[chosen[j], chosen[j]])
                    linear[j] = target[chosen[j]] + DAMPING * square * z[j]
                    hessian[j, j] = damped_diagonal(square, lams[s], ridge)
                solve_lasso(hessian, linear[:w], lams[s], False, tolerance / 8 * lams[s], z[:w], work)
            held, w = w, 0
            for j in range(held):
                atom, kept, chosen[j], z[j] = chosen[j], z[j], -1, 0
                if kept != 0:
                    chosen[w], z[w], w = atom, kept, w + 1


@compiled
def _squared_residual(
    energy: float,
    target: np.ndarray,
    gram: np.ndarray,
    chosen: np.ndarray,
    z: np.ndarray,
    hessian: np.ndarray,
) -> float:
    """``hessian`` holds the chosen atoms' products, except on its diagonal."""
    for j in range(len(chosen)):
        if z[j] != 0:
            others = 0.0
            for k in range(j):
                others += hessian[j, k] * z[k]
            energy += z[j] * (2 * others + z[j] * gram[chosen[j], chosen[j]] - 2 * target[chosen[j]])
    return max(energy, 0.0)
