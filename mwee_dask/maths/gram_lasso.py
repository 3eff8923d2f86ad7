"""Plain lassos of atoms on the other atoms, from their Gram matrix alone.

With the squared loss all samples have the same weights, so a residual's correlations are a few rows of
that matrix, and no round needs a product with the dictionary.
"""

import numpy as np

from mwee_dask.maths.active_set import DAMPING, solve_lasso
from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.dictionary import keep_best


@compiled
def lassos_from_gram(
    gram: np.ndarray, own: np.ndarray, state: tuple, alpha: float, ridge: float, tolerance: float
) -> None:
    """Express each atom ``own[s]`` by the others, filling the block's arrays in ``state``.

    If ``alpha`` is not 0, lambda is the largest correlation over alpha.
    """
    index, values, lams, violations, misfits = state
    size, capacity = len(gram), index.shape[1]
    hessian, work = np.empty((capacity, capacity)), np.empty((capacity + 4, capacity))
    linear, taken = np.empty(capacity), np.empty((1, capacity + 1), np.int32)
    correlations, offset = np.empty((1, size), np.float32), np.zeros(1, np.float32)
    for s in range(len(own)):
        chosen, z, left, w = index[s], values[s], correlations[0], 0
        for turn in range(200):
            target = gram[own[s]]
            for i in range(size):
                left[i] = target[i]
            for j in range(w):
                row, value = gram[chosen[j]], np.float32(z[j])
                for i in range(size):
                    left[i] -= value * row[i]
            misfits[s], taken[0, w] = left[own[s]], own[s]
            for j in range(w):
                misfits[s] -= z[j] * left[chosen[j]]
                taken[0, j] = chosen[j]
            count = 16 + w // 2
            found, scores = np.full((1, count), -1, np.int32), np.full((1, count), 0.95 * lams[s], np.float32)
            keep_best(correlations, 0, taken[:, : w + 1].copy(), offset, False, found, scores)
            if turn == 0 and alpha > 0:
                lams[s] = max(scores[0, 0], 1e-20) / alpha
            violations[s] = max(scores[0, 0] / lams[s] - 1, 0)
            if violations[s] <= tolerance or w == capacity:
                break

            for atom in found[0]:
                if atom >= 0 and w < capacity:
                    chosen[w], z[w], w = atom, 0, w + 1
            for j in range(w):
                row = gram[chosen[j]]
                for k in range(j + 1):
                    hessian[j, k] = hessian[k, j] = row[chosen[k]]
                linear[j] = target[chosen[j]] + DAMPING * hessian[j, j] * z[j]
                hessian[j, j] += DAMPING * hessian[j, j] + lams[s] * (ridge + 1e-9)
            solve_lasso(hessian, linear[:w], lams[s], False, 0.1 * tolerance * lams[s], z[:w], work)
            held, w = w, 0
            for j in range(held):
                atom, kept, chosen[j], z[j] = chosen[j], z[j], -1, 0
                if kept != 0:
                    chosen[w], z[w], w = atom, kept, w + 1
