"""Whether exemplars can stand for the samples, or an index is needed."""

import numpy as np

from mwee_dask.maths.cut.communities import louvain
from mwee_dask.maths.cut.pool import express
from mwee_dask.maths.top_k import top_k_dense

#: Exemplars are too few if more than this share of their links leave their groups.
_LEAVING = 0.55
#: The worst explained samples that are examined.
STRAYS = 2048
#: A stray has company if its fifth nearest other stray is this much nearer than its fifth nearest exemplar.
_RANK, _NEARER = 5, 0.45
#: So many with company are a class.
_CLASS = 10


def too_few(exemplars: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether these sketches have so few of their own class that they need others to be expressed."""
    graph = express(exemplars)["sharp"]
    return graph.crossing(louvain(graph, 1, rng))[0] > _LEAVING


def miss_a_class(exemplars: np.ndarray, strays: np.ndarray) -> bool:
    """Whether some of the samples that the exemplars explain worst are far more like each other."""
    if min(len(exemplars), len(strays)) <= _CLASS:
        return False
    among = top_k_dense(strays @ strays.T, _RANK, np.arange(len(strays))[:, None])[1]
    beside = top_k_dense(strays @ exemplars.T, _RANK)[1]
    distinct = among[:, 0] < 1 - 1e-4  # Copies of one sample are no class.
    return int(np.sum(distinct & (1 - among[:, -1] < _NEARER * (1 - beside[:, -1])))) >= _CLASS
