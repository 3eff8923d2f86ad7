"""Losses in half-quadratic form: a residual gives weights u in [0, 1], and ``sum u r^2 / 2`` majorises.

The compiled functions work on one sample. Its ``observed`` is an array of booleans, or an empty
one if nothing is missing; a missing entry has zero weight.
"""

from typing import NamedTuple

import numpy as np

from mwee_dask.maths.compiled import compiled

SQUARED, WELSCH, ABSOLUTE = range(3)
MEDIAN, MEAN, FIXED = range(3)
_KINDS = {"squared": SQUARED, "welsch": WELSCH, "l1": ABSOLUTE}
_RULES = {"median": MEDIAN, "mean": MEAN, "fixed": FIXED}

#: The median is 0 when most of a sample is background, so the variance has a floor: this share of the
#: mean square.
VARIANCE_FLOOR = 0.05
#: The l1 loss is rounded off (Huber's form) within this share of the sample's root mean square.
L1_CORNER = 0.05


class Loss(NamedTuple):
    """``r^2 / 2``, the Welsch loss ``w^2 (1 - exp(-r^2 / 2 w^2))`` of (32), or ``w |r|``.

    The Welsch width w is ``sqrt(2) sigma``. The paper's sigma is ``multiple`` times the residual's
    scale, which ``rule`` takes from the median, from the mean square, or as 1.
    """

    kind: int = WELSCH
    rule: int = MEDIAN
    multiple: float = 1.0

    @classmethod
    def named(cls, name: str, rule: str = "median", multiple: float = 1.0) -> "Loss":
        return cls(_KINDS[name], _RULES[rule], float(multiple))


@compiled
def kernel_width(loss: Loss, residual: np.ndarray, observed: np.ndarray) -> float:
    """The width w that the loss's rule gives for this residual, whose missing entries are 0."""
    count = np.count_nonzero(observed) if observed.size else residual.size
    power = np.float32(0)
    for i in range(residual.size):
        power += residual[i] * residual[i]
    scale = max(np.sqrt(power / max(count, 1)), 1e-12)
    if loss.kind == ABSOLUTE:
        return L1_CORNER * scale
    if loss.rule == FIXED:
        scale = 1.0
    elif loss.rule == MEDIAN:
        # Bisection by counting is far quicker than selection, and the floor bounds its range.
        low, high = np.sqrt(VARIANCE_FLOOR) * scale / 1.4826, 1.42 * scale
        for _ in range(10):
            middle = np.float32(np.sqrt(low * high))
            above = 0
            for i in range(residual.size):
                above += 1 if abs(residual[i]) > middle else 0
            low, high = (float(middle), high) if 2 * above > count else (low, float(middle))
        scale = 1.4826 * np.sqrt(low * high)
    return np.sqrt(2.0) * loss.multiple * scale


@compiled
def _decay(t: np.float32) -> np.float32:
    """``exp(-t)`` within 2e-6, as a polynomial that vectorises: ``exp(-t / 16)^16``."""
    x = np.float32(-0.0625) * (t if t < np.float32(20) else np.float32(20))
    p = np.float32(1 / 120) + x * (np.float32(1 / 720) + x * np.float32(1 / 5040))
    p = np.float32(1 / 2) + x * (np.float32(1 / 6) + x * (np.float32(1 / 24) + x * p))
    p = np.float32(1) + x * (np.float32(1) + x * p)
    p *= p
    p *= p
    p *= p
    return p * p


@compiled
def reweight(
    loss: Loss, residual: np.ndarray, observed: np.ndarray, width: float, weights: np.ndarray
) -> float:
    """Step 3 of Algorithm 1: fill ``weights``, zero the residual's missing entries, and return the loss."""
    for i in range(observed.size):
        residual[i] = residual[i] if observed[i] else np.float32(0)
    total = np.float32(0)
    if loss.kind == WELSCH:
        rate = np.float32(0.5 / width**2)
        for i in range(residual.size):
            weights[i] = _decay(residual[i] * residual[i] * rate)
            total += np.float32(1) - weights[i]
        total *= np.float32(width**2)
    else:
        corner = np.float32(width if loss.kind == ABSOLUTE else 1e30)
        for i in range(residual.size):
            size = abs(residual[i])
            inner = size if size < corner else corner
            weights[i] = np.float32(1) if size <= corner else corner / size
            total += inner * (size - np.float32(0.5) * inner)
    for i in range(observed.size):
        weights[i] = weights[i] if observed[i] else np.float32(0)
    return float(total)


@compiled
def reweight_block(
    loss: Loss, residuals: np.ndarray, observed: np.ndarray, widths: np.ndarray, adapt: bool
) -> np.ndarray:
    """Weights for float32 ``residuals [b, N]``. With ``adapt``, ``widths`` is first set from them."""
    weights = np.empty_like(residuals)
    for s in range(len(residuals)):
        if adapt:
            for i in range(observed.shape[1]):
                residuals[s, i] = residuals[s, i] if observed[s, i] else np.float32(0)
            widths[s] = kernel_width(loss, residuals[s], observed[s])
        reweight(loss, residuals[s], observed[s], widths[s], weights[s])
    return weights
