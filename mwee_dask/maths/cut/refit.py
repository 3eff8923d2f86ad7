"""Move samples to the subspaces that explain them.

Subspaces that intersect mix their links, yet fit their own samples far better than the others'.
"""

from typing import NamedTuple

import numpy as np

from mwee_dask.maths.cut.crowded import CLEAR_GAIN, better_subspaces
from mwee_dask.maths.cut.ensemble import Choice
from mwee_dask.maths.cut.pool import Pool
from mwee_dask.maths.cut.subspaces import SubspaceResidual, Subspaces, refit

#: A refit must lower the log residual by this many times the mixing that it adds. A graph always prefers
#: its own labels, so it counts for little, unless its links came from a robust loss: the subspaces are
#: fitted by least squares.
_MIXING, _ROBUST_MIXING = 0.16, 1.6
_ROUNDS, _LEAST_GAIN = 8, 0.002
#: No sample needs to move at this separation.
_BEYOND_DOUBT = 2


class Fit(NamedTuple):
    labels: np.ndarray
    subspaces: Subspaces
    #: Whether the gain is one that only true subspaces give.
    clear: bool


def refitted(choice: Choice, pool: Pool, robust: bool, rng: np.random.Generator) -> Fit | None:
    """None if the labels are better as they are, or if a view separates the classes best."""
    rows, labels, clusters = pool.sketches, choice.labels, int(choice.labels.max()) + 1
    if choice.separation < 1 and (subspaces := better_subspaces(rows, labels, clusters, rng)):
        return Fit(subspaces.nearest(rows), subspaces, True)
    if choice.leader not in pool.links or choice.separation > _BEYOND_DOUBT:
        return None
    residual, soft, found = SubspaceResidual(rows, clusters), next(iter(pool.links.values())), None

    def cost(labels: np.ndarray) -> float:
        return residual(labels) + (_ROBUST_MIXING if robust else _MIXING) * soft.mixing(labels)

    # Views of subspaces that cross are noise, and together they can outvote the coefficients.
    own = choice.candidates[next(name for name in choice.scores if name.partition(",")[0] in pool.links)]
    labels = own if cost(own) < cost(labels) - CLEAR_GAIN / 4 else labels
    for _ in range(_ROUNDS):
        moved, subspaces = refit(rows, labels)
        if len(np.unique(moved)) < clusters or (gain := cost(labels) - cost(moved)) <= 0:
            break
        labels, found = moved, Fit(moved, subspaces, residual(choice.labels) - residual(moved) > CLEAR_GAIN)
        if gain < _LEAST_GAIN:
            break
    return found
