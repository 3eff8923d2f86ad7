"""Whether exemplars can stand for the samples, or an index is needed."""

from functools import partial

import numpy as np

from mwee_dask.maths.cut.communities import louvain
from mwee_dask.maths.cut.pool import express
from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve

#: Shares of the links within the large groups. Below the first there are none, and above the second
#: they are sound.
_NONE, _SOUND = 0.35, 0.75
#: Small groups are found at this resolution. They are the classes if they keep this share of those links.
_FINE, _KEPT = 8, 0.7
#: The worst explained samples that are examined.
STRAYS = 1024
#: Strays are a class if so many have at most this share of their misfit left once they may use each other.
_CLASS, _LEFT = 10, 0.38


def too_few(exemplars: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether these sketches are of so many classes that they lack others of their own to be expressed in."""
    graph = express(exemplars)["sharp"]
    large, small = (1 - graph.crossing(louvain(graph, resolution, rng))[0] for resolution in (1, _FINE))
    return large < _NONE or (large < _SOUND and small > _KEPT * large)


def miss_a_class(exemplars: np.ndarray, strays: np.ndarray) -> bool:
    """Whether some of the samples that the exemplars explain worst explain each other far better."""
    if len(strays) < _CLASS:
        return False
    penalty = L1(alpha=5, lambda_rule="residual")
    fit = partial(solve, strays, loss=Loss.named("squared"), penalty=penalty, max_rounds=3)
    alone = fit(HeldDictionary(exemplars))
    together = fit(HeldDictionary(np.vstack([strays, exemplars])), own=np.arange(len(strays)))
    sizes = abs(together.coefficients)
    several = 2 * sizes.max(axis=1).toarray() < sizes.sum(axis=1)  # A pair of near copies is no class.
    return int(np.sum(several & (together.misfit < _LEFT * alone.misfit))) >= _CLASS
