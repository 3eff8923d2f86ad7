"""Algorithm 1 for the l1 penalty, on each sample's working set."""

import numpy as np

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.solve.active_set import solve_lasso
from mwee_dask.maths.solve.l1_rounds import adapted_lambda, damped_diagonal, worst_breach
from mwee_dask.maths.solve.losses import SQUARED, WELSCH, Loss, kernel_width, reweight
from mwee_dask.maths.solve.products import correlate, subtract_fit, weighted_gram


@compiled
def minimise_l1(
    state: tuple,
    atoms: np.ndarray,
    slots: np.ndarray,
    loss: Loss,
    alpha: float,
    ridge: float,
    affine: bool,
    adapting: int,
    steps: int,
    tolerance: float,
) -> None:
    """Minimise ``loss + lam (|z|_1 + ridge |z|^2 / 2)`` for each sample of a block, in place.

    The first ``adapting`` steps are the paper's: new weights, then a weighted lasso. They also set
    the width from the residual and, if ``alpha`` is not 0, lambda to the weighted residual's norm
    over alpha, but no higher than it came in. Both are then frozen for at most ``steps`` more. Those
    keep the Gram matrix and correct it by BFGS updates, which is cheaper and converges faster; a step
    that fails to lower the objective is undone and redone as the paper's.
    """
    targets, observed, values, weighted_residuals, widths, lams, multipliers, violations = state
    features, capacity = targets.shape[1], slots.shape[1]
    residual, weights = np.empty(features, np.float32), np.empty(features, np.float32)
    hessian, work = np.empty((capacity, capacity)), np.empty((capacity + 4, capacity))
    vectors = np.empty((4, capacity))
    shifted = np.zeros((capacity + 1 if affine else 0, features), np.float32)
    in_order = np.arange(capacity).astype(np.int32)

    for s in range(len(targets)):
        w = np.count_nonzero(slots[s] >= 0)
        rows, chosen, target, z, weighted = (
            atoms,
            slots[s, :w],
            targets[s],
            values[s, :w],
            weighted_residuals[s],
        )
        gradient, previous, change, linear = vectors[0, :w], vectors[1, :w], vectors[2, :w], vectors[3, :w]
        if w == 0:
            continue
        if affine:
            # Moving the origin to the target changes nothing but the conditioning.
            for j in range(w):
                for i in range(features):
                    shifted[j, i] = atoms[chosen[j], i] - target[i]
            rows, chosen, target = shifted, in_order[:w], shifted[capacity]
            if z.sum() == 0:
                z[0] = 1

        best, fresh, rebuild, ceiling, step = np.inf, True, True, lams[s], -1
        while True:
            step += 1
            subtract_fit(target, rows, chosen, z, residual)
            adapt = adapting > 0 and step <= adapting
            if adapt and loss.kind == WELSCH:
                for i in range(observed.shape[1]):
                    residual[i] = residual[i] if observed[s, i] else np.float32(0)
                widths[s] = kernel_width(loss, residual, observed[s])
            objective = reweight(loss, residual, observed[s], widths[s], weights)
            power = np.float32(0)
            for i in range(features):
                weighted[i] = weights[i] * residual[i]
                power += weighted[i] * weighted[i]
            if adapt and alpha > 0:
                lams[s] = adapted_lambda(float(power), alpha, ceiling)
            lam = lams[s]
            for j in range(w):
                objective += lam * (abs(z[j]) + 0.5 * ridge * z[j] * z[j])
            if not (adapt or fresh) and objective > best * (1 + 1e-6):
                for j in range(w):
                    z[j] = previous[j]
                fresh = rebuild = True
                step -= 1
                continue
            best = objective

            for j in range(w):
                change[j] = gradient[j]
            correlate(rows, chosen, weighted, gradient)
            for j in range(w):
                gradient[j] -= lam * ridge * z[j]
            violations[s], multipliers[s] = worst_breach(gradient, z, lam, affine)
            if step == adapting + steps or (step >= adapting and violations[s] <= tolerance):
                break

            fresh = rebuild or (loss.kind != SQUARED and (adapt or step % 10 == 9))
            if fresh:
                weighted_gram(rows, chosen, weights, hessian)
                for j in range(w):
                    hessian[j, j] = damped_diagonal(hessian[j, j], lam, ridge)
            elif loss.kind != SQUARED:
                for j in range(w):
                    previous[j], change[j] = z[j] - previous[j], change[j] - gradient[j]
                _update_bfgs(hessian, previous, change, linear)
            rebuild = False
            _multiply(hessian, z, linear)
            for j in range(w):
                linear[j] += gradient[j]
                previous[j] = z[j]
            solve_lasso(hessian, linear, lam, affine, 0.25 * tolerance * lam, z, work)
        if affine:
            for i in range(features):
                multipliers[s] += weighted[i] * targets[s, i]


@compiled
def _multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """A symmetric matrix times a mostly zero vector."""
    out[:] = 0
    for j in range(vector.size):
        if vector[j] != 0:
            for k in range(vector.size):
                out[k] += vector[j] * matrix[j, k]


@compiled
def _update_bfgs(hessian: np.ndarray, move: np.ndarray, change: np.ndarray, image: np.ndarray) -> None:
    """Make ``hessian @ move`` equal ``change``, with Powell's damping where the loss is not convex."""
    _multiply(hessian, move, image)
    assumed = seen = 0.0
    for j in range(move.size):
        assumed += move[j] * image[j]
        seen += move[j] * change[j]
    if assumed <= 1e-30:
        return
    if seen < 0.3 * assumed:
        share = 0.7 * assumed / (assumed - seen)
        for j in range(move.size):
            change[j] = share * change[j] + (1 - share) * image[j]
        seen = 0.3 * assumed
    for j in range(move.size):
        gain, lose = change[j] / seen, image[j] / assumed
        for k in range(move.size):
            hessian[j, k] += gain * change[k] - lose * image[k]
