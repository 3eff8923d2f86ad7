"""The rules of the l1 penalty's working-set rounds.

Two loops follow them: the solver's, a block at a time, and `gram_lasso`, a sample at a time while its
rows of the Gram matrix are in the cache. A ``register_jitable`` rule takes a block's arrays in the
first, and one sample's numbers in the second.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.solve.active_set import DAMPING

#: The atoms that may join a working set in one round.
CANDIDATES = 32
#: An atom this close to breaking its condition joins too, which often saves a round.
_NEARLY = 0.9
#: The reweightings in which the width and lambda adapt, all in the first round.
ADAPTING = 4
#: An adapted lambda is at most the largest correlation over this, so that every sample has a neighbour.
_CEILING = 1.25
#: On noiseless unit rows, float32 cannot test optimality for a smaller lambda.
_MIN_LAMBDA = 1e-4


@register_jitable
def first_lambda(largest_correlation: Any, alpha: float, adaptive: bool) -> Any:
    """The correlation rule's lambda or, if ``adaptive``, the ceiling of the residual rule's."""
    return np.maximum(largest_correlation, 1e-20) / (_CEILING if adaptive else alpha)


@register_jitable
def entry_threshold(lam: Any) -> Any:
    """After the first round, the correlation that an atom needs to be a candidate."""
    return _NEARLY * lam


@register_jitable
def overall_violation(within: Any, best_candidate: Any, lam: Any) -> Any:
    """The optimality test over the whole dictionary, from that within the working set."""
    return np.maximum(within, best_candidate / lam - 1)


@compiled
def damped_diagonal(square: float, lam: float, ridge: float) -> float:
    """The Hessian's diagonal for an atom of this weighted squared norm."""
    return square + DAMPING * square + lam * (ridge + 1e-9)


@compiled
def adapted_lambda(power: float, alpha: float, ceiling: float) -> float:
    """The residual rule, for a weighted residual of this squared norm."""
    return max(min(np.sqrt(power) / alpha, ceiling), _MIN_LAMBDA)


@compiled
def worst_breach(gradient: np.ndarray, z: np.ndarray, lam: float, affine: bool) -> tuple[float, float]:
    """The worst breach of the optimality conditions, over lambda, and the multiplier that minimises it."""
    low, high = np.inf, -np.inf
    for j in range(z.size):
        low = min(low, gradient[j] + (-lam if z[j] > 0 else lam))
        high = max(high, gradient[j] + (lam if z[j] < 0 else -lam))
    multiplier = (low + high) / 2 if affine else 0.0
    return max(high - multiplier, multiplier - low, 0.0) / lam, multiplier
