"""An exact solver for the small weighted lasso in step 4 of Algorithm 1."""

import numpy as np

from mwee_dask.maths.compiled import compiled

#: Callers add this to a Gram matrix's diagonal, relative to it, so that float32 rounding leaves it
#: positive definite. It damps their steps and does not move the solution.
DAMPING = 2e-6


@compiled
def solve_lasso(
    hessian: np.ndarray,
    linear: np.ndarray,
    lam: float,
    affine: bool,
    slack: float,
    z: np.ndarray,
    work: np.ndarray,
) -> None:
    """Minimise ``z H z / 2 - linear . z + lam |z|_1`` in place, from z, for a positive definite H.

    With ``affine``, z sums to 1 on entry and throughout. An atom enters only if it breaks its
    optimality condition by more than ``slack``. ``work`` is at least ``[w + 4, w]``.
    """
    w = z.size
    goal, ones, signs, gradient = work[w], work[w + 1], work[w + 2], work[w + 3]
    active = np.empty(w, np.int64)
    size = factored = 0
    for j in range(w):
        if z[j] != 0:
            active[size], signs[size] = j, np.sign(z[j])
            size += 1
    for _ in range(10 * w + 10):
        _extend_cholesky(hessian, active, factored, size, work)
        factored, multiplier = size, 0.0
        for a in range(size):
            goal[a], ones[a] = linear[active[a]] - lam * signs[a], 1.0
        _substitute(work, size, goal)
        if affine:
            _substitute(work, size, ones)
            multiplier = (goal[:size].sum() - 1) / ones[:size].sum()
            for a in range(size):
                goal[a] -= multiplier * ones[a]

        # Walk towards the minimum for these signs, and stop where a coefficient reaches zero.
        step, blocked = 1.0, -1
        for a in range(size):
            if goal[a] * signs[a] < 0:
                reach = z[active[a]] / (z[active[a]] - goal[a])
                if reach < step:
                    step, blocked = reach, a
        for a in range(size):
            z[active[a]] += step * (goal[a] - z[active[a]])
        if blocked >= 0:
            z[active[blocked]] = 0
            _drop_from_cholesky(work, size, blocked, goal)
            size = factored = size - 1
            for a in range(blocked, size):
                active[a], signs[a] = active[a + 1], signs[a + 1]
            continue

        for j in range(w):
            gradient[j] = linear[j] - multiplier
        for a in range(size):
            value, k = z[active[a]], active[a]
            for j in range(w):
                gradient[j] -= value * hessian[k, j]
        for a in range(size):
            gradient[active[a]] = 0
        entering, worst = -1, lam + slack
        for j in range(w):
            if abs(gradient[j]) > worst:
                entering, worst = j, abs(gradient[j])
        if entering < 0:
            return
        active[size], signs[size] = entering, np.sign(gradient[entering])
        size += 1


@compiled
def _extend_cholesky(
    hessian: np.ndarray, active: np.ndarray, start: int, stop: int, factor: np.ndarray
) -> None:
    """Fill rows ``start`` to ``stop`` of the active atoms' Cholesky factor. Its diagonal is kept inverted."""
    for a in range(start, stop):
        for b in range(a + 1):
            rest = hessian[active[a], active[b]]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = rest * factor[b, b]
            else:
                factor[a, a] = 1 / np.sqrt(max(rest, 1e-9 * hessian[active[a], active[a]], 1e-300))


@compiled
def _drop_from_cholesky(factor: np.ndarray, size: int, gone: int, column: np.ndarray) -> None:
    """Take out one row and column. The rows after it move up, and absorb its column by a rank-one update."""
    for a in range(gone, size - 1):
        column[a] = factor[a + 1, gone]
        for b in range(a + 1):
            factor[a, b] = factor[a + 1, b + (b >= gone)]
    for b in range(gone, size - 1):
        sine = column[b] * factor[b, b]
        cosine = 1 / np.sqrt(1 + sine * sine)
        factor[b, b], sine = factor[b, b] * cosine, sine * cosine
        for a in range(b + 1, size - 1):
            old = factor[a, b]
            factor[a, b], column[a] = cosine * old + sine * column[a], cosine * column[a] - sine * old


@compiled
def _substitute(factor: np.ndarray, size: int, x: np.ndarray) -> None:
    """Solve ``L L^T x = x`` in place."""
    for a in range(size):
        rest = x[a]
        for b in range(a):
            rest -= factor[a, b] * x[b]
        x[a] = rest * factor[a, a]
    for a in range(size - 1, -1, -1):
        value = x[a] * factor[a, a]
        x[a] = value
        for b in range(a):
            x[b] -= factor[a, b] * value
