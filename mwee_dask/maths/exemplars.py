"""Choose the exemplars that stand in for the full dictionary."""

import numpy as np

from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve

#: The width of the pool's sketches.
POOL_FEATURES = 256
_SOUGHT_SHARE, _ROUNDS = 1 / 8, 4


def choose_exemplars(sketches: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` rows of a pool, in order.

    Most are drawn evenly, which gives each cluster its share. The rest are the rows that those so far
    explain worst, a few at a time, which covers clusters too small to get enough by chance.
    """
    order, step = rng.permutation(len(sketches)), int(count * _SOUGHT_SHARE / _ROUNDS)
    if len(order) <= count:
        return np.sort(order)
    chosen, others = order[: count - _ROUNDS * step], order[count - _ROUNDS * step :]
    for _ in range(_ROUNDS if step else 0):
        dictionary = HeldDictionary(sketches[chosen])
        misfit = solve(sketches[others], dictionary, Loss.named("squared"), L1(alpha=5), max_rounds=1).misfit
        others = others[np.argsort(-misfit, kind="stable")]
        chosen, others = np.append(chosen, others[:step]), others[step : 2 * _ROUNDS * step]
    return np.sort(chosen)
