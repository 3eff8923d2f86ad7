"""Products with one sample's working set ``atoms[slots]``, read in place.

BLAS would need the rows gathered and packed first, which costs more than these small products.
"""

import numpy as np

from mwee_dask.maths.compiled import compiled

_SPAN = 2048


@compiled
def subtract_fit(
    target: np.ndarray, atoms: np.ndarray, slots: np.ndarray, z: np.ndarray, out: np.ndarray
) -> None:
    """``out = target - z @ atoms[slots]``."""
    for i in range(out.size):
        out[i] = target[i]
    held = -1
    for j in range(len(slots) + 1):
        if j < len(slots) and z[j] == 0:
            continue
        if held < 0:
            held = j if j < len(slots) else -1
            continue
        # Two atoms at a time halve the writes. An odd one out is paired with itself at zero weight.
        a, p = atoms[slots[held]], np.float32(z[held])
        b, q = (atoms[slots[j]], np.float32(z[j])) if j < len(slots) else (a, np.float32(0))
        for i in range(out.size):
            out[i] -= p * a[i] + q * b[i]
        held = -1


@compiled
def squared_residuals(
    targets: np.ndarray,
    observed: np.ndarray,
    atoms: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """``|target - z @ atoms[slots]|^2`` over the observed entries, for each sample of a block."""
    residual = np.empty(targets.shape[1], np.float32)
    for s in range(len(targets)):
        subtract_fit(targets[s], atoms, slots[s], values[s], residual)
        for i in range(observed.shape[1]):
            residual[i] = residual[i] if observed[s, i] else np.float32(0)
        total = np.float32(0)
        for i in range(residual.size):
            total += residual[i] * residual[i]
        out[s] = total


@compiled
def _four(atoms: np.ndarray, slots: np.ndarray, j: int, start: int, stop: int) -> tuple:
    """A span of four atoms from the j-th on; the last atom stands in for those past the end."""
    last = len(slots) - 1
    return (
        atoms[slots[j], start:stop],
        atoms[slots[min(j + 1, last)], start:stop],
        atoms[slots[min(j + 2, last)], start:stop],
        atoms[slots[min(j + 3, last)], start:stop],
    )


@compiled
def correlate(atoms: np.ndarray, slots: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """``out = atoms[slots] @ vector``."""
    for j in range(0, len(slots), 4):
        a0, a1, a2, a3 = _four(atoms, slots, j, 0, vector.size)
        s0 = s1 = s2 = s3 = np.float32(0)
        for i in range(vector.size):
            v = vector[i]
            s0, s1, s2, s3 = s0 + a0[i] * v, s1 + a1[i] * v, s2 + a2[i] * v, s3 + a3[i] * v
        sums = (s0, s1, s2, s3)
        for p in range(min(4, len(slots) - j)):
            out[j + p] = sums[p]


@compiled
def weighted_gram(atoms: np.ndarray, slots: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """``out[:w, :w] = A diag(weights) A^T`` for ``A = atoms[slots]``, in 4 x 4 blocks held in registers."""
    w = len(slots)
    out[:w, :w] = 0
    for start in range(0, weights.size, _SPAN):
        u = weights[start : start + _SPAN]
        for j in range(0, w, 4):
            a0, a1, a2, a3 = _four(atoms, slots, j, start, start + _SPAN)
            for k in range(0, j + 1, 4):
                b0, b1, b2, b3 = _four(atoms, slots, k, start, start + _SPAN)
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = np.float32(0)
                v0 = v1 = v2 = v3 = x0 = x1 = x2 = x3 = np.float32(0)
                for i in range(u.size):
                    c0, c1, c2, c3 = b0[i], b1[i], b2[i], b3[i]
                    p = a0[i] * u[i]
                    s0, s1, s2, s3 = s0 + p * c0, s1 + p * c1, s2 + p * c2, s3 + p * c3
                    p = a1[i] * u[i]
                    t0, t1, t2, t3 = t0 + p * c0, t1 + p * c1, t2 + p * c2, t3 + p * c3
                    p = a2[i] * u[i]
                    v0, v1, v2, v3 = v0 + p * c0, v1 + p * c1, v2 + p * c2, v3 + p * c3
                    p = a3[i] * u[i]
                    x0, x1, x2, x3 = x0 + p * c0, x1 + p * c1, x2 + p * c2, x3 + p * c3
                sums = (s0, s1, s2, s3, t0, t1, t2, t3, v0, v1, v2, v3, x0, x1, x2, x3)
                for row in range(min(4, w - j)):
                    for column in range(min(4, w - k)):
                        out[j + row, k + column] += sums[4 * row + column]
    for j in range(w):
        for k in range(j):
            out[k, j] = out[j, k]
